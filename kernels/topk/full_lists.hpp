#pragma once

#include "core/for_each.hpp"
#include "kernels/topk/lists.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::topk {

/// A step for each list.
struct CountUnfilled {
  Lists lists;
  Index* count;

  RANKFOLD_HD void operator()(Index probe) const {
    if (lists.of(probe).last().index < 0) fetch_add(count, 1);
  }
};

}  // namespace rankfold::topk
