#include "kernels/score/checks.hpp"

#include "core/error.hpp"

namespace rankfold::score {

void reject_values(const Items& items, Index row) {
  throw InputError("{}: row {} holds NaN or infinity, which cannot be quantised; remove the row or replace the value",
                   items.name, items.rows.begin + row);
}

void reject_weights(const Items& items, Index row) {
  throw InputError("{}: row {} holds a weight that is out of range; each must be 0, or between {} and {} in magnitude",
                   items.weights.name, items.rows.begin + row, least_weight, greatest_weight);
}

}  // namespace rankfold::score
