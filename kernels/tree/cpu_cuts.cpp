// Cutting space, on the host.
//
// Method: recursive coordinate bisection of a sample.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/cpu/parallel.hpp"
#include "kernels/tree/regions.hpp"
#include "kernels/tree/top_tree.hpp"

namespace rankfold::tree {
namespace {

template <class T>
T& side_of(Vector<T>& corner, int axis) {
  return axis == 0 ? corner.x : axis == 1 ? corner.y : corner.z;
}

template <class T>
void find_cells(const std::vector<Cut<T>>& cuts, std::vector<Box<T>>& cells, int first, int last, const Box<T>& cell) {
  if (last - first == 1) {
    cells[first] = cell;
    return;
  }
  const int middle = (first + last) / 2;
  Box<T> lower = cell, upper = cell;
  const auto& [value, index, axis, lower_side_ends, upper_side_begins] = cuts[middle];
  side_of(lower.high, axis) = side_of(upper.low, axis) =
      lesser_of(greater_of(value, cell.low.along(axis)), cell.high.along(axis));
  find_cells(cuts, cells, first, middle, lower);
  find_cells(cuts, cells, middle, last, upper);
}

/// Widens a cell until it surrounds `count` samples.
template <class T>
void widen(Box<T>& cell, const std::vector<Sample<T>>& samples, Index count) {
  std::vector<T> gaps;
  gaps.reserve(samples.size());
  for (const Sample<T>& sample : samples) {
    gaps.push_back(std::max({T{0}, (cell.low - sample.at).largest(), (sample.at - cell.high).largest()}));
  }
  const auto last = gaps.begin() + std::min(count, std::ssize(gaps) - 1);
  std::nth_element(gaps.begin(), last, gaps.end());
  const Vector<T> halo{*last, *last, *last};
  cell = {cell.low - halo, cell.high + halo};
}

/// Tells the cuts among [first, last) how far the covers on their sides reach, and returns the box of those covers.
template <class T>
Box<T> note_reaches(RegionMap<T>& map, int first, int last) {
  if (last - first == 1) return map.covers[first];
  const int middle = (first + last) / 2;
  Box<T> lower = note_reaches(map, first, middle);
  const Box<T> upper = note_reaches(map, middle, last);
  Cut<T>& cut = map.cuts[middle];
  cut.lower_side_ends = lower.high.along(cut.axis);
  cut.upper_side_begins = upper.low.along(cut.axis);
  lower.include(upper);
  return lower;
}

template <class T>
int longest_axis(const Box<T>& box) {
  const Vector<T> sides = box.half_sides();
  return sides.x == sides.largest() ? 0 : sides.y == sides.largest() ? 1 : 2;
}

template <class T>
Box<T> box_of(std::span<Sample<T>> samples) {
  Box<T> box = Box<T>::empty();
  for (const Sample<T>& sample : samples) box.include(sample.at);
  return box;
}

template <class T>
auto along(int axis) {
  return [axis](const Sample<T>& sample) { return std::pair(sample.at.along(axis), sample.index); };
}

template <class T>
void add_top_nodes(std::vector<TopNode<T>>& nodes, std::span<TopNode<T>> leaves) {
  const std::size_t own = nodes.size();
  TopNode<T> node = leaves.front();
  Box<T> centres = Box<T>::empty();
  const auto centre_of = [](const TopNode<T>& leaf) {  // outer cells have no ends
    Box<T> box = leaf.box;
    for (int axis = 0; axis < 3; ++axis) {
      for (T* side : {&side_of(box.low, axis), &side_of(box.high, axis)})
        *side = std::clamp(*side, -largest_finite<T>, largest_finite<T>);
    }
    return box.centre();
  };
  for (const TopNode<T>& leaf : leaves) {
    node.box.include(leaf.box);
    node.least_index = std::min(node.least_index, leaf.least_index);
    centres.include(centre_of(leaf));
  }
  nodes.push_back(node);
  if (leaves.size() > 1) {
    const int axis = longest_axis(centres);
    std::ranges::sort(leaves, {},
                      [&](const TopNode<T>& leaf) { return std::pair(centre_of(leaf).along(axis), leaf.rank); });
    add_top_nodes(nodes, leaves.first(leaves.size() / 2));
    add_top_nodes(nodes, leaves.subspan(leaves.size() / 2));
    nodes[own].rank = -1;
  }
  nodes[own].next = static_cast<int>(nodes.size());
}

}  // namespace

template <class T>
void cut_up(std::span<Cut<T>> cuts, std::span<Sample<T>> samples, int first, int last, int levels) {
  if (last - first == 1 || levels == 0 || samples.empty()) return;
  const int axis = longest_axis(box_of(samples));
  const int middle = (first + last) / 2;
  Index below = std::ssize(samples) * (middle - first) / (last - first);
  if (std::ranges::all_of(samples, [](const Sample<T>& sample) { return sample.weight == 1; })) {
    std::ranges::nth_element(samples, samples.begin() + below, {}, along<T>(axis));
  } else {
    std::ranges::sort(samples, {}, along<T>(axis));
    double wanted = 0;
    for (const Sample<T>& sample : samples) wanted += sample.weight;
    wanted *= static_cast<double>(middle - first) / (last - first);
    for (below = 0; below + 1 < std::ssize(samples) && (wanted -= samples[below].weight) >= 0;) ++below;
  }
  cuts[middle] = {samples[below].at.along(axis), samples[below].index, axis};
  cut_up(cuts, samples.first(below), first, middle, levels - 1);
  cut_up(cuts, samples.subspan(below), middle, last, levels - 1);
}

template <class T>
void weigh_by_neighbours(std::span<Sample<T>> samples, double radius, double rows_per_sample) {
  // Half the samples are of the reference, and a ball is half of its cube. A row's own work is that of five pairs.
  constexpr double weight_per_row_in_the_cube = 0.5 * 0.5 / 5;
  constexpr std::size_t fewest = 32;
  const Box<T> box = box_of(samples);
  if (samples.size() >= 2 * fewest && box.half_sides().largest() > radius) {
    const std::size_t half = samples.size() / 2;
    std::ranges::nth_element(samples, samples.begin() + half, {}, along<T>(longest_axis(box)));
    weigh_by_neighbours(samples.first(half), radius, rows_per_sample);
    return weigh_by_neighbours(samples.subspan(half), radius, rows_per_sample);
  }
  double rows = static_cast<double>(samples.size()) * rows_per_sample;
  for (int axis = 0; axis < 3; ++axis) {
    if (const double half_side = box.half_sides().along(axis); half_side > radius) rows *= radius / half_side;
  }
  for (Sample<T>& sample : samples) sample.weight = static_cast<float>(1 + rows * weight_per_row_in_the_cube);
}

template <class T>
std::vector<Box<T>> cells_of(const std::vector<Cut<T>>& cuts, const Box<T>& bounds) {
  std::vector<Box<T>> cells(cuts.size());
  find_cells(cuts, cells, 0, static_cast<int>(cuts.size()), bounds);
  return cells;
}

template <class T>
Box<T> grown(Box<T> cell, const Halo& wanted) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto distance = static_cast<T>(axis < 2 ? wanted.in_plan.value_or(*wanted.distance) : *wanted.distance);
    // The squares of the smallest gaps round to zero.
    const T halo = distance * (1 + 16 * epsilon<T>)+4 * std::sqrt(std::numeric_limits<T>::min());
    side_of(cell.low, axis) = std::nextafter(cell.low.along(axis) - halo, -infinity<T>);
    side_of(cell.high, axis) = std::nextafter(cell.high.along(axis) + halo, infinity<T>);
  }
  return cell;
}

template <class T>
std::vector<TopNode<T>> build_top_tree(std::vector<TopNode<T>> leaves) {
  std::erase_if(leaves, [](const TopNode<T>& leaf) { return !(leaf.box.low.x <= leaf.box.high.x); });
  std::vector<TopNode<T>> nodes;
  if (!leaves.empty()) add_top_nodes<T>(nodes, leaves);
  return nodes;
}

template <class T>
RegionMap<T> map_regions(std::vector<Sample<T>> samples, int count, const Halo& halo, int threads,
                         const Box<T>& bounds) {
  count = static_cast<int>(std::clamp<Index>(std::ssize(samples), 1, count));
  RegionMap<T> map{std::vector<Cut<T>>(count)};
  cut_up<T>(map.cuts, samples, 0, count, count);
  map.covers = cells_of(map.cuts, bounds);
  if (count > 1 && halo.share > 0) {
    const auto covered = static_cast<Index>((1 + halo.share) * static_cast<double>(samples.size()) / count);
    parallel_for(threads, count, 1, [&](Range region, int) { widen(map.covers[region.begin], samples, covered); });
  }
  for (Box<T>& cover : map.covers) {
    if (halo.distance) cover = grown(cover, halo);
  }
  map.outer = note_reaches(map, 0, count);
  return map;
}

template void cut_up(std::span<Cut<float>>, std::span<Sample<float>>, int, int, int);
template void weigh_by_neighbours(std::span<Sample<float>>, double, double);
template void weigh_by_neighbours(std::span<Sample<double>>, double, double);
template std::vector<Box<float>> cells_of(const std::vector<Cut<float>>&, const Box<float>&);
template Box<float> grown(Box<float>, const Halo&);
template std::vector<TopNode<float>> build_top_tree(std::vector<TopNode<float>>);
template RegionMap<float> map_regions(std::vector<Sample<float>>, int, const Halo&, int, const Box<float>&);
template void cut_up(std::span<Cut<double>>, std::span<Sample<double>>, int, int, int);
template std::vector<Box<double>> cells_of(const std::vector<Cut<double>>&, const Box<double>&);
template Box<double> grown(Box<double>, const Halo&);
template std::vector<TopNode<double>> build_top_tree(std::vector<TopNode<double>>);
template RegionMap<double> map_regions(std::vector<Sample<double>>, int, const Halo&, int, const Box<double>&);

}  // namespace rankfold::tree
