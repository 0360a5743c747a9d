#pragma once

#include "kernels/change/steps.hpp"
#include "kernels/exact/accumulator.hpp"
#include "pipeline/files/scratch.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct ChangeInputs {
  const io::Source& after;
  const io::Source& before;
  const io::Source& cores;
};

/// As change::Report lays them out. Any but the distances may be null.
struct ChangeOutputs {
  io::Sink* distances = nullptr;
  io::Sink* changes = nullptr;
  io::Sink* table = nullptr;
  io::Sink* map = nullptr;
};

/// They merge as integers, and checkpoints hold these bytes.
struct ChangeSums {
  exact::Accumulator distances{};
  change::Tally tally;
};

struct ChangeTotals : ChangeSums {
  change::NormalTally normals;
};

/// Collective. `needs` says where scratch space may go.
ChangeTotals measure_change(Job& job, const ChangeInputs& inputs, const ChangeOptions& options, ScratchNeeds needs,
                            const ChangeOutputs& outputs);

}  // namespace rankfold::algorithms
