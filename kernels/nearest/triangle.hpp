#pragma once

// The one formula for the step from a triangle to a point.
//
// The longest edge is the base AB, so the angles there are acute, and that at the apex C is at least 60 degrees. Then
// one comparison picks the only edge that can be closest, and rounding can mislead it only where the other is as close.
// The face is bounded by the base's ends as well as by its edges, so a sliver does not seem to go on past its tip.

#include "kernels/nearest/names.hpp"

namespace rankfold::nearest {

/// A row of triangles is three corners. For signs there follow the normals at those corners, and then those at the
/// edges that start from them. The first is NaN if the triangle's sides say nothing.
inline constexpr int triangle_columns = 9;
inline constexpr int signed_triangle_columns = 27;

/// The step is within 16u S of a true one, in the terms of kernels/tree/cylinder.hpp, which adds 36u S^2 to 62u S^2.
inline constexpr int triangle_slack = 40;

/// Unit vectors, or zeros if the triangle is no more than its base.
template <class T>
struct alignas(16) Frame {
  Vector<T> normal, apex_to_a, apex_to_b;
  int first_corner;  ///< which of the row's corners A is
};

/// a * b - c * d, to two roundings however much cancels.
template <class T>
RANKFOLD_HD T difference_of_products(T a, T b, T c, T d) {
  const T product = c * d;
  return std::fma(a, b, -product) + std::fma(-c, d, product);
}

/// Turns the corners until the longest edge comes first.
template <class T>
RANKFOLD_HD Frame<T> frame_of(Point<T>* corners) {
  const Point<T> given[3] = {corners[0], corners[1], corners[2]};
  const T sides[3] = {squared_length(given[1].at - given[0].at), squared_length(given[2].at - given[1].at),
                      squared_length(given[0].at - given[2].at)};
  const int first = sides[0] >= sides[1] && sides[0] >= sides[2] ? 0 : sides[1] >= sides[2] ? 1 : 2;
  for (int corner = 0; corner < 3; ++corner) corners[(corner + 3 - first) % 3] = given[corner];
  const Vector<T> u = normalised(corners[0].at - corners[2].at), v = normalised(corners[1].at - corners[2].at);
  const Vector<T> across{difference_of_products(u.y, v.z, u.z, v.y), difference_of_products(u.z, v.x, u.x, v.z),
                         difference_of_products(u.x, v.y, u.y, v.x)};
  const bool has_area = across.finite() && magnitudes(across).largest() > tree::epsilon<T> * tree::epsilon<T>;
  return has_area ? Frame<T>{normalised(across), u, v, first} : Frame<T>{{}, {}, {}, first};
}

/// A query minus its closest point, which lies on a corner, on the edge that starts from one, or on the face.
template <class T>
struct Step {
  enum Kind { on_corner, on_edge, on_face };

  Vector<T> offset;
  Kind kind;
  int corner;
};

/// It does not depend on the edge's direction, so the two faces beside it tie exactly.
template <class T>
RANKFOLD_HD Step<T> step_from_edge(const Vector<T>& from, const Vector<T>& to, int edge, const Vector<T>& query) {
  const bool reversed = to.x != from.x ? to.x < from.x : to.y != from.y ? to.y < from.y : to.z < from.z;
  const Vector<T> start = reversed ? to : from, end = reversed ? from : to;
  const Vector<T> side = end - start, offset = query - start;
  const T along = dot(offset, side), length_squared = dot(side, side);
  if (along <= 0) return {offset, Step<T>::on_corner, edge + reversed};
  if (along >= length_squared) return {query - end, Step<T>::on_corner, edge + !reversed};
  const T back = -along / length_squared;
  return {{std::fma(back, side.x, offset.x), std::fma(back, side.y, offset.y), std::fma(back, side.z, offset.z)},
          Step<T>::on_edge,
          edge};
}

template <class T>
RANKFOLD_HD Step<T> step_from(const Vector<T>& a, const Vector<T>& b, const Vector<T>& c, const Frame<T>& frame,
                              const Vector<T>& query) {
  const Vector<T> base = b - a, from_a = query - a, from_c = query - c;
  const bool over_base = dot(from_a, cross(frame.normal, base)) > 0;
  const bool towards_a = dot(from_c, frame.apex_to_a) > dot(from_c, frame.apex_to_b);
  const Vector<T> edge = towards_a ? frame.apex_to_a : frame.apex_to_b * T{-1};
  const T along = dot(from_a, base);
  if (over_base && dot(from_c, cross(frame.normal, edge)) > 0 && along > 0 && along < dot(base, base)) {
    return {frame.normal * dot(from_a, frame.normal), Step<T>::on_face, 0};
  }
  const int first = !over_base ? 0 : towards_a ? 2 : 1;
  return step_from_edge(first == 0 ? a : first == 1 ? b : c, first == 0 ? b : first == 1 ? c : a, first, query);
}

/// The square that decides the winner. Rounding may not bring a triangle nearer than its box, so boxes need no margin.
template <class T>
RANKFOLD_HD T squared_of(T step_squared, const Vector<T>& a, const Vector<T>& b, const Vector<T>& c,
                         const Vector<T>& query) {
  Box<T> box{a, a};
  box.include(b);
  box.include(c);
  return greater_of(step_squared, least_squared(box, query));
}

/// `row` is a row of signed triangles.
template <class T>
RANKFOLD_HD bool is_behind(const Step<T>& step, const Frame<T>& frame, const Vector<T>* row) {
  const int corner = (frame.first_corner + step.corner) % 3;
  const Vector<T> normal = step.kind == Step<T>::on_face ? frame.normal : row[3 + 3 * step.kind + corner];
  return dot(step.offset, normal) < 0 && !std::isnan(row[3].x);
}

}  // namespace rankfold::nearest
