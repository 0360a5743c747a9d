// Bounds keys straight from the stored rows, at the speed of memory: the sums are float64, but in any order.

#include "core/cpu/simd.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {
namespace {

/// Between these no sum overflows, and what underflows does not count.
constexpr double least_squares = 0x1p-400, greatest_squares = 0x1p400;

struct Estimate {
  double key = 0;
  double error = INFINITY;
};

bool is_ordinary(double squares) { return squares >= least_squares && squares <= greatest_squares; }

/// `squares` are the row's. A distance needs none.
template <class T>
Estimate estimate(Measure measure, const T* row, double squares, const WideRow& probe) {
  const Index dims = std::ssize(probe.values);
  const double share = 0x1p-50 * static_cast<double>(dims + 3), *own = probe.values.data();
  if (is_l2(measure)) {
    const double sum = sum_of<double>(dims, [=](Index dim) { return (row[dim] - own[dim]) * (row[dim] - own[dim]); });
    if (!(sum <= greatest_squares)) return {};
    const double key = key_of<true>(measure, sum, 0, 0);
    return {key, least_squares - key * share};
  }
  if (!is_ordinary(squares) || !is_ordinary(probe.squares)) return {};
  const double sum = sum_of<double>(dims, [=](Index dim) { return row[dim] * own[dim]; });
  return {key_of<false>(measure, sum, squares, probe.squares),
          is_cosine(measure) ? share : share * std::sqrt(squares * probe.squares)};
}

}  // namespace

void prefilter_stored(Measure measure, std::span<const WideRow> probes, const Vectors& gallery, Range rows,
                      std::span<const double> least_keys, const topk::Prefiltering& into) {
  const Index dims = std::ssize(probes.front().values);
  WideRow checked;
  const auto take_row = [&](Index row, const auto* values) {
    const auto square = [=](Index dim) { return static_cast<double>(values[dim]) * values[dim]; };
    const double squares = is_l2(measure) ? 0 : sum_of<double>(dims, square);
    for (Index line = 0; line < std::ssize(probes); ++line) {
      const auto [key, error] = estimate(measure, values, squares, probes[line]);
      topk::PrefilteredProbe& own = into.lines[line];
      if (key + error < least_keys[line] || key + error < own.pruning_threshold) continue;
      if (line == 0 && std::isinf(error)) checked.load(measure, dims, gallery, row);
      own.survivors.push_back(
          {static_cast<int>(row - rows.begin), -topk::rounded_down(-key - error), topk::rounded_down(key - error)});
      if (std::ssize(own.survivors) >= own.crowd) into.thin(line);
    }
  };
  std::vector<double> room(dims);
  vectorised([&](auto) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (gallery.dtype == DType::float32) {
        take_row(row, static_cast<const float*>(gallery.values) + row * dims);
      } else {
        take_row(row, exact::elements_as({gallery.values, gallery.dtype}, {row * dims, (row + 1) * dims}, room.data()));
      }
    }
  });
}

}  // namespace rankfold::search
