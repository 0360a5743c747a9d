#pragma once

// The options and the results of `histogram` and `stats`, named as those of jobs.hpp are.

#include "rankfold/arrays.hpp"

namespace rankfold {

struct HistogramOptions {
  Output out;    ///< (bins): int64, or float64 with `weights`
  Output edges;  ///< float64 (bins + 1)
  std::optional<Index> bins;
  std::optional<std::pair<double, double>> range;
  Input weights;  ///< they broadcast to the data's shape
  bool log = false;
  Input bin_edges;  ///< the same on every rank

  /// For the second array of a joint histogram. `out` is then (bins, y_bins).
  Output y_edges;
  std::optional<Index> y_bins;
  std::optional<std::pair<double, double>> y_range;
  Input y_bin_edges;
};

struct HistogramResult {
  Index count = 0;
  Index below = 0;
  Index above = 0;
  Index nan = 0;
  Index bins = 0;
  std::pair<double, double> range;
  /// Of a joint histogram.
  std::optional<Index> y_bins;
  std::optional<std::pair<double, double>> y_range;
};

struct StatsOptions {
  /// With `weights` there are none, and these must be left as they are or cleared.
  std::vector<double> quantiles{0.25, 0.5, 0.75};
  /// float64 (labels if `by`, the other axes..., 9 + quantiles): StatsResult's figures from `count` on, for each cell.
  /// NetCDF and HDF5 files have a variable for each instead.
  Output out;
  /// Those that are reduced; by default, all.
  std::vector<AxisKey> axis;
  Input weights;
  /// An integer for each place on the one reduced axis.
  Input by;
  std::string scratch;
};

/// From `min` on, over the finite values. With none, the sum is 0 and the rest are NaN.
/// If there are cells, only `out` has their figures.
struct StatsResult {
  Index count = 0;
  Index nan = 0;
  Index infinite = 0;
  double min = 0;
  double max = 0;
  double sum = 0;
  /// The true sum in decimal, if the array holds integers.
  std::optional<std::string> integer_sum;
  double mean = 0;
  double variance = 0;
  double std = 0;
  std::vector<double> quantiles;
  /// The reduced axes, and the cells' shape, which is empty if there is just the one result.
  std::vector<Index> axes;
  Shape shape;
  /// Those of `by`, ascending.
  std::vector<Index> labels;
};

}  // namespace rankfold
