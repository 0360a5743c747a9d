#pragma once

// The formulas that define a pair's value, once for the host and the device.
//
// Each sum starts at 0 and takes the dimensions in order, with one fma each. A key is the value as it is written,
// negated if that is a distance, so that the greater key is the better.

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/index.hpp"
#include "core/math/floats.hpp"

namespace rankfold::search {

enum class Measure { cosine, cosine_distance, ip, l2, l2sq };

RANKFOLD_HD bool is_cosine(Measure measure) {
  return measure == Measure::cosine || measure == Measure::cosine_distance;
}
RANKFOLD_HD bool is_l2(Measure measure) { return measure == Measure::l2 || measure == Measure::l2sq; }
RANKFOLD_HD bool is_distance(Measure measure) { return is_l2(measure) || measure == Measure::cosine_distance; }

/// Turns a key into its value, or a value into its key.
RANKFOLD_HD double turned(Measure measure, double number) { return is_distance(measure) ? -number : number; }

inline bool fits_float(DType dtype) { return promoted(dtype, DType::float32) == DType::float32; }

/// Whether no sum over two rows is rounded, or exceeds 32 bits.
inline bool are_bytes(Index dims, DType probes, DType gallery) {
  return probes == gallery && size_of(gallery) == 1 && dims <= 1 << 15;
}

/// Only rows of float64 can overflow or underflow a cosine's sums, so only they are scaled.
RANKFOLD_HD bool is_scaled(Measure measure, DType dtype) { return is_cosine(measure) && dtype == DType::float64; }

/// The power of two that brings a row's greatest magnitude into [0.5, 1), or as near as a float64 can.
RANKFOLD_HD double unit_for(double peak) {
  // The library's calls outlast a short row, and are needed only where a number is not normal.
  if (const auto biased = bits_as<std::uint64_t>(peak) >> 52; biased > 0 && biased < 2045)
    return bits_as<double>((2045 - biased) << 52);
  int exponent = 0;
  std::frexp(peak, &exponent);
  return std::ldexp(1.0, std::min(-exponent, 1023));
}

RANKFOLD_HD double add_product(double sum, double a, double b) { return std::fma(a, b, sum); }

template <bool l2>
RANKFOLD_HD double add_term(double sum, double gallery, double probe) {
  return l2 ? add_product(sum, gallery - probe, gallery - probe) : add_product(sum, gallery, probe);
}

/// The key of a sum that overflowed.
inline constexpr double overflowed = INFINITY;

/// The sums of squares count only for a cosine.
template <bool l2>
RANKFOLD_HD double key_of(Measure measure, double sum, double gallery_squares, double probe_squares) {
  if (!std::isfinite(sum)) return overflowed;
  if (l2) return -(measure == Measure::l2 ? std::sqrt(sum) : sum);
  // Adding 0 clears the sign that an underflow can leave.
  if (measure == Measure::ip) return sum + 0.0;
  const double lengths = std::sqrt(gallery_squares * probe_squares);
  const double cosine = lengths > 0 ? std::min(std::max(sum / lengths, -1.0), 1.0) + 0.0 : 0;
  return measure == Measure::cosine ? cosine : -(1 - cosine);
}

}  // namespace rankfold::search
