#pragma once

// A tight cylinder around a few points: a disc for a patch of surface, or a rod for a stretch of curve.
//
// Seen from afar, a box around a tilted patch of width s is too near by about s, and thousands of leaves then look as
// good as the winner's. A cylinder is too near by about s^2 times the curvature, and leaves a few.

#include "kernels/tree/geometry.hpp"

namespace rankfold::tree {

/// Points looked at to choose an axis. A poor axis costs time, never correctness.
inline constexpr Place axis_samples = 12;
/// Points lie along a curve if their second variance is below about this fraction of their first.
inline constexpr double curve_variance_ratio = 1e-3;
/// Points get a cylinder if that is at most this fraction as thick as their box.
inline constexpr double worthwhile_thickness = 0.25;

/// The margin of a cylinder's bound that suits the distance between two points.
inline constexpr int point_slack = 20;

/// Measured from the centre of the points' box. Points with no cylinder have an infinite radius.
template <class T>
struct Cylinder {
  Vector<T> axis;
  T bottom, top;  ///< along the axis
  T radius;

  static RANKFOLD_HD Cylinder none() { return {{0, 0, 1}, 0, 0, infinity<T>}; }
  RANKFOLD_HD bool exists() const { return radius < infinity<T>; }
};

/// No point in the cylinder has a smaller computed squared distance. On overflow the result is NaN or -infinity.
///
/// Let u be the unit roundoff, the axis be within 4u of length 1, W be the farthest point's distance from the centre,
/// and S = |offset| + W. Heights are within 8u S, so `along` squared is within 18u S^2. The radius is within 18u W and
/// `from_axis` squared within 24u S^2, so `across` squared is within 35u S^2. The last sum, and the distance that this
/// is compared with, add 9u S^2. That is 62u S^2, and the margin is 4u `slack` (|offset|^2 + 8 W^2): at least 71u S^2
/// for points. `scale` is doubled so that it overflows before anything else can, and least_normal covers underflow.
template <class T>
RANKFOLD_HD T least_squared(const Cylinder<T>& cylinder, const Box<T>& box, const Vector<T>& query,
                            int slack = point_slack) {
  const Vector<T> offset = query - box.centre();
  const T length_squared = squared_length(offset);
  const T height = dot(offset, cylinder.axis);
  const T along = gap(height, cylinder.bottom, cylinder.top);
  const T from_axis = std::sqrt(greater_of(T{0}, std::fma(-height, height, length_squared)));
  const T across = greater_of(T{0}, from_axis - cylinder.radius);
  const T reach_squared = squared_length(Vector<T>{cylinder.bottom, cylinder.top, cylinder.radius});
  const T scale = std::fma(T{16}, reach_squared, 2 * length_squared);
  const T squared = std::fma(along, along, across * across);
  const T margin = std::fma(scale, static_cast<T>(slack) * epsilon<T>, least_normal<T>);
  if (sizeof(T) > sizeof(float) || slack == point_slack || !(squared < 64 * margin) || !cylinder.exists())
    return squared - margin;

  // Close to long triangles float32's margin is all there is, so the distance itself is bounded, with no cancelling
  // squares. `along` is within 6u S and `beside` within 12u S. The axis's length, the roots and the squares add 11u S,
  // and a triangle's step 16u S. The margin is at least 48u S.
  const T beside = greater_of(T{0}, std::sqrt(squared_length(offset - cylinder.axis * height)) - cylinder.radius);
  const T error = 24 * epsilon<T> * std::sqrt(2 * (length_squared + reach_squared));
  const T distance = greater_of(T{0}, std::sqrt(std::fma(along, along, beside * beside)) - error);
  return std::fma(distance, distance, -least_normal<T>);
}

/// The extent of some points along and around an axis, gathered in any order.
template <class T>
struct Spread {
  T bottom = infinity<T>;
  T top = -infinity<T>;
  T radius_squared = 0;

  RANKFOLD_HD void include(const Spread& other) {
    bottom = lesser_of(bottom, other.bottom);
    top = greater_of(top, other.top);
    radius_squared = greater_of(radius_squared, other.radius_squared);
  }

  RANKFOLD_HD Cylinder<T> cylinder(const Vector<T>& axis) const {
    return {axis, bottom, top, std::sqrt(radius_squared + least_normal<T>)};
  }
};

/// The spread of every `stride`th point in [begin, end).
template <class T>
RANKFOLD_HD Spread<T> measure_spread(const Point<T>* points, Place begin, Place end, Place stride,
                                     const Vector<T>& centre, const Vector<T>& axis) {
  Spread<T> spread;
  for (Place place = begin; place < end; place += stride) {
    const Point<T> point = points[place];
    const Vector<T> offset = point.at - centre;
    const T height = dot(offset, axis);
    spread.include({height, height, squared_length(offset - axis * height)});
  }
  return spread;
}

/// A symmetric 3 x 3 matrix, by rows.
template <class T>
struct Symmetric {
  Vector<T> x, y, z;

  RANKFOLD_HD T trace() const { return x.x + y.y + z.z; }
  /// A multiple of the inverse, which exists even where that does not.
  RANKFOLD_HD Symmetric adjugate() const { return {cross(y, z), cross(z, x), cross(x, y)}; }

  /// Roughly the eigenvector of the greatest eigenvalue, by two steps of power iteration.
  RANKFOLD_HD Vector<T> main_direction() const {
    const Vector<T> first = x.x > y.y && x.x > z.z ? x : y.y > z.z ? y : z;
    return normalised(Vector<T>{dot(x, first), dot(y, first), dot(z, first)});
  }
};

/// A multiple of the covariance of every `stride`th point in [begin, end).
template <class T>
RANKFOLD_HD Symmetric<T> scatter(const Point<T>* points, Place begin, Place end, Place stride, const Box<T>& box) {
  const Vector<T> centre = box.centre();
  const T scale = 1 / box.half_sides().largest();
  Vector<T> sum{};
  Symmetric<T> moments{};
  T count = 0;
  for (Place place = begin; place < end; place += stride) {
    const Point<T> point = points[place];
    const Vector<T> v = (point.at - centre) * scale;
    sum = sum + v;
    moments = {moments.x + v * v.x, moments.y + v * v.y, moments.z + v * v.z};
    count += 1;
  }
  const Vector<T> mean = sum * (1 / count);
  return {moments.x - sum * mean.x, moments.y - sum * mean.y, moments.z - sum * mean.z};
}

/// Chooses an axis for the points in [begin, end), and says whether a cylinder on it would be much tighter than `box`.
template <class T>
RANKFOLD_HD bool choose_axis(const Point<T>* points, Place begin, Place end, const Box<T>& box, Vector<T>& axis) {
  Place stride = (end - begin + axis_samples - 1) / axis_samples;
  stride += stride % 3 == 0;  // or it would be the same corner of every triangle
  const Symmetric<T> variance = scatter(points, begin, end, stride, box);
  const Symmetric<T> inverse = variance.adjugate();
  const bool curve = inverse.trace() < static_cast<T>(curve_variance_ratio) * variance.trace() * variance.trace();
  axis = (curve ? variance : inverse).main_direction();
  if (!axis.finite()) return false;

  const Spread<T> sampled = measure_spread(points, begin, end, stride, box.centre(), axis);
  const Vector<T> sides = box.half_sides();
  const T half_thickness = curve ? std::sqrt(sampled.radius_squared) : (sampled.top - sampled.bottom) / 2;
  const T box_half_thickness = curve ? sides.x + sides.y + sides.z - sides.largest() : dot(sides, magnitudes(axis));
  return half_thickness < static_cast<T>(worthwhile_thickness) * box_half_thickness;
}

}  // namespace rankfold::tree
