// Builds the GPU's tree from the bottom, over points sorted along a Z-order curve. Each node is one cell of the curve,
// so boxes do not overlap. Node i parts leaf i from leaf i + 1.

#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>

#include "kernels/tree/build.hpp"
#include "kernels/tree/cuda_sort.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::tree {
namespace {

constexpr Place points_in_a_leaf = 16;
constexpr Place triangles_in_a_leaf = 4;
// Leaves are two thirds full in most clouds. There is room for this many times the fewest possible.
constexpr Index leaf_allowance = 3;
constexpr Place query_crowd_limit = 128;
// A thread fits the cylinder of a child this small, and a warp that of a larger one.
constexpr Place thread_cylinder_points = 64;
// A larger child would keep one warp busy for too long, and is seldom thin.
constexpr Index least_cylinder_limit = 1 << 14;
constexpr Index cylinder_limit_divisor = 256;

/// Whether a leaf starts at a place: it does if the cell that is cut there has too many points for one leaf.
struct StartsLeaf {
  const Level* levels;
  Place count;
  Place most_points;
  /// No leaf spans two clouds.
  int cloud_levels = 0;

  __device__ bool operator()(Place place) const {
    if (place == 0) return true;
    const Level level = levels[place];
    if (level == never_parted) return false;
    if (level <= cloud_levels) return true;
    Place begin = place - 1;
    Place end = place + 1;
    while (end - begin <= most_points && begin > 0 && levels[begin] >= level) --begin;
    while (end - begin <= most_points && end < count && levels[end] >= level) ++end;
    return end - begin > most_points;
  }
};

struct Leaves {
  const Level* levels;
  Place* starts;
  Place count;
  Place row_count;
  Place corners;

  /// Among the tree's points.
  __device__ Place start(Place leaf) const { return corners * (leaf < count ? starts[leaf] : row_count); }

  /// Whether the subtree of leaves [first, last] joins what follows it before what comes before it.
  __device__ bool is_left_child(Place first, Place last) const {
    return first == 0 || (last + 1 < count && levels[starts[last + 1]] > levels[starts[first]]);
  }
};

template <class T>
__global__ void lay_out_corners(Rows<T> rows, const Point<T>* centres, Place count, Point<T>* corners) {
  if (thread_number() < count) put_corners(rows, centres, thread_number(), corners);
}

/// Reads what another block wrote during this kernel.
template <class T>
__device__ Vector<T> read_fresh(const Vector<T>& v) {
  return {__ldcg(&v.x), __ldcg(&v.y), __ldcg(&v.z)};
}

/// A thread climbs from each leaf. The first to reach a node leaves its far leaf's number, and the second goes on.
template <class T>
__global__ void join_leaves(Leaves leaves, TreeArrays<T> tree, Place* arrivals, Link* root) {
  Place first = thread_number();
  if (first >= leaves.count) return;
  Place last = first;
  Span span{leaves.start(first), leaves.start(first + 1), UINT32_MAX};
  Box<T> box = Box<T>::empty();
  for (Place place = span.begin; place < span.end; ++place) {
    const Point<T> point = tree.points[place];
    box.include(point.at);
    span.least_row = min(span.least_row, point.row);
  }

  Link link = ~0;
  if (leaves.count == 1) tree.spans[0] = span;
  while (last - first + 1 < leaves.count) {
    const int side = leaves.is_left_child(first, last) ? 0 : 1;
    const Link parent = side == 0 ? last : first - 1;
    const int slot = 2 * parent + side;
    Node<T>& node = tree.nodes[parent];
    node.boxes[side] = box;
    node.children[side] = first == last ? ~slot : link;
    tree.spans[slot] = span;
    __threadfence();
    const Place far_leaf = atomicExch(&arrivals[parent], side == 0 ? first : last);
    if (far_leaf == nowhere) return;
    __threadfence();
    (side == 0 ? last : first) = far_leaf;
    box.include({read_fresh(node.boxes[1 - side].low), read_fresh(node.boxes[1 - side].high)});
    span = {leaves.start(first), leaves.start(last + 1), min(span.least_row, __ldcg(&tree.spans[slot ^ 1].least_row))};
    link = parent;
  }
  *root = link;
}

/// One thread for each slot.
template <class T>
__global__ void fit_cylinders(TreeArrays<T> tree, Place slots, Place most_points) {
  const Place slot = thread_number();
  const int lane = lane_number();
  const bool exists = slot < slots;
  const Span span = exists ? tree.spans[slot] : Span{};
  const Box<T> box = exists ? tree.nodes[slot / 2].boxes[slot % 2] : Box<T>{};
  const Place size = span.end - span.begin;
  Vector<T> axis{};
  const bool thin = size > 1 && size <= most_points && choose_axis(tree.points, span.begin, span.end, box, axis);

  Spread<T> spread;
  const bool alone = size <= thread_cylinder_points;
  if (thin && alone) spread = measure_spread(tree.points, span.begin, span.end, 1, box.centre(), axis);
  for (unsigned waiting = __ballot_sync(whole_warp, thin && !alone); waiting != 0; waiting &= waiting - 1) {
    const int owner = __ffs(waiting) - 1;
    const Spread<T> shared =
        warp_include(measure_spread(tree.points, from_lane(span.begin, owner) + lane, from_lane(span.end, owner),
                                    warp_size, from_lane(box.centre(), owner), from_lane(axis, owner)));
    if (lane == owner) spread = shared;
  }

  const bool sibling_thin = from_partner(thin, 1);
  if (!exists) return;
  tree.cylinders[slot / 2].sides[slot % 2] = thin ? spread.cylinder(axis) : Cylinder<T>::none();
  Node<T>& node = tree.nodes[slot / 2];
  if (slot % 2 == 0) node.far_squared = far_squared(box, node.boxes[1], thin || sibling_thin);
}

Place leaf_size(int corners) { return corners == 1 ? points_in_a_leaf : triangles_in_a_leaf; }
Index most_leaves(Index rows, int corners) { return leaf_allowance * rows / leaf_size(corners) + 1; }

/// What joining needs of the memory that sorting is done with.
struct JoinArrays {
  Place* starts;
  Place* arrivals;
  Place* leaf_count;
  Link* root;
  std::size_t cub_bytes = 0;
  std::byte* cub_memory = nullptr;

  JoinArrays(Scratch& work, Index rows, int corners)
      : starts(work.take<Place>(rows)),
        arrivals(work.take<Place>(most_leaves(rows, corners))),
        leaf_count(work.take<Place>(1)),
        root(work.take<Link>(1)) {
    select(nullptr, {nullptr, static_cast<Place>(rows), 0});
    cub_memory = work.take<std::byte>(cub_bytes);
  }

  void select(cudaStream_t stream, const StartsLeaf& starts_leaf) {
    check_cuda(cub::DeviceSelect::If(cub_memory, cub_bytes, thrust::counting_iterator<Place>(0), starts, leaf_count,
                                     starts_leaf.count, starts_leaf, stream),
               "finding leaves");
  }
};

template <class T>
Leaves find_leaves(const Gpu& gpu, const Level* levels, Place count, const Rows<T>& rows, JoinArrays& arrays) {
  const int corners = rows.corners;
  // Points that thin out geometrically make many tiny leaves. They get larger ones, so that memory stays bounded.
  for (Place most_points = leaf_size(corners);; most_points *= 2) {
    arrays.select(gpu.stream(), {levels, count, most_points, levels_between(rows.clouds())});
    const Place leaves = fetch(gpu, arrays.leaf_count);
    if (leaves <= most_leaves(rows.count, corners))
      return {levels, arrays.starts, leaves, count, static_cast<Place>(corners)};
  }
}

}  // namespace

template <class T>
Footprint tree_footprint(const Gpu&, Index rows, int corners) {
  Scratch kept, sorted, joining;
  const TreeArrays<T> tree(kept, rows * corners, most_leaves(rows, corners));
  sorted.take<Level>(rows);
  if (corners > 1) sorted.take<Point<T>>(rows);
  const JoinArrays arrays(joining, rows, corners);
  return {kept.used(), sorted.used() + std::max(sort_work_bytes<T>(rows, leaf_size(corners)), joining.used())};
}

template <class T>
Tree<T> build_tree(const Gpu& gpu, const Rows<T>& rows, Scratch kept, Scratch work) {
  const int corners = rows.corners;
  const TreeArrays<T> tree(kept, rows.count * corners, most_leaves(rows.count, corners));
  Level* levels = work.take<Level>(rows.count);
  Point<T>* centres = corners == 1 ? tree.points : work.take<Point<T>>(rows.count);
  const auto count = static_cast<Place>(sort_points(gpu, rows, {centres, levels, leaf_size(corners)}, work));
  if (count == 0) {
    gpu.set_bytes(tree.spans, 0, sizeof(Span));
    return tree.tree(~0, 0);
  }
  if (corners > 1)
    launch_threads(gpu, "laying out corners", lay_out_corners<T>, count, rows, centres, count, tree.points);

  JoinArrays arrays(work, rows.count, corners);
  const Leaves leaves = find_leaves(gpu, levels, count, rows, arrays);
  gpu.set_bytes(arrays.arrivals, 0xff, leaves.count * sizeof(Place));
  launch_threads(gpu, "joining leaves", join_leaves<T>, leaves.count, leaves, tree, arrays.arrivals, arrays.root);
  const Index points = Index{count} * corners;
  const Place slots = 2 * (leaves.count - 1);
  launch_threads(gpu, "fitting cylinders", fit_cylinders<T>, slots, tree, slots,
                 std::max(least_cylinder_limit, points / cylinder_limit_divisor));
  return tree.tree(fetch(gpu, arrays.root), points);
}

template <class T>
Footprint queries_footprint(const Gpu&, Index rows) {
  Scratch kept;
  kept.take<Point<T>>(rows);
  return {kept.used(), sort_work_bytes<T>(rows, query_crowd_limit)};
}

template <class T>
Queries<T> order_queries(const Gpu& gpu, const Rows<T>& rows, Scratch kept, Scratch work) {
  Point<T>* points = kept.take<Point<T>>(rows.count);
  return {points, sort_points(gpu, rows, {points, nullptr, query_crowd_limit}, work)};
}

template Footprint tree_footprint<float>(const Gpu&, Index, int);
template Footprint tree_footprint<double>(const Gpu&, Index, int);
template Tree<float> build_tree(const Gpu&, const Rows<float>&, Scratch, Scratch);
template Tree<double> build_tree(const Gpu&, const Rows<double>&, Scratch, Scratch);
template Footprint queries_footprint<float>(const Gpu&, Index);
template Footprint queries_footprint<double>(const Gpu&, Index);
template Queries<float> order_queries(const Gpu&, const Rows<float>&, Scratch, Scratch);
template Queries<double> order_queries(const Gpu&, const Rows<double>&, Scratch, Scratch);

}  // namespace rankfold::tree
