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

/// Turns two axes until the element between them, `pq`, is zero. `pr` and `qr` join them to the third.
RANKFOLD_HD bool rotate(Eigenpair& p, Eigenpair& q, double& pq, double& pr, double& qr) {
  if (std::abs(pq) <= 0x1p-60 * (std::abs(p.value) + std::abs(q.value))) return false;
  const double half_gap = (q.value - p.value) / 2;
  const double tangent = pq / (half_gap + std::copysign(std::sqrt(half_gap * half_gap + pq * pq), half_gap));
  const double cosine = 1 / std::sqrt(1 + tangent * tangent), sine = tangent * cosine;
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

/// The least eigenvector of the points' covariance, either way up.
RANKFOLD_HD Normal normal_of(const Moments& m) {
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
  if (!(b.value > line_ratio * c.value)) return {};
  return {normalised(a.vector), (b.value - a.value) / c.value};
}

}  // namespace rankfold::change
