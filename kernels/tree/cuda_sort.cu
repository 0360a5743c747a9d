// One grid of 2^31 cells is enough for most clouds, but a far outlier or a dense spot leaves a crowd of points in one
// cell. So sorting goes in rounds: each round lays a grid over the bounding box of every crowd that the last one left.
// The clouds of a batch are the first round's crowds.

#include <cub/device/device_radix_sort.cuh>

#include <utility>

#include "kernels/tree/cuda_sort.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::tree {
namespace {

// A key is a crowd's number and then a cell's.
using Key = std::uint32_t;
constexpr int key_bits = 31;
constexpr Key not_finite = UINT32_MAX;
constexpr int points_per_bounding_thread = 16;

template <class T>
struct Crowd {
  Box<T> box;
  Place begin, size;  ///< among the round's loose points
  Place home;         ///< where it begins among the sorted ones
};

/// What a round leaves for the next.
struct Leftovers {
  unsigned long long crowds_and_points;  ///< high and low half, so that one atomic keeps both in the same order
  Place not_finite;
};

template <class T>
struct Round {
  Crowd<T>* crowds;
  Place crowd_count;
  Point<T>* loose;
  Place point_count;
  int cell_bits;
  int first_level;

  __device__ Place crowd_of(Place point) const {
    Place low = 0;
    for (Place high = crowd_count; high - low > 1;) {
      const Place middle = (low + high) / 2;
      (crowds[middle].begin <= point ? low : high) = middle;
    }
    return low;
  }
};

template <class T>
__global__ void load_rows(Rows<T> rows, Round<T> round) {
  const Place row = thread_number();
  const Place size = round.point_count / round.crowd_count;
  if (row < round.crowd_count) round.crowds[row] = {Box<T>::empty(), row * size, size, row * size};
  if (row < round.point_count) round.loose[row] = {rows.centre(row), row};
}

template <class T>
__global__ void collect_crowds(const Point<T>* sorted, Round<T> round) {
  const Place point = thread_number();
  if (point >= round.point_count) return;
  const Crowd<T>& crowd = round.crowds[round.crowd_of(point)];
  round.loose[point] = sorted[crowd.home + point - crowd.begin];
}

/// Floats order as signed integers do where they are positive, and as unsigned ones in reverse where negative.
template <bool lower, class T>
__device__ void atomic_extend(T* limit, T value) {
  using Signed = std::conditional_t<sizeof(T) == sizeof(int), int, long long>;
  using Unsigned = std::make_unsigned_t<Signed>;
  if (lower ? value >= __ldcg(limit) : value <= __ldcg(limit)) return;
  const auto bits = bits_as<Signed>(value);
  if (bits >= 0) {
    auto* word = reinterpret_cast<Signed*>(limit);
    lower ? atomicMin(word, bits) : atomicMax(word, bits);
  } else {
    auto* word = reinterpret_cast<Unsigned*>(limit);
    lower ? atomicMax(word, static_cast<Unsigned>(bits)) : atomicMin(word, static_cast<Unsigned>(bits));
  }
}

template <class T>
__device__ void atomic_include(Box<T>& box, const Box<T>& other) {
  atomic_extend<true>(&box.low.x, other.low.x);
  atomic_extend<true>(&box.low.y, other.low.y);
  atomic_extend<true>(&box.low.z, other.low.z);
  atomic_extend<false>(&box.high.x, other.high.x);
  atomic_extend<false>(&box.high.y, other.high.y);
  atomic_extend<false>(&box.high.z, other.high.z);
}

template <class T>
__global__ void bound_crowds(Round<T> round) {
  constexpr Place block_points = block_threads * points_per_bounding_thread;
  const Place begin = blockIdx.x * block_points;
  const Place end = min(begin + block_points, round.point_count);
  const Place first_crowd = round.crowd_of(begin);
  const bool one_crowd = first_crowd == round.crowd_of(end - 1);
  Box<T> box = Box<T>::empty();
#pragma unroll 4
  for (Place place = begin + threadIdx.x; place < end; place += block_threads) {
    const Point<T> point = round.loose[place];
    if (!point.at.finite()) continue;
    if (one_crowd) box.include(point.at);
    if (!one_crowd) atomic_include(round.crowds[round.crowd_of(place)].box, {point.at, point.at});
  }
  box = warp_include(box);
  if (one_crowd && lane_number() == 0) atomic_include(round.crowds[first_crowd].box, box);
}

/// One axis of a cell as it is halved.
template <class T>
struct Axis {
  T side;
  Key digits;  ///< the point's position along the side, as a binary fraction

  __device__ Axis(T at, T low, T half_side) : side(half_side) {
    digits = __float2uint_rz(static_cast<float>((at / 2 - low / 2) / half_side) * 0x1p32F);
  }

  __device__ void halve(Key& cell) {
    cell = __funnelshift_l(digits, cell, 1);
    digits <<= 1;
    side /= 2;
  }
};

/// Each bit halves the longest side, so cells stay near cubes, and a plane or a line wastes no bits.
template <class T>
__device__ Key cell_of(const Vector<T>& at, const Box<T>& box, int bits) {
  const Vector<T> sides = box.half_sides();
  Axis<T> x(at.x, box.low.x, sides.x), y(at.y, box.low.y, sides.y), z(at.z, box.low.z, sides.z);
  Key cell = 0;
  for (int bit = 0; bit < bits; ++bit) {
    if (x.side >= y.side && x.side >= z.side) {
      x.halve(cell);
    } else if (y.side >= z.side) {
      y.halve(cell);
    } else {
      z.halve(cell);
    }
  }
  return cell;
}

template <class T>
__global__ void make_keys(Round<T> round, Key* keys, Place* order) {
  const Place place = thread_number();
  if (place >= round.point_count) return;
  const Point<T> point = round.loose[place];
  const Place number = round.crowd_of(place);
  const Crowd<T> crowd = round.crowds[number];
  // Equal points are parted by their order, which the sort keeps, so that the lowest row comes first.
  const Key cell = crowd.box.half_sides().largest() > 0
                       ? cell_of(point.at, crowd.box, round.cell_bits)
                       : (place - crowd.begin) >> max(0, 32 - __clz(crowd.size) - round.cell_bits);
  keys[place] = point.at.finite() ? number << round.cell_bits | cell : not_finite;
  order[place] = place;
}

/// The length of the run of equal keys that starts at `begin`.
__device__ Place run_length(const Key* keys, Place begin, Place end) {
  Place last = begin;
  while (end - last > 1) {
    const Place middle = (last + end) / 2;
    (keys[middle] == keys[begin] ? last : end) = middle;
  }
  return end - begin;
}

template <class T>
__global__ void place_points(Round<T> round, const Key* keys, const Place* order, SortedPoints<T> sorted,
                             Crowd<T>* next_crowds, Leftovers* leftovers) {
  const Place place = thread_number();
  if (place >= round.point_count) return;
  const Key key = keys[place];
  const Key change = place == 0 ? ~0U : key ^ keys[place - 1];
  if (key == not_finite) {
    if (change != 0) leftovers->not_finite = round.point_count - place;
    return;
  }
  const Crowd<T>& crowd = round.crowds[key >> round.cell_bits];
  const Place home = crowd.home + place - crowd.begin;
  sorted.points[home] = round.loose[order[place]];
  if (sorted.levels && place != (round.first_level == 0 ? 0 : crowd.begin)) {
    sorted.levels[home] = change == 0 ? never_parted : min(round.first_level + __clz(change), never_parted - 1);
  }
  if (change != 0 && place + sorted.crowd_limit < round.point_count && keys[place + sorted.crowd_limit] == key) {
    const Place size = run_length(keys, place, round.point_count);
    const unsigned long long before = atomicAdd(&leftovers->crowds_and_points, (1ULL << 32) + size);
    next_crowds[before >> 32] = {Box<T>::empty(), static_cast<Place>(before), size, home};
  }
}

template <class T>
struct SortArrays {
  Point<T>* loose;
  PairSorter pairs;
  Crowd<T>* crowds;
  Crowd<T>* next_crowds;
  Leftovers* leftovers;

  SortArrays(Scratch& work, Index rows, Place crowd_limit)
      : loose(work.take<Point<T>>(rows)),
        pairs(work, rows),
        crowds(work.take<Crowd<T>>(rows / crowd_limit + 1)),
        next_crowds(work.take<Crowd<T>>(rows / crowd_limit + 1)),
        leftovers(work.take<Leftovers>(1)) {}
};

template <class T>
Leftovers sort_round(const Gpu& gpu, const Round<T>& round, SortArrays<T>& arrays, const SortedPoints<T>& sorted) {
  const Place count = round.point_count;
  launch_threads(gpu, "bounding points", bound_crowds<T>, ceil_div(count, points_per_bounding_thread), round);
  launch_threads(gpu, "finding points' cells", make_keys<T>, count, round, arrays.pairs.keys, arrays.pairs.values);
  arrays.pairs.sort(gpu, count, key_bits + 1);
  gpu.set_bytes(arrays.leftovers, 0, sizeof(Leftovers));
  launch_threads(gpu, "placing points", place_points<T>, count, round, arrays.pairs.keys, arrays.pairs.values, sorted,
                 arrays.next_crowds, arrays.leftovers);
  std::swap(arrays.crowds, arrays.next_crowds);
  return fetch(gpu, arrays.leftovers);
}

}  // namespace

PairSorter::PairSorter(Scratch& work, Index capacity)
    : keys(work.take<Place>(capacity)),
      values(work.take<Place>(capacity)),
      spare_keys_(work.take<Place>(capacity)),
      spare_values_(work.take<Place>(capacity)) {
  run(nullptr, static_cast<Place>(capacity), key_bits + 1);
  memory_ = work.take<std::byte>(bytes_);
}

void PairSorter::run(CUstream_st* stream, Place count, int bits) {
  cub::DoubleBuffer<Place> key_buffers(keys, spare_keys_), value_buffers(values, spare_values_);
  check_cuda(cub::DeviceRadixSort::SortPairs(memory_, bytes_, key_buffers, value_buffers, count, 0, bits, stream),
             "sorting points");
  if (key_buffers.Current() != keys) std::swap(keys, spare_keys_);
  if (value_buffers.Current() != values) std::swap(values, spare_values_);
}

template <class T>
Index sort_work_bytes(Index rows, Place crowd_limit) {
  Scratch work;
  const SortArrays<T> arrays(work, rows, crowd_limit);
  return work.used();
}

template <class T>
Index sort_points(const Gpu& gpu, const Rows<T>& rows, const SortedPoints<T>& sorted, Scratch work) {
  if (rows.count == 0) return 0;
  SortArrays<T> arrays(work, rows.count, sorted.crowd_limit);
  Round<T> round{arrays.crowds,
                 static_cast<Place>(rows.clouds()),
                 arrays.loose,
                 static_cast<Place>(rows.count),
                 key_bits - levels_between(rows.clouds()),
                 0};
  launch_threads(gpu, "loading points", load_rows<T>, rows.count, rows, round);
  Leftovers leftovers = sort_round(gpu, round, arrays, sorted);
  const Index finite = rows.count - leftovers.not_finite;

  // A round parts each crowd's two extreme points, so this ends.
  while (leftovers.crowds_and_points != 0) {
    round.crowds = arrays.crowds;
    round.crowd_count = leftovers.crowds_and_points >> 32;
    round.point_count = static_cast<Place>(leftovers.crowds_and_points);
    round.cell_bits = key_bits - levels_between(round.crowd_count);
    round.first_level += key_bits + 1;
    launch_threads(gpu, "collecting crowded points", collect_crowds<T>, round.point_count, sorted.points, round);
    leftovers = sort_round(gpu, round, arrays, sorted);
  }
  return finite;
}

template Index sort_work_bytes<float>(Index, Place);
template Index sort_work_bytes<double>(Index, Place);
template Index sort_points(const Gpu&, const Rows<float>&, const SortedPoints<float>&, Scratch);
template Index sort_points(const Gpu&, const Rows<double>&, const SortedPoints<double>&, Scratch);

}  // namespace rankfold::tree
