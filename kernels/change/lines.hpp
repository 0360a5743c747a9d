#pragma once

// Whether a survey that has no point in a core's cylinder would have one if the cylinder had no ends.

#include "kernels/change/steps.hpp"
#include "kernels/tree/top_tree.hpp"

namespace rankfold::change {

/// All that is within a radius of the line along a core's normal.
struct Line {
  Vector core, axis;
  double radius;

  /// The slab test, with the box widened by the radius and by far more than rounding.
  RANKFOLD_HD bool may_meet(const Box& box) const {
    double first = -tree::infinity<double>, last = tree::infinity<double>;
    const auto clip = [&](double low, double high, double step) {
      const double margin = Cylinder::slack * radius + (Cylinder::slack - 1) * (std::abs(low) + std::abs(high));
      if (step == 0) return low <= margin && high >= -margin;
      const double a = (low - margin) / step, b = (high + margin) / step;
      first = tree::greater_of(first, tree::lesser_of(a, b));
      last = tree::lesser_of(last, tree::greater_of(a, b));
      return first <= last;
    };
    const Vector low = box.low - core, high = box.high - core;
    return clip(low.x, high.x, axis.x) && clip(low.y, high.y, axis.y) && clip(low.z, high.z, axis.z);
  }
};

/// The cores that have a normal but no point of one survey, and are not yet known to be cut off.
struct EmptyCylinders {
  const Normal* normals;
  Heights* heights;
  Cylinder cylinder;

  RANKFOLD_HD bool has(Index place) const {
    return heights[place].count == 0 && !heights[place].meets_line && normals[place].exists();
  }
};

/// Raises the flag of each box that one of their lines may meet.
struct MarkBoxes {
  Cores cores;
  EmptyCylinders empty;
  const Box* boxes;
  int count;
  Flag* flags;

  RANKFOLD_HD void operator()(Index place) const {
    if (!empty.has(place)) return;
    const Line line{cores.points[place].at, empty.normals[place].direction, empty.cylinder.radius};
    for (int box = 0; box < count; ++box) {
      if (line.may_meet(boxes[box])) flags[box].raise();
    }
  }
};

/// Sends each of them to the other ranks whose boxes its line may meet.
struct ToRanksOnLines {
  Cores cores;
  EmptyCylinders empty;
  tree::TopTree<double> ranks;
  int own;

  RANKFOLD_HD Index count() const { return cores.count; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index place, const Take& take) const {
    if (!empty.has(place)) return;
    const Line line{cores.points[place].at, empty.normals[place].direction, empty.cylinder.radius};
    ranks.for_each_leaf([&](const tree::TopNode<double>& node) { return line.may_meet(node.box); },
                        [&](const tree::TopNode<double>& leaf) {
                          if (leaf.rank != own) take(leaf.rank);
                        });
  }
};

/// Takes in what those ranks found.
struct NoteMetLines {
  const Place* items;
  const Heights* found;
  Heights* heights;

  RANKFOLD_HD void operator()(Index sent) const {
    if (found[sent].meets_line) heights[items[sent]].meets_line = true;
  }
};

/// Marks those whose line meets a point of the tree.
struct FollowLines {
  Tree tree;
  Cores cores;
  EmptyCylinders empty;

  struct Visitor {
    static constexpr int slack = tree::point_slack;
    const FollowLines& step;
    Line line;
    bool found = false;

    RANKFOLD_HD double reach() const { return found ? -1 : tree::largest_finite<double>; }
    RANKFOLD_HD bool wants_tie(Place) const { return true; }
    RANKFOLD_HD bool meets(const Box& box) const { return line.may_meet(box); }
    RANKFOLD_HD void take(Place begin, Place end) {
      for (Place place = begin; place < end; ++place) {
        const Vector offset = step.tree.points[place].at - line.core;
        found |= squared_length(offset - line.axis * dot(offset, line.axis)) <= step.empty.cylinder.greatest_square;
      }
    }
  };

  RANKFOLD_HD void operator()(Index place) const {
    if (!empty.has(place)) return;
    const tree::Point<double> core = cores.points[place];
    Visitor visitor{*this, {core.at, empty.normals[place].direction, empty.cylinder.radius}};
    tree::Walk(tree, core.at, visitor).visit_all();
    empty.heights[place].meets_line = visitor.found;
  }
};

}  // namespace rankfold::change
