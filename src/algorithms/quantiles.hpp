#pragma once

// Exact quantiles over all ranks, in a few passes with no sort.

#include <functional>
#include <vector>

#include "kernels/quantile/selection.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Throws an InputError that mentions `quantiles`, unless each share is from 0 to 1.
void check_quantiles(const std::vector<double>& shares);

/// One collective pass with the given folds, in which the ranks together `add` each value once to the selection.
using CountingPass = std::function<void(quantile::Selection& selection, const std::vector<Fold>& folds)>;

/// What the pass of a selection's round must merge.
std::vector<Fold> folds_of(quantile::Selection& selection);

/// Collective. NumPy's default quantiles of the finite values, as float64; NaN if there is none.
std::vector<double> quantiles(Job& job, DType dtype, const std::vector<double>& shares, const CountingPass& pass);
std::vector<double> quantiles(Job& job, const io::Source& values, const std::vector<double>& shares);
std::vector<double> quantiles_of_column(Job& job, const io::Source& table, Index column,
                                        const std::vector<double>& shares);

}  // namespace rankfold::algorithms
