#pragma once

// The quick way to exact moments of short values, with a cell in each vector lane, so that none need be gathered.
//
// Method: float64 sums, with the errors of that of the squares kept by Knuth's TwoSum. Ours: the values' exponents say
// whether anything was lost.

#include <algorithm>
#include <span>

#include "kernels/stats/pieces.hpp"

namespace rankfold::stats {

/// The sums of one piece, for cells that lie side by side.
class Panel {
 public:
  static constexpr int most_lanes = 256;

  template <class T>
  Panel(const T* values, std::span<const Index> place_offsets, int lanes) {
    std::fill_n(sum_, lanes, 0);
    std::fill_n(squares_, lanes, 0);
    std::fill_n(errors_, lanes, 0);
    std::fill_n(least_, lanes, INFINITY);
    std::fill_n(greatest_, lanes, -INFINITY);
    std::fill_n(finest_, lanes, UINT32_MAX);
    std::fill_n(nan_, lanes, 0);
    constexpr std::size_t ahead = 4, line_values = 64 / sizeof(T);
    for (std::size_t place = 0; place < place_offsets.size(); ++place) {
      const T* later = values + place_offsets[std::min(place + ahead, place_offsets.size() - 1)];
      for (int lane = 0; lane < lanes; lane += line_values) __builtin_prefetch(later + lane);
      const T* row = values + place_offsets[place];
#pragma omp simd
      for (int lane = 0; lane < lanes; ++lane) add(lane, static_cast<float>(row[lane]));
    }
  }

  /// For exponents from e to E, the sum is a multiple of 2^(e - 23) below 2^(E + 9), and that of the errors one of
  /// 2^(2 e - 46) up to 2^(2 E - 36). Both fit in 53 bits if E - e is at most 21.
  bool is_exact(int lane) const {
    static_assert(most_piece_values <= 1 << 8);
    if (least_[lane] > greatest_[lane]) return true;
    const float peak = std::max(-least_[lane], greatest_[lane]);
    return peak < INFINITY && magnitude_of(peak) >> 23 <= (finest_[lane] >> 23) + 21;
  }

  void flush(int lane, const Sums& sums, Index state) const {
    for (const auto& [power, term] : {std::pair(1, sum_[lane]), {2, squares_[lane]}, {2, errors_[lane]}}) {
      const exact::Factor parts = exact::factor(term);
      const CellSum total(sums, state, power);
      exact::add_magnitude(total, parts.negative, parts.magnitude, parts.exponent);
    }
    if (nan_[lane] > 0) fetch_add(sums.words + state * sums.width() + Sums::nan_word, nan_[lane]);
    if (least_[lane] > greatest_[lane]) return;
    raise_to(sums.keys + 2 * state, ordered_key(greatest_[lane]));
    raise_to(sums.keys + 2 * state + 1, ~ordered_key(least_[lane]));
  }

 private:
  static std::uint32_t magnitude_of(float value) { return bits_as<std::uint32_t>(value) & 0x7fffffffU; }

  void add(int lane, float stored) {
    const std::uint32_t kept = stored == stored ? ~0U : 0U;
    nan_[lane] += static_cast<int>(kept + 1);
    least_[lane] = stored < least_[lane] ? stored : least_[lane];
    greatest_[lane] = stored > greatest_[lane] ? stored : greatest_[lane];
    const std::uint32_t below = magnitude_of(stored) - 1;  // so that a zero is the greatest
    finest_[lane] = below < finest_[lane] ? below : finest_[lane];
    const double value = bits_as<float>(bits_as<std::uint32_t>(stored) & kept), square = value * value;
    const double before = squares_[lane], after = before + square, taken = after - before;
    sum_[lane] += value;
    squares_[lane] = after;
    errors_[lane] += (before - (after - taken)) + (square - taken);
  }

  double sum_[most_lanes], squares_[most_lanes], errors_[most_lanes];
  float least_[most_lanes], greatest_[most_lanes];
  /// The bits of the least magnitude that is not zero, less one.
  std::uint32_t finest_[most_lanes];
  int nan_[most_lanes];
};

}  // namespace rankfold::stats
