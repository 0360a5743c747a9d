#include "algorithms/quantiles.hpp"

namespace rankfold::algorithms {

void check_quantiles(const std::vector<double>& shares) {
  for (const double share : shares) {
    if (share >= 0 && share <= 1) continue;
    throw InputError("{}: {} is not from 0 to 1; the median is 0.5", mention("quantiles"), share);
  }
}

std::vector<Fold> folds_of(quantile::Selection& selection) {
  std::vector<Fold> folds{{selection.counts(), comm::Reduction::sum}};
  if (selection.extremes().size() > 0) folds.emplace_back(selection.extremes(), comm::Reduction::min);
  return folds;
}

std::vector<double> quantiles(Job& job, DType dtype, const std::vector<double>& shares, const CountingPass& pass) {
  if (shares.empty()) return {};
  quantile::Selection selection = quantile::select_quantiles(job.device(), dtype, shares);
  if (!job.reads_folds()) selection.spare_rounds();
  for (; !selection.finished(); selection.narrow()) pass(selection, folds_of(selection));
  return quantile::quantiles_of(selection, shares);
}

namespace {

std::vector<double> quantiles_of_some(Job& job, const io::Source& values, Index count, const Slicing& slicing,
                                      const std::vector<double>& shares) {
  return quantiles(job, values.dtype(), shares, [&](quantile::Selection& selection, const std::vector<Fold>& folds) {
    job.run({.name = "finding quantiles",
             .rows = count,
             .inputs = {{&values, slicing}},
             .folds = folds,
             .compute = [&](const Tile& tile) {
               selection.add({tile.input(0), values.dtype(), tile.rows.size()});
             }});
  });
}

}  // namespace

std::vector<double> quantiles(Job& job, const io::Source& values, const std::vector<double>& shares) {
  return quantiles_of_some(job, values, values.size(), by_rows(1), shares);
}

std::vector<double> quantiles_of_column(Job& job, const io::Source& table, Index column,
                                        const std::vector<double>& shares) {
  const auto part = [column, width = table.shape()[1]](Range rows) {
    return Rectangle{rows.begin * width + column, rows.size(), 1, width};
  };
  return quantiles_of_some(job, table, table.row_count(), {1, part, true}, shares);
}

}  // namespace rankfold::algorithms
