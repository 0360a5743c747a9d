#pragma once

#include "algorithms/stats/outputs.hpp"

namespace rankfold::algorithms {

/// Collective. Writes every cell's figures. If there is just the one result, it is left in `result` too.
void reduce_cells(Job& job, const Reduction& reduction, const CellOutputs& outputs, const StatsOptions& options,
                  StatsResult& result);

}  // namespace rankfold::algorithms
