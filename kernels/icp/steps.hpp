#pragma once

// What is done for one moving point in an iteration of `align`, on host and device.
//
// Method: point-to-plane ICP, with Tukey's biweight. Ours: the normal equations are summed as integers, in any order.

#include "core/atomics.hpp"
#include "kernels/change/normal.hpp"
#include "kernels/sums/sums.hpp"
#include "kernels/tree/build.hpp"

namespace rankfold::icp {

using change::Vector;

struct Pose {
  Vector rows[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  Vector shift{};

  RANKFOLD_HD Vector turned(const Vector& at) const { return {dot(rows[0], at), dot(rows[1], at), dot(rows[2], at)}; }
  RANKFOLD_HD Vector operator()(const Vector& at) const { return turned(at) + shift; }

  /// The same motion of points whose z is yet to be multiplied by `z_scale`.
  Pose for_heights_in(double z_scale) const {
    Pose stored = *this;
    stored.rows[0].z *= z_scale;
    stored.rows[1].z *= z_scale;
    stored.rows[2] = {rows[2].x / z_scale, rows[2].y / z_scale, rows[2].z};
    stored.shift.z /= z_scale;
    return stored;
  }
};

struct Move {
  tree::Rows<double> points;
  Pose pose;
  Vector* moved;

  RANKFOLD_HD void operator()(Index row) const {
    const Vector at = pose(points.stored(row));
    const auto nan = quiet_nan<double>();
    moved[row] = at.finite() ? at : Vector{nan, nan, nan};
  }
};

/// All-zero bytes are none.
struct Normal {
  Vector direction;
  /// Of its tilt, as the scatter of its points lets one expect.
  double variance;
};

struct FitNormals {
  /// A normal that is less sure than this, about 13 degrees, is from a bush or a single line of a scan.
  static constexpr double most_variance = 0.05;

  tree::Queries<double> matches;
  const change::Moments* moments;
  Normal* normals;

  RANKFOLD_HD void operator()(Index place) const {
    const change::PrincipalAxes axes = principal_axes(moments[place]);
    const double gap = axes.middle.value - axes.least.value;
    const double variance = tree::greater_of(axes.least.value, 0.0) / gap * (axes.middle.value / gap) /
                            static_cast<double>(moments[place].count - 3);
    const bool is_sure = axes.span_a_plane() && moments[place].count > 3 && variance <= most_variance;
    normals[matches.points[place].row] = is_sure ? Normal{normalised(axes.least.vector), variance} : Normal{};
  }
};

/// The planes that some points are to come to.
struct Planes {
  const Vector* moved;
  const Vector* offsets;
  /// Null for a mesh, whose offsets lie along its normals. Its points have been nudged, so that none is on it.
  const Normal* normals;
  Vector nudge;
  double z_scale;

  RANKFOLD_HD Vector point(Index row) const { return {moved[row].x, moved[row].y, moved[row].z * z_scale}; }
  RANKFOLD_HD Normal normal(Index row) const { return normals ? normals[row] : Normal{normalised(offsets[row]), 0}; }

  /// NaN if it has no plane.
  RANKFOLD_HD double residual(Index row) const {
    const Vector direction = normal(row).direction;
    return squared_length(direction) > 0 ? dot(direction, offsets[row] - nudge) : quiet_nan<double>();
  }
};

/// From a point and its offset, the reference's point that it has matched.
struct FindMatches {
  Planes planes;
  Vector* matches;

  RANKFOLD_HD void operator()(Index row) const { matches[row] = planes.point(row) - planes.offsets[row]; }
};

struct SizeResiduals {
  Planes planes;
  double* sizes;
  /// The points that have one, and otherwise NaN.
  Vector* matched;

  RANKFOLD_HD void operator()(Index row) const {
    sizes[row] = with_quiet_nan(std::abs(planes.residual(row)));
    matched[row] = std::isfinite(sizes[row]) ? planes.point(row) : Vector{sizes[row], 0, 0};
  }
};

/// A point's part in the normal equations, whose unknowns are a turn about `centre` and a shift. None exceeds 2.
struct Terms {
  static constexpr int unknowns = 6;

  /// All but the last are weighted. The matrix is its lower triangle, by rows.
  double matrix[unknowns * (unknowns + 1) / 2], gradient[unknowns];
  double weight;
  Vector arm;
  double squared_arm, variance, squared_residual;
};

struct FindTerms {
  Planes planes;
  Vector centre;
  /// The units of the arms and of the residuals.
  double longest_arm, longest_residual;
  /// Greater residuals have no weight.
  double cutoff;

  RANKFOLD_HD Terms of(Index row, double residual) const {
    const Normal normal = planes.normal(row);
    const Vector arm = (planes.point(row) - planes.nudge - centre) * (1 / longest_arm),
                 turn = cross(arm, normal.direction);
    const double slopes[] = {turn.x, turn.y, turn.z, normal.direction.x, normal.direction.y, normal.direction.z};
    const double share = residual / cutoff, root = tree::greater_of(1 - share * share, 0.0), weight = root * root;
    const double scaled = residual / longest_residual;
    Terms own{};
    for (int i = 0, next = 0; i < Terms::unknowns; ++i) {
      for (int j = 0; j <= i; ++j) own.matrix[next++] = weight * slopes[i] * slopes[j];
      own.gradient[i] = weight * slopes[i] * scaled;
    }
    own.weight = weight;
    own.arm = arm * weight;
    own.squared_arm = weight * squared_length(arm);
    own.variance = weight * normal.variance;
    own.squared_residual = scaled * scaled;
    return own;
  }
};

/// A step for each run of points, which adds their terms to the table's one label.
struct SumTerms {
  static constexpr int count = sizeof(Terms) / sizeof(double);

  FindTerms finding;
  sums::Table table;
  double factor;
  Index rows;
  /// A run has up to `length` rows, `stride` apart, and starts `pitch` after the last.
  Index length, stride, pitch;

  RANKFOLD_HD void operator()(Index run) const {
    struct Values {
      double of[count];
    };
    Index highs[count]{}, lows[count]{}, matched = 0;
    for (Index row = run * pitch, taken = 0; row < rows && taken < length; row += stride, ++taken) {
      const double residual = finding.planes.residual(row);
      if (!std::isfinite(residual)) continue;
      ++matched;
      const auto values = bits_as<Values>(finding.of(row, residual));
      for (int term = 0; term < count; ++term) {
        const sums::Limbs limbs = table.limbs_of(values.of[term], factor);
        highs[term] += limbs.high;
        lows[term] += limbs.low;
      }
    }
    fetch_add(table.words, matched);
    for (int term = 0; term < count; ++term) {
      fetch_add(table.highs(0) + term, highs[term]);
      fetch_add(table.lows(0) + term, lows[term]);
    }
  }
};

}  // namespace rankfold::icp
