#pragma once

// What is done for one core, on host and device. Each step is a function of the core's place among the ordered ones.

#include <atomic>

#include "kernels/change/normal.hpp"
#include "kernels/tree/build.hpp"
#include "kernels/tree/walk.hpp"

namespace rankfold::change {

using Box = tree::Box<double>;
using Cores = tree::Queries<double>;
using Tree = tree::Tree<double>;
using tree::Place;

/// A normal whose z is smaller than this belongs to a wall.
inline constexpr double wall_steepness = 0.05;
/// The sine of 15 degrees: a normal whose z is smaller is level.
inline constexpr double cliff_steepness = 0.25881904510252074;
/// The 95% level of a normal distribution, either way.
inline constexpr double confidence_factor = 1.96;

/// A row of the output.
struct Change {
  double distance, lod, significant, count_before, count_after, spread_before, spread_after;
  Vector normal;

  /// Stands in `significant` until the row is reported, if a survey meets the core's line only beyond the depth.
  static constexpr double cut_off = -1;
};

/// Any thread may raise it. All-zero bytes are down.
struct Flag {
  int is_up;

  RANKFOLD_HD void raise() {
#ifdef __CUDA_ARCH__
    is_up = 1;
#else
    const std::atomic_ref flag(is_up);
    if (flag.load(std::memory_order_relaxed) == 0) flag.store(1, std::memory_order_relaxed);
#endif
  }
};

/// Adds the tree's points within a radius to each core's moments.
struct GatherBalls {
  Tree tree;
  Cores cores;
  double greatest_square;
  Grid grid;
  const Normal* normals;
  Moments* moments;

  struct Visitor {
    static constexpr int slack = tree::point_slack;
    const GatherBalls& step;
    Vector core;
    Moments sums;

    RANKFOLD_HD double reach() const { return step.greatest_square; }
    RANKFOLD_HD bool wants_tie(Place) const { return true; }
    RANKFOLD_HD void take(Place begin, Place end) {
      for (Place place = begin; place < end; ++place) {
        const tree::Point<double> point = step.tree.points[place];
        const Vector offset = point.at - core;
        if (!(squared_length(offset) <= reach())) continue;
        sums.include(step.grid.steps(offset.x), step.grid.steps(offset.y), step.grid.steps(offset.z));
      }
    }
  };

  RANKFOLD_HD void operator()(Index place) const {
    if (normals[place].is_settled()) return;
    Visitor visitor{*this, cores.points[place].at, moments[place]};
    tree::Walk(tree, visitor.core, visitor).visit_all();
    moments[place] = visitor.sums;
  }
};

/// Takes the normal of each core's moments, if that is more planar than the one it has.
struct ImproveNormals {
  Cores cores;
  const Moments* moments;
  /// Normals point up, unless there is a position to face.
  bool has_viewpoint;
  Vector viewpoint;
  Normal* normals;

  RANKFOLD_HD void operator()(Index place) const {
    Normal normal = normal_of(moments[place]);
    if (!normal.exists() || (normals[place].exists() && normals[place].planarity >= normal.planarity)) return;
    const Vector outwards = has_viewpoint ? viewpoint - cores.points[place].at : Vector{0, 0, 1};
    if (dot(normal.direction, outwards) < 0) normal.direction = Vector{} - normal.direction;
    normals[place] = normal;
  }
};

struct PointUp {
  Cores cores;
  Normal* normals;

  RANKFOLD_HD void operator()(Index place) const { normals[place] = {{0, 0, 1}, 0}; }
};

/// Keeps the normals that have been found, and says whether any is missing.
struct SettleNormals {
  Cores cores;
  Normal* normals;
  Flag* any_missing;

  RANKFOLD_HD void operator()(Index place) const {
    normals[place].exists() ? normals[place].settle() : any_missing->raise();
  }
};

/// The cylinder around a core's normal.
struct Cylinder {
  /// Far more than any rounding in the tests of boxes.
  static constexpr double slack = 1 + 0x1p-20;

  double radius, depth;
  double greatest_square;
  Grid grid;

  static Cylinder of(double radius, double depth) {
    return {radius, depth, tree::greatest_square_within(radius), Grid::within(depth)};
  }
  /// No point in it has a greater squared distance from the core.
  RANKFOLD_HD double reach() const { return slack * (radius * radius + depth * depth); }
};

/// Adds the tree's points in each core's cylinder to its heights.
struct GatherCylinders {
  Tree tree;
  Cores cores;
  const Normal* normals;
  Cylinder cylinder;
  Heights* heights;

  struct Visitor {
    static constexpr int slack = tree::point_slack;
    const GatherCylinders& step;
    Vector core, axis;
    /// Half the sides of the cylinder's box.
    Vector extent;
    Heights sums;

    RANKFOLD_HD double reach() const { return step.cylinder.reach(); }
    RANKFOLD_HD bool wants_tie(Place) const { return true; }

    RANKFOLD_HD bool meets(const Box& box) const {
      const Box around{box.low - core, box.high - core};
      if ((around.low - extent).largest() > 0 || (Vector{} - extent - around.high).largest() > 0) return false;
      // A long, slanted cylinder fills little of its box, so the ball around the other must come near its axis too.
      const Vector centre = around.centre();
      const double near = step.cylinder.radius + std::sqrt(squared_length(around.half_sides()));
      const double height = dot(centre, axis);
      return !(squared_length(centre) > Cylinder::slack * std::fma(height, height, near * near));
    }

    RANKFOLD_HD void take(Place begin, Place end) {
      for (Place place = begin; place < end; ++place) {
        const tree::Point<double> point = step.tree.points[place];
        const Vector offset = point.at - core;
        const double height = dot(offset, axis);
        const bool inside = squared_length(offset - axis * height) <= step.cylinder.greatest_square;
        if (inside && std::abs(height) <= step.cylinder.depth) sums.include(step.cylinder.grid.steps(height));
      }
    }
  };

  RANKFOLD_HD void operator()(Index place) const {
    if (!normals[place].exists()) return;
    const Vector axis = normals[place].direction;
    const auto half_side = [&](double along, double a, double b) {
      const double exact = cylinder.depth * std::abs(along) + cylinder.radius * std::sqrt(a * a + b * b);
      return exact + (Cylinder::slack - 1) * (cylinder.depth + cylinder.radius);
    };
    const Vector extent{half_side(axis.x, axis.y, axis.z), half_side(axis.y, axis.x, axis.z),
                        half_side(axis.z, axis.x, axis.y)};
    Visitor visitor{*this, cores.points[place].at, axis, extent, heights[place]};
    tree::Walk(tree, visitor.core, visitor).visit_all();
    heights[place] = visitor.sums;
  }
};

RANKFOLD_HD Change unmeasured() {
  const auto nan = quiet_nan<double>();
  return {nan, nan, 0, 0, 0, nan, nan, {nan, nan, nan}};
}

/// Writes each core's change in its original row.
struct Compare {
  Cores cores;
  const Normal* normals;
  const Heights* before;
  const Heights* after;
  Grid grid;
  double registration_error;
  Change* changes;

  RANKFOLD_HD void operator()(Index place) const {
    Change change = unmeasured();
    if (normals[place].exists()) {
      const double step = 1 / grid.steps_per_unit;
      const Heights first = before[place], second = after[place];
      const double first_variance = first.variance(), second_variance = second.variance();
      change.count_before = static_cast<double>(first.count);
      change.count_after = static_cast<double>(second.count);
      const double error = std::sqrt(first_variance / change.count_before + second_variance / change.count_after);
      change.distance = with_quiet_nan((second.mean() - first.mean()) * step);
      change.lod = with_quiet_nan(confidence_factor * (error * step + registration_error));
      change.significant = std::abs(change.distance) > change.lod ? 1 : 0;
      if (first.is_cut_off() || second.is_cut_off()) change.significant = Change::cut_off;
      change.spread_before = with_quiet_nan(std::sqrt(first_variance) * step);
      change.spread_after = with_quiet_nan(std::sqrt(second_variance) * step);
      change.normal = normals[place].direction;
    }
    changes[cores.points[place].row] = change;
  }
};

/// Checkpoints hold these bytes.
struct NormalTally {
  /// The cores that have a normal, those of them on a cliff, and those that the depth cuts off.
  Index normals = 0, level = 0, cut_off = 0;

  RANKFOLD_HD void include(const NormalTally& other) {
    normals += other.normals;
    level += other.level;
    cut_off += other.cut_off;
  }
};

/// Likewise.
struct Tally {
  Index measured = 0, significant = 0, walls = 0;

  RANKFOLD_HD void include(const Tally& other) {
    measured += other.measured;
    significant += other.significant;
    walls += other.walls;
  }
};

struct Tallies {
  Tally changes;
  NormalTally normals;

  RANKFOLD_HD void include(const Tallies& other) {
    changes.include(other.changes);
    normals.include(other.normals);
  }
};

/// Completes the changes of some rows of cores, and copies them to the other outputs.
struct Report {
  static constexpr int columns = sizeof(Change) / sizeof(double);
  static constexpr int table_columns = 3 + columns;
  static constexpr int map_columns = 5;

  tree::Rows<double> cores;
  Change* changes;
  double* distances;
  /// May be null: x, y and z as stored, and the change.
  double* table;
  /// May be null: x, y and z, which are not all finite unless it is measured; the distance; and that again, or NaN
  /// unless it is significant.
  double* map;

  RANKFOLD_HD Tallies write(Index row) const {
    if (!cores.scaled(row).finite()) changes[row] = unmeasured();
    const bool cut_off = changes[row].significant == Change::cut_off;
    if (cut_off) changes[row].significant = 0;
    const Change change = changes[row];
    const Vector stored = cores.stored(row);
    const Vector at{with_quiet_nan(stored.x), with_quiet_nan(stored.y), with_quiet_nan(stored.z)};
    distances[row] = change.distance;
    if (table) {
      *reinterpret_cast<Vector*>(table + row * table_columns) = at;
      *reinterpret_cast<Change*>(table + row * table_columns + 3) = change;
    }
    const bool measured = std::isfinite(change.distance);
    if (map) {
      *reinterpret_cast<Vector*>(map + row * map_columns) = {at.x, at.y,
                                                             measured ? at.z * cores.z_scale : quiet_nan<double>()};
      map[row * map_columns + 3] = change.distance;
      map[row * map_columns + 4] = change.significant != 0 ? change.distance : quiet_nan<double>();
    }
    const double steepness = std::abs(change.normal.z);
    return {{measured, change.significant != 0, measured && steepness < wall_steepness},
            {!std::isnan(steepness), steepness <= cliff_steepness, cut_off}};
  }
};

}  // namespace rankfold::change
