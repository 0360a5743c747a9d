#pragma once

// Means and variances that do not depend on the order of the points. Offsets from a core are rounded to a grid that
// depends only on how long they can be, and then add and multiply as integers.

#include "core/math/floats.hpp"
#include "kernels/tree/geometry.hpp"

namespace rankfold::change {

using Vector = tree::Vector<double>;
using Wide = __int128;

/// The longest offset is under 2^46 steps, so sums over 2^31 points cannot overflow.
struct Grid {
  double steps_per_unit;

  static Grid within(double longest) { return {std::ldexp(1.0, 45 - std::ilogb(longest))}; }

  /// Adding 1.5 * 2^52 rounds to a whole number, and leaves it in the low bits.
  RANKFOLD_HD std::int64_t steps(double offset) const {
    constexpr double rounder = 0x1.8p52;
    return bits_as<std::int64_t>(std::fma(offset, steps_per_unit, rounder)) - bits_as<std::int64_t>(rounder);
  }
};

/// The same bits on host and device.
RANKFOLD_HD double to_double(Wide value) {
  const Wide size = value < 0 ? -value : value;
  const double rounded = std::fma(static_cast<double>(static_cast<std::uint64_t>(size >> 64)), 0x1p64,
                                  static_cast<double>(static_cast<std::uint64_t>(size)));
  return value < 0 ? -rounded : rounded;
}

/// The sum of (x - mean x) (y - mean y). Whole numbers near the means are taken off exactly, so nothing cancels.
RANKFOLD_HD double comoment(Wide products, Wide xs, Wide ys, Index count) {
  const auto n = static_cast<double>(count);
  const auto near_x = static_cast<std::int64_t>(std::rint(to_double(xs) / n));
  const auto near_y = static_cast<std::int64_t>(std::rint(to_double(ys) / n));
  const Wide rest_x = xs - Wide{near_x} * count, rest_y = ys - Wide{near_y} * count;
  return to_double(products - xs * near_y - rest_y * near_x) - to_double(rest_x) * to_double(rest_y) / n;
}

/// Of the points in a ball. All-zero bytes are none.
struct Moments {
  Wide x, y, z, xx, xy, xz, yy, yz, zz;
  Index count;

  RANKFOLD_HD void include(std::int64_t a, std::int64_t b, std::int64_t c) {
    x += a;
    y += b;
    z += c;
    xx += Wide{a} * a;
    xy += Wide{a} * b;
    xz += Wide{a} * c;
    yy += Wide{b} * b;
    yz += Wide{b} * c;
    zz += Wide{c} * c;
    ++count;
  }
};

/// Of the heights of the points in a cylinder. All-zero bytes are none.
struct Heights {
  Wide sum, squares;
  Index count;
  /// While there is none: whether the cylinder would have one if it had no ends.
  bool meets_line;

  RANKFOLD_HD bool is_cut_off() const { return count == 0 && meets_line; }

  RANKFOLD_HD void include(std::int64_t height) {
    sum += height;
    squares += Wide{height} * height;
    ++count;
  }

  // In steps, and NaN with too few points.
  RANKFOLD_HD double mean() const {
    return count > 0 ? to_double(sum) / static_cast<double>(count) : quiet_nan<double>();
  }
  RANKFOLD_HD double variance() const {
    return count > 1 ? comoment(squares, sum, sum, count) / static_cast<double>(count - 1) : quiet_nan<double>();
  }
};

}  // namespace rankfold::change
