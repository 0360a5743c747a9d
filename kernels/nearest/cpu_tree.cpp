// Builds the CPU's tree from the top, by cutting each box across the middle of its longest side.

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::nearest {
namespace {

constexpr Place leaf_points = 32;
// No cut leaves fewer on either side. So cuts are this far apart, and a cut's place can number its node.
constexpr Place least_leaf_points = 8;
// Queries need only be near enough to find each other's nodes in the cache.
constexpr Place query_group = 64;
// Below this depth cuts are at the median, which bounds the depth for any data.
constexpr int most_middle_cuts = 64;
constexpr Place task_points = 1 << 14;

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
Halves<T> cut_in_two(Point<T>* points, const Part<T>& part) {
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

/// Cuts until no part has more than `most_points`, and shows each cut to `on_cut(part, halves)`.
template <class T, class OnCut>
void cut_up(const Cpu& cpu, Point<T>* points, const Part<T>& whole, Place most_points, const OnCut& on_cut) {
  std::vector<Part<T>> tasks;
  if (whole.size() > most_points) tasks.push_back(whole);
  while (!tasks.empty()) {
    std::vector<Part<T>> later;
    std::mutex later_mutex;
    parallel_for(cpu.threads(), std::ssize(tasks), 1, [&](Range task, int) {
      std::vector<Part<T>> parts{tasks[task.begin]};
      const bool shared_out = parts.front().size() > task_points;
      do {
        const Part<T> part = parts.back();
        parts.pop_back();
        Halves<T> halves = cut_in_two(points, part);
        on_cut(part, halves);
        for (const Part<T>& half : halves) {
          if (half.size() > most_points) parts.push_back(half);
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
    for (Index row = part.begin; row < part.end; ++row) points[row] = {rows.scaled(row), static_cast<Place>(row)};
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

template <class T>
void add_node(const TreeArrays<T>& arrays, const Part<T>& part, Halves<T>& halves) {
  const auto number = static_cast<Link>(halves[1].span.begin / least_leaf_points);
  *part.link = number;
  Node<T>& node = arrays.nodes[number];
  Cylinder<T>* cylinders = arrays.cylinders[number].sides;
  for (int side = 0; side < 2; ++side) {
    const int slot = 2 * number + side;
    node.boxes[side] = halves[side].box;
    node.children[side] = ~slot;
    arrays.spans[slot] = halves[side].span;
    cylinders[side] = fit_cylinder(arrays.points, halves[side]);
    halves[side].link = &node.children[side];
  }
  node.far_squared = far_squared(node.boxes[0], node.boxes[1], cylinders[0].exists() || cylinders[1].exists());
}

template <class T>
TreeArrays<T> take_arrays(Scratch& memory, Index rows) {
  return {memory, rows, rows / least_leaf_points + 1};
}

}  // namespace

template <class T>
Footprint tree_footprint(const Cpu&, Index rows) {
  Scratch kept;
  take_arrays<T>(kept, rows);
  return {kept.used(), 0};
}

template <class T>
Tree<T> build_tree(const Cpu& cpu, const Rows<T>& rows, Scratch kept, Scratch) {
  const TreeArrays<T> arrays = take_arrays<T>(kept, rows.count);
  Part<T> whole = load_finite(cpu, rows, arrays.points);
  // No cut numbers its node 0, so that slot is free for a tree that is one leaf.
  Link root = ~0;
  arrays.spans[0] = whole.span;
  whole.link = &root;
  cut_up(cpu, arrays.points, whole, leaf_points,
         [&](const Part<T>& part, Halves<T>& halves) { vectorised([&](auto) { add_node(arrays, part, halves); }); });
  return arrays.tree(root, whole.size());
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

template Footprint tree_footprint<float>(const Cpu&, Index);
template Footprint tree_footprint<double>(const Cpu&, Index);
template Tree<float> build_tree(const Cpu&, const Rows<float>&, Scratch, Scratch);
template Tree<double> build_tree(const Cpu&, const Rows<double>&, Scratch, Scratch);
template Footprint queries_footprint<float>(const Cpu&, Index);
template Footprint queries_footprint<double>(const Cpu&, Index);
template Queries<float> order_queries(const Cpu&, const Rows<float>&, Scratch, Scratch);
template Queries<double> order_queries(const Cpu&, const Rows<double>&, Scratch, Scratch);

}  // namespace rankfold::nearest
