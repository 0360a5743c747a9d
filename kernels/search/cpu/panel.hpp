#pragma once

#include "kernels/search/cpu/lanes.hpp"
#include "kernels/search/cpu/reading.hpp"
#include "kernels/search/cpu/steps.hpp"

namespace rankfold::search {

/// No sum of two rows overflows if the squares of each stay below this.
inline constexpr double tame_squares = 0x1p1000;

/// Some rows in float64, scaled, and dimension by dimension. Loading them checks that they are finite.
struct Panel {
  static constexpr int lanes = Lanes::count;

  Panel(const Vectors& of, Index dims) : vectors(of), reader(of, dims), values(dims) {}

  /// Only gives the rows their lanes.
  template <Isa isa>
  void turn(Range some) {
    const Index dims = std::ssize(values);
    rows = some;
    reader.read(some, [&](const auto* stored) {
      if (some.size() == lanes) return turn_into_lanes<isa>(stored, values);
      for (Index lane = 0; lane < some.size(); ++lane) {
        for (Index dim = 0; dim < dims; ++dim) values[dim].at[lane] = stored[lane * dims + dim];
      }
    });
  }

  template <Isa isa>
  void load(Measure measure, Range some) {
    const Index dims = std::ssize(values);
    turn<isa>(some);
    if (is_scaled(measure, vectors.dtype)) {
      Lanes units{};
      for (Index lane = 0; lane < some.size(); ++lane)
        units.at[lane] = unit_of(measure, dims, vectors, some.begin + lane);
      for (Lanes& value : values) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) value.at[lane] *= units.at[lane];
      }
    }
    if (is_float(vectors.dtype) || is_cosine(measure)) measure_rows(is_cosine(measure));  // integers are always tame
    for (Index row = some.begin; !is_tame && row < some.end; ++row) WideRow().load(measure, dims, vectors, row);
  }

  void measure_rows(bool wants_lengths) {
    Lanes sums{};
    for (const Lanes& value : values) {
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane)
        sums.at[lane] = add_product(sums.at[lane], value.at[lane], value.at[lane]);
    }
    squares = sums;
    Index wild = 0;
#pragma omp simd reduction(| : wild)
    for (int lane = 0; lane < lanes; ++lane) wild |= sums.at[lane] < tame_squares ? 0 : 1;
    is_tame = wild == 0;
    if (!wants_lengths) return;
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) factors.at[lane] = 1 / std::sqrt(sums.at[lane] + 0x1p-1000);
  }

  const Vectors& vectors;
  RowWidener reader;
  std::vector<Lanes> values;
  Range rows;
  /// A sum times its row's factor is a score that grows with the key, but for rounding.
  Lanes squares{}, factors{};
  bool is_tame = true;
};

}  // namespace rankfold::search
