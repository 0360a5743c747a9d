#include <numeric>

#include "kernels/tree/cuda_routing.cuh"

namespace rankfold::tree {
namespace {

constexpr Place places_per_warp = 16 * warp_size;

template <class T>
__global__ void sample_rows(Sampling<T> sampling) {
  if (thread_number() < sampling.count()) sampling.take(sampling.first() + thread_number());
}

struct FindEnds {
  const Place* keys;
  Place count;
  Index* ends;

  __device__ void operator()(Index rank) const {
    Place first = 0;
    for (Place last = count; first < last;) {
      const Place middle = first + (last - first) / 2;
      keys[middle] <= rank ? first = middle + 1 : last = middle;
    }
    ends[rank] = first;
  }
};

/// The whole warp calls it, each lane with what it has seen.
template <class T>
__device__ void include(Extent& extent, Box<T> box, Index first_index, Place least_row) {
  box = warp_include(box);
  least_row = warp_min(least_row);
  if (lane_number() != 0 || least_row == nowhere) return;
  const Extent seen = Extent::of(box, first_index + least_row);
  for (int key = 0; key < Extent::size; ++key) {
    if (seen.keys[key] >= extent.keys[key]) continue;
    atomicMin(reinterpret_cast<long long*>(&extent.keys[key]), static_cast<long long>(seen.keys[key]));
  }
}

template <class T>
__global__ void extend_over(Rows<T> rows, Index first_index, Extent* extent) {
  Box<T> box = Box<T>::empty();
  Place least_row = nowhere;
  for (Place row = thread_number(); row < rows.count; row += gridDim.x * block_threads) {
    if (!rows.centre(row).finite()) continue;
    box.include(rows.box(row));
    least_row = min(least_row, row);
  }
  include(*extent, box, first_index, least_row);
}

/// A warp moves a stretch of the sorted rows, one region at a time.
template <class T>
__global__ void move_rows(Run<T> run, const Place* holders, const Place* rows, Place count) {
  const Place begin = thread_number() / warp_size * places_per_warp;
  const Place end = min(begin + places_per_warp, count);
  for (Place place = begin + lane_number();;) {
    const Place region = warp_min(place < end ? holders[place] : nowhere);
    if (region == nowhere) return;
    Box<T> box = Box<T>::empty();
    Place least_row = nowhere, moved = 0;
    for (; place < end && holders[place] == region; place += warp_size, ++moved) {
      run.put(place, rows[place]);
      box.include(run.rows.box(rows[place]));
      least_row = min(least_row, rows[place]);
    }
    include(run.extents[region], box, run.first_index, least_row);
    moved = warp_sum(moved);
    if (lane_number() == 0) atomic_add(run.counts[region], moved);
  }
}

__global__ void move_words(Unsorting job) {
  const Index word = wide_thread_number(), row = word / job.width;
  if (row >= job.count) return;
  const Index home = word + (job.indices[row] - job.first_index - row) * job.width;
  reinterpret_cast<Index*>(job.in_order)[home] = reinterpret_cast<const Index*>(job.sorted)[word];
}

}  // namespace

std::vector<Index> count_by_rank(const Gpu& gpu, const Place* keys, Place count, int ranks) {
  Buffer<Index> ends(gpu, ranks);
  for_each(gpu, ranks, FindEnds{keys, count, ends.data()});
  std::vector<Index> counts = ends.download();
  std::adjacent_difference(counts.begin(), counts.end(), counts.begin());
  return counts;
}

void unsort(const Gpu& gpu, const Unsorting& job) {
  launch_threads(gpu, "putting answers in order", move_words, job.count * job.width, job);
}

template <class T>
void take_samples(const Gpu& gpu, const Sampling<T>& sampling) {
  launch_threads(gpu, "sampling points", sample_rows<T>, sampling.count(), sampling);
}

template <class T>
void extend(const Gpu& gpu, const Rows<T>& rows, Index first_index, Extent* extent) {
  launch_threads(gpu, "bounding points", extend_over<T>, ceil_div(rows.count, places_per_warp) * warp_size, rows,
                 first_index, extent);
}

template <class T>
void count_places(const Gpu& gpu, const Regions<T>& regions, const Rows<T>& rows, Index first_index, Index* total) {
  launch_threads(gpu, "counting regions' points", add_routes<ToHolders<T>>, rows.count,
                 ToHolders<T>{regions, rows, first_index}, total);
}

Index sort_run_bytes(const Gpu&, Index places) {
  Scratch work;
  const PairSorter pairs(work, places);
  work.take<Place>(1);
  return work.used();
}

template <class T>
void sort_run(const Gpu& gpu, const Regions<T>& regions, const Run<T>& run, Index places, Scratch work) {
  PairSorter pairs(work, places);
  gpu.set_bytes(run.counts, 0, regions.count * Index{sizeof(Index)});
  const Place count = sort_routes(gpu, ToHolders<T>{regions, run.rows, run.first_index}, regions.count, pairs, places,
                                  work.take<Place>(1));
  if (count == 0) return;
  launch_threads(gpu, "moving points to their regions", move_rows<T>, ceil_div(count, places_per_warp) * warp_size, run,
                 pairs.keys, pairs.values, count);
}

template void take_samples(const Gpu&, const Sampling<float>&);
template void take_samples(const Gpu&, const Sampling<double>&);
template void extend(const Gpu&, const Rows<float>&, Index, Extent*);
template void extend(const Gpu&, const Rows<double>&, Index, Extent*);
template void count_places(const Gpu&, const Regions<float>&, const Rows<float>&, Index, Index*);
template void count_places(const Gpu&, const Regions<double>&, const Rows<double>&, Index, Index*);
template void sort_run(const Gpu&, const Regions<float>&, const Run<float>&, Index, Scratch);
template void sort_run(const Gpu&, const Regions<double>&, const Run<double>&, Index, Scratch);

template Routes route(const Gpu&, const ToRanges&, int);
template Routes route(const Gpu&, const ToOwners<float>&, int);
template Routes route(const Gpu&, const ToOwners<double>&, int);
template Routes route(const Gpu&, const WantedToOwners<float>&, int);
template Routes route(const Gpu&, const WantedToOwners<double>&, int);

}  // namespace rankfold::tree

namespace rankfold {

template void for_each(const Gpu&, Index, const tree::PackRows<float>&);
template void for_each(const Gpu&, Index, const tree::PackRows<double>&);
template void for_each(const Gpu&, Index, const tree::MoveWords&);
template void for_each(const Gpu&, Index, const tree::PlaceLists&);

}  // namespace rankfold
