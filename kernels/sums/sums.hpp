#pragma once

// Sums of rows by their labels, which do not depend on the rows' order.
//
// Method: fixed point. A value becomes two integers at its column's scale, and those are added exactly.

#include <bit>
#include <cmath>

#include "core/buffer.hpp"
#include "core/math/floats.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::sums {

/// Packed in device memory.
struct Rows {
  exact::Operand values;
  Index count, columns;
  /// A row with a negative one is left out.
  const Index* labels = nullptr;
  /// If there are any, two for each row, by which its values are multiplied in turn.
  const double* weights = nullptr;

  RANKFOLD_HD double weighted(Index row, double value) const {
    return weights ? value * weights[2 * row] * weights[2 * row + 1] : value;
  }
};

struct Limbs {
  Index high = 0, low = 0;
};

/// Its words start as zeros, and merge by their sum. Checkpoints hold them.
struct Table {
  /// Each label's count; and then, for each label, its columns' high limbs and their low ones.
  Index* words;
  Index labels, columns;
  /// For each column, from `factor_for`.
  const double* factors;
  /// A high limb's unit, in those of a low one.
  double base;

  static Index word_count(Index labels, Index columns) { return labels * (1 + 2 * columns); }
  /// So that no sum of this many rows overflows.
  static double base_for(Index rows) {
    return std::ldexp(1.0, std::min(61 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(rows))), 50));
  }
  /// The power of two that brings a column's greatest magnitude below the base.
  static double factor_for(double peak, double base) {
    return std::ldexp(base, -std::max(peak > 0 ? std::ilogb(peak) + 1 : 0, -900));
  }

  RANKFOLD_HD Index* highs(Index label) const { return words + labels + 2 * label * columns; }
  RANKFOLD_HD Index* lows(Index label) const { return highs(label) + columns; }

  RANKFOLD_HD Limbs limbs_of(double value, double factor) const {
    constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
    const double scaled = value * factor, high = scaled + rounder, low = (scaled - (high - rounder)) * base + rounder;
    return {bits_as<Index>(high) - bits_as<Index>(rounder), bits_as<Index>(low) - bits_as<Index>(rounder)};
  }

  /// Of a label that has rows. That of equal values is their value, if the limbs hold it.
  RANKFOLD_HD double mean(Index label, Index column) const {
    const Index count = words[label], high = highs(label)[column];
    const Index rest = high % count * static_cast<Index>(base) + lows(label)[column];
    const Index whole_high = high / count, whole_low = rest / count;
    const double low = static_cast<double>(whole_low) + static_cast<double>(rest % count) / static_cast<double>(count);
    return (static_cast<double>(whole_high) + low / base) / factors[column];
  }
};

/// Raises each column's `magnitude_key` of float64 to that of its greatest magnitude. They merge by their maximum.
void find_peaks(const Cpu& cpu, const Rows& rows, Index* keys);
void find_peaks(const Gpu& gpu, const Rows& rows, Index* keys);

/// Of fewer than 2^31 rows. With no columns, it only counts.
void add(const Cpu& cpu, const Rows& rows, const Table& table, Scratch scratch);
void add(const Gpu& gpu, const Rows& rows, const Table& table, Scratch scratch);
Index adding_bytes(const Cpu& cpu, Index rows, Index labels);
Index adding_bytes(const Gpu& gpu, Index rows, Index labels);

}  // namespace rankfold::sums
