#pragma once

// A core's normal, by Jacobi's method. It needs only operations that IEEE 754 defines, so host and device agree.

#include "kernels/change/moments.hpp"

namespace rankfold::change {

/// Points whose middle eigenvalue is no more than this share of the greatest lie in a line.
inline constexpr double line_ratio = 0x1p-40;

/// All-zero bytes are none.
struct Normal {
  Vector direction;
  /// (middle - least) / greatest eigenvalue.
  double planarity;

  RANKFOLD_HD bool exists() const { return squared_length(direction) > 0; }
  /// No other can then replace it.
  RANKFOLD_HD void settle() { planarity = tree::infinity<double>; }
  RANKFOLD_HD bool is_settled() const { return planarity == tree::infinity<double>; }
};

struct Eigenpair {
  double value;
  Vector vector;
};

/// The one that clears the element `pq` of a symmetric matrix.
struct Rotation {
  double tangent, cosine, sine;

  RANKFOLD_HD Rotation(double pp, double qq, double pq) {
    const double half_gap = (qq - pp) / 2;
    tangent = pq / (half_gap + std::copysign(std::sqrt(half_gap * half_gap + pq * pq), half_gap));
    cosine = 1 / std::sqrt(1 + tangent * tangent);
    sine = tangent * cosine;
  }
};

/// Turns two axes until the element between them, `pq`, is zero. `pr` and `qr` join them to the third.
RANKFOLD_HD bool rotate(Eigenpair& p, Eigenpair& q, double& pq, double& pr, double& qr) {
  if (std::abs(pq) <= 0x1p-60 * (std::abs(p.value) + std::abs(q.value))) return false;
  const auto [tangent, cosine, sine] = Rotation(p.value, q.value, pq);
  const Vector along_p = p.vector;
  p = {p.value - tangent * pq, along_p * cosine - q.vector * sine};
  q = {q.value + tangent * pq, along_p * sine + q.vector * cosine};
  const double earlier_pr = pr;
  pq = 0;
  pr = cosine * earlier_pr - sine * qr;
  qr = sine * earlier_pr + cosine * qr;
  return true;
}

RANKFOLD_HD void put_in_order(Eigenpair& lesser, Eigenpair& greater) {
  const Eigenpair first = lesser;
  if (first.value <= greater.value) return;
  lesser = greater;
  greater = first;
}

/// Of the points' covariance, times their number.
struct PrincipalAxes {
  Eigenpair least, middle, greatest;

  RANKFOLD_HD bool span_a_plane() const { return middle.value > line_ratio * greatest.value; }
};

RANKFOLD_HD PrincipalAxes principal_axes(const Moments& m) {
  if (m.count < 3) return {};
  Eigenpair a{comoment(m.xx, m.x, m.x, m.count), {1, 0, 0}};
  Eigenpair b{comoment(m.yy, m.y, m.y, m.count), {0, 1, 0}};
  Eigenpair c{comoment(m.zz, m.z, m.z, m.count), {0, 0, 1}};
  double ab = comoment(m.xy, m.x, m.y, m.count), ac = comoment(m.xz, m.x, m.z, m.count);
  double bc = comoment(m.yz, m.y, m.z, m.count);
  // Each sweep squares the error, so five are usual.
  constexpr int most_sweeps = 16;
  bool turned = true;
  for (int sweep = 0; turned && sweep < most_sweeps; ++sweep) {
    turned = rotate(a, b, ab, ac, bc);
    turned |= rotate(a, c, ac, ab, bc);
    turned |= rotate(b, c, bc, ab, ac);
  }
  put_in_order(a, b);
  put_in_order(b, c);
  put_in_order(a, b);
  return {a, b, c};
}

/// The least axis, either way up.
RANKFOLD_HD Normal normal_of(const Moments& moments) {
  const PrincipalAxes axes = principal_axes(moments);
  if (!axes.span_a_plane()) return {};
  return {normalised(axes.least.vector), (axes.middle.value - axes.least.value) / axes.greatest.value};
}

}  // namespace rankfold::change
