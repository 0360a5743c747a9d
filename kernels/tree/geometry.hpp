#pragma once

// Points, boxes and the one distance formula, for host and device.

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/index.hpp"

namespace rankfold::tree {

/// A position within one set of points. Sets are limited to 2^30 points, which halves a tree's traffic.
using Place = std::uint32_t;
inline constexpr Place nowhere = UINT32_MAX;

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T largest_finite = std::numeric_limits<T>::max();
template <class T>
inline constexpr T least_normal = std::numeric_limits<T>::min();
template <class T>
inline constexpr T epsilon = std::numeric_limits<T>::epsilon();

/// One instruction on either side. `a` must not be NaN for the two sides to agree; a NaN `b` is ignored.
template <class T>
RANKFOLD_HD T greater_of(T a, T b) {
#ifdef __CUDA_ARCH__
  return fmax(a, b);
#else
  return b > a ? b : a;
#endif
}

template <class T>
RANKFOLD_HD T lesser_of(T a, T b) {
#ifdef __CUDA_ARCH__
  return fmin(a, b);
#else
  return b < a ? b : a;
#endif
}

template <class T>
struct Vector {
  T x, y, z;

  RANKFOLD_HD Vector operator+(const Vector& other) const { return {x + other.x, y + other.y, z + other.z}; }
  RANKFOLD_HD Vector operator-(const Vector& other) const { return {x - other.x, y - other.y, z - other.z}; }
  RANKFOLD_HD Vector operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
  bool operator==(const Vector&) const = default;
  RANKFOLD_HD T along(int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  RANKFOLD_HD T largest() const { return greater_of(greater_of(x, y), z); }
  RANKFOLD_HD bool finite() const { return std::isfinite(x) && std::isfinite(y) && std::isfinite(z); }
};

template <class T>
RANKFOLD_HD T dot(const Vector<T>& a, const Vector<T>& b) {
  return std::fma(a.z, b.z, std::fma(a.y, b.y, a.x * b.x));
}

/// The formula that decides the winner.
template <class T>
RANKFOLD_HD T squared_length(const Vector<T>& v) {
  return dot(v, v);
}

template <class T>
RANKFOLD_HD Vector<T> cross(const Vector<T>& a, const Vector<T>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class T>
RANKFOLD_HD Vector<T> magnitudes(const Vector<T>& v) {
  return {std::abs(v.x), std::abs(v.y), std::abs(v.z)};
}

/// Of length 1 to within 4u, or not finite.
template <class T>
RANKFOLD_HD Vector<T> normalised(const Vector<T>& v) {
  const Vector<T> scaled = v * (1 / magnitudes(v).largest());
  const T length = std::sqrt(squared_length(scaled));
  return {scaled.x / length, scaled.y / length, scaled.z / length};
}

/// The greatest finite square whose rounded root is within `distance`.
template <class T>
T greatest_square_within(T distance) {
  T squared = lesser_of(distance * distance, largest_finite<T>);
  while (std::sqrt(squared) > distance) squared = std::nextafter(squared, T{0});
  while (squared < largest_finite<T> && std::sqrt(std::nextafter(squared, infinity<T>)) <= distance) {
    squared = std::nextafter(squared, infinity<T>);
  }
  return squared;
}

/// A point that remembers its row, so that a set can be reordered.
template <class T>
struct alignas(16) Point {
  Vector<T> at;
  Place row;
};

template <class T>
struct Box {
  Vector<T> low, high;

  static RANKFOLD_HD Box empty() {
    return {{infinity<T>, infinity<T>, infinity<T>}, {-infinity<T>, -infinity<T>, -infinity<T>}};
  }

  static RANKFOLD_HD Box everything() { return {empty().high, empty().low}; }

  /// Whether a point is inside, and not on a face.
  RANKFOLD_HD bool surrounds(const Vector<T>& at) const {
    return low.x < at.x && at.x < high.x && low.y < at.y && at.y < high.y && low.z < at.z && at.z < high.z;
  }

  RANKFOLD_HD void include(const Box& other) {
    low = {lesser_of(low.x, other.low.x), lesser_of(low.y, other.low.y), lesser_of(low.z, other.low.z)};
    high = {greater_of(high.x, other.high.x), greater_of(high.y, other.high.y), greater_of(high.z, other.high.z)};
  }

  RANKFOLD_HD void include(const Vector<T>& point) { include(Box{point, point}); }

  /// Halving first keeps both finite, however wide the box.
  RANKFOLD_HD Vector<T> centre() const { return low * T{0.5} + high * T{0.5}; }
  RANKFOLD_HD Vector<T> half_sides() const { return high * T{0.5} - low * T{0.5}; }
};

/// The step from `value` to the nearest place in [low, high].
template <class T>
RANKFOLD_HD T gap(T value, T low, T high) {
  return lesser_of(greater_of(value, low), high) - value;
}

/// No point in the box has a smaller *computed* squared distance: this is the same formula applied to differences that
/// are no larger, and rounding is monotonic. It needs no margin, so it can settle ties too.
template <class T>
RANKFOLD_HD T least_squared(const Box<T>& box, const Vector<T>& query) {
  return squared_length(Vector<T>{gap(query.x, box.low.x, box.high.x), gap(query.y, box.low.y, box.high.y),
                                  gap(query.z, box.low.z, box.high.z)});
}

}  // namespace rankfold::tree
