// Builds the CPU's tree from the top, by cutting each box across the middle of its longest side.

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/tree/build.hpp"

namespace rankfold::tree {
namespace {

/// The rows in a leaf. No cut leaves fewer than `least` on either side, so a cut's place can number its node.
struct LeafSize {
  Place least, most;
};
constexpr LeafSize points_in_a_leaf{8, 32};
constexpr LeafSize triangles_in_a_leaf{2, 6};
// Queries need only be near enough to find each other's nodes in the cache.
constexpr LeafSize query_group{8, 64};
// Below this depth cuts are at the median, which bounds the depth for any data.
constexpr int most_middle_cuts = 64;
constexpr Place task_points = 1 << 14;
constexpr Index task_nodes = 256;

LeafSize leaf_size(int corners) { return corners == 1 ? points_in_a_leaf : triangles_in_a_leaf; }

template <class T>
struct Part {
  Box<T> box;
  Span span;
  int depth = 0;
  Link* link = nullptr;  ///< where its parent wants its node's number

  Place size() const { return span.end - span.begin; }
};

template <class T>
using Halves = std::array<Part<T>, 2>;

template <class T>
Part<T> measure_part(const Point<T>* points, Place begin, Place end, int depth) {
  Box<T> box = Box<T>::empty();
  Place least_row = UINT32_MAX;
  for (Place place = begin; place < end; ++place) {
    box.include(points[place].at);
    least_row = std::min(least_row, points[place].row);
  }
  return {box, {begin, end, least_row}, depth};
}

/// Moves the points below `middle` to the front, with no branch to mispredict, and returns where they end.
template <class T>
Place partition(Point<T>* points, const Span& span, T Vector<T>::*axis, T middle) {
  Place cut = span.begin;
  for (Place place = span.begin; place < span.end; ++place) {
    const bool below = points[place].at.*axis < middle;
    Point<T> point;
    std::memcpy(&point, points + place, sizeof point);
    std::memmove(points + place, points + cut, sizeof point);
    std::memcpy(points + cut, &point, sizeof point);
    cut += below;
  }
  return cut;
}

template <class T>
Halves<T> cut_in_two(Point<T>* points, const Part<T>& part, Place least_leaf_points) {
  const Span& span = part.span;
  const Vector<T> sides = part.box.half_sides();
  const T longest = sides.largest();
  const auto axis = sides.x == longest ? &Vector<T>::x : sides.y == longest ? &Vector<T>::y : &Vector<T>::z;

  const bool at_middle = longest > 0 && part.depth < most_middle_cuts;
  const Place wanted =
      at_middle ? partition(points, span, axis, part.box.centre().*axis) : span.begin + part.size() / 2;
  const Place cut = std::clamp(wanted, span.begin + least_leaf_points, span.end - least_leaf_points);
  if (!at_middle || cut != wanted) {
    std::nth_element(points + span.begin, points + cut, points + span.end, [axis](const auto& a, const auto& b) {
      return std::pair(a.at.*axis, a.row) < std::pair(b.at.*axis, b.row);
    });
  }
  return {measure_part(points, span.begin, cut, part.depth + 1), measure_part(points, cut, span.end, part.depth + 1)};
}

/// Cuts until no part has more than a leaf's points, and shows each cut to `on_cut(part, halves)`.
template <class T, class OnCut>
void cut_up(const Cpu& cpu, Point<T>* points, const Part<T>& whole, LeafSize leaf, const OnCut& on_cut) {
  std::vector<Part<T>> tasks;
  if (whole.size() > leaf.most) tasks.push_back(whole);
  while (!tasks.empty()) {
    std::vector<Part<T>> later;
    std::mutex later_mutex;
    parallel_for(cpu.threads(), std::ssize(tasks), 1, [&](Range task, int) {
      std::vector<Part<T>> parts{tasks[task.begin]};
      const bool shared_out = parts.front().size() > task_points;
      do {
        const Part<T> part = parts.back();
        parts.pop_back();
        Halves<T> halves = cut_in_two(points, part, leaf.least);
        on_cut(part, halves);
        for (const Part<T>& half : halves) {
          if (half.size() > leaf.most) parts.push_back(half);
        }
      } while (!shared_out && !parts.empty());
      const std::lock_guard lock(later_mutex);
      later.insert(later.end(), parts.begin(), parts.end());
    });
    tasks = std::move(later);
  }
}

template <class T>
Part<T> load_finite(const Cpu& cpu, const Rows<T>& rows, Point<T>* points) {
  parallel_for(cpu.threads(), rows.count, task_points, [&](Range part, int) {
    for (Index row = part.begin; row < part.end; ++row) points[row] = {rows.centre(row), static_cast<Place>(row)};
  });
  const auto end = std::remove_if(points, points + rows.count, [](const auto& point) { return !point.at.finite(); });
  return measure_part(points, 0, end - points, 0);
}

template <class T>
Cylinder<T> fit_cylinder(const Point<T>* points, const Part<T>& part) {
  Vector<T> axis;
  if (!choose_axis(points, part.span.begin, part.span.end, part.box, axis)) return Cylinder<T>::none();
  return measure_spread(points, part.span.begin, part.span.end, 1, part.box.centre(), axis).cylinder(axis);
}

/// Links a node into the tree, and returns its number.
template <class T>
Link add_node(const TreeArrays<T>& arrays, const Part<T>& part, Halves<T>& halves, LeafSize leaf) {
  const auto number = static_cast<Link>(halves[1].span.begin / leaf.least);
  *part.link = number;
  for (int side = 0; side < 2; ++side) {
    const int slot = 2 * number + side;
    arrays.spans[slot] = halves[side].span;
    halves[side].link = &arrays.nodes[number].children[side];
    *halves[side].link = ~slot;
  }
  return number;
}

template <class T>
void bound_node(const TreeArrays<T>& arrays, Link number, const Halves<T>& halves) {
  vectorised([&](auto) {
    Node<T>& node = arrays.nodes[number];
    Cylinder<T>* cylinders = arrays.cylinders[number].sides;
    for (int side = 0; side < 2; ++side) {
      node.boxes[side] = halves[side].box;
      cylinders[side] = fit_cylinder(arrays.points, halves[side]);
    }
    node.far_squared = far_squared(node.boxes[0], node.boxes[1], cylinders[0].exists() || cylinders[1].exists());
  });
}

/// Turns a tree of the rows' centres into one of their corners. Nodes that are not in use must have empty spans.
template <class T>
void bound_corners(const Cpu& cpu, const TreeArrays<T>& arrays, const Rows<T>& rows, const Point<T>* centres,
                   Place count) {
  const auto corners = static_cast<Place>(rows.corners);
  parallel_for(cpu.threads(), count, task_points, [&](Range part, int) {
    for (Index place = part.begin; place < part.end; ++place) put_corners(rows, centres, place, arrays.points);
  });
  arrays.spans[0].end *= corners;
  parallel_for(cpu.threads(), count / triangles_in_a_leaf.least + 1, task_nodes, [&](Range part, int) {
    for (Index number = std::max<Index>(part.begin, 1); number < part.end; ++number) {
      Span* spans = arrays.spans + 2 * number;
      if (spans[0].end == 0) continue;
      Halves<T> halves;
      for (int side = 0; side < 2; ++side) {
        halves[side] = measure_part(arrays.points, spans[side].begin * corners, spans[side].end * corners, 0);
        spans[side] = halves[side].span;
      }
      bound_node(arrays, static_cast<Link>(number), halves);
    }
  });
}

Index most_nodes(Index rows, int corners) { return rows / leaf_size(corners).least + 1; }

}  // namespace

template <class T>
Footprint tree_footprint(const Cpu&, Index rows, int corners) {
  Scratch kept, work;
  const TreeArrays<T> arrays(kept, rows * corners, most_nodes(rows, corners));
  if (corners > 1) work.take<Point<T>>(rows);
  return {kept.used(), work.used()};
}

template <class T>
Tree<T> build_tree(const Cpu& cpu, const Rows<T>& rows, Scratch kept, Scratch work) {
  const Index nodes = most_nodes(rows.count, rows.corners);
  const TreeArrays<T> arrays(kept, rows.count * rows.corners, nodes);
  const bool of_points = rows.corners == 1;
  Point<T>* centres = of_points ? arrays.points : work.take<Point<T>>(rows.count);
  if (!of_points) std::fill_n(arrays.spans, 2 * nodes, Span{});
  Part<T> whole = load_finite(cpu, rows, centres);
  // No cut numbers its node 0, so that slot is free for a tree that is one leaf.
  Link root = ~0;
  arrays.spans[0] = whole.span;
  whole.link = &root;
  const LeafSize leaf = leaf_size(rows.corners);
  cut_up(cpu, centres, whole, leaf, [&](const Part<T>& part, Halves<T>& halves) {
    const Link number = add_node(arrays, part, halves, leaf);
    if (of_points) bound_node(arrays, number, halves);
  });
  if (!of_points) bound_corners(cpu, arrays, rows, centres, whole.size());
  return arrays.tree(root, Index{whole.size()} * rows.corners);
}

template <class T>
Footprint queries_footprint(const Cpu&, Index rows) {
  Scratch kept;
  kept.take<Point<T>>(rows);
  return {kept.used(), 0};
}

template <class T>
Queries<T> order_queries(const Cpu& cpu, const Rows<T>& rows, Scratch kept, Scratch) {
  Point<T>* points = kept.take<Point<T>>(rows.count);
  const Part<T> whole = load_finite(cpu, rows, points);
  cut_up(cpu, points, whole, query_group, [](const Part<T>&, Halves<T>&) {});
  return {points, whole.size()};
}

template Footprint tree_footprint<float>(const Cpu&, Index, int);
template Footprint tree_footprint<double>(const Cpu&, Index, int);
template Tree<float> build_tree(const Cpu&, const Rows<float>&, Scratch, Scratch);
template Tree<double> build_tree(const Cpu&, const Rows<double>&, Scratch, Scratch);
template Footprint queries_footprint<float>(const Cpu&, Index);
template Footprint queries_footprint<double>(const Cpu&, Index);
template Queries<float> order_queries(const Cpu&, const Rows<float>&, Scratch, Scratch);
template Queries<double> order_queries(const Cpu&, const Rows<double>&, Scratch, Scratch);

}  // namespace rankfold::tree
