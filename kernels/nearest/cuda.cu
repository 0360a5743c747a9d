#include "kernels/nearest/cuda_lists.cuh"
#include "kernels/nearest/cuda_packets.hpp"
#include "kernels/topk/footprint.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::nearest {
namespace {

using tree::atomic_add, tree::block_threads, tree::launch_threads, tree::thread_number, tree::wide_thread_number;

constexpr int rows_per_reporting_thread = 16;
/// More for a block would leave too few on a multiprocessor.
constexpr Index most_shared_bytes = 64 * kibibyte;

template <class T>
__global__ void make_frames(Tree<T> tree, Frame<T>* frames) {
  const Place triangle = thread_number();
  if (triangle < tree.count / 3) frames[triangle] = frame_of(tree.points + 3 * triangle);
}

/// One thread for each query. Neighbours share a warp, so they take much the same path and read the same nodes.
template <class T, class Formula, bool is_periodic>
__global__ void __launch_bounds__(block_threads)
    search_for_best(Target<T> target, Queries<T> queries, Matching<T> matching) {
  const Place place = thread_number();
  if (place >= queries.count) return;
  const Point<T> query = queries.points[place];
  find_best<Formula, is_periodic>(target, query, matching, nowhere);
}

/// A block's heaps are interleaved, so that a warp's lanes never meet in a bank.
template <class T, bool is_periodic>
__global__ void __launch_bounds__(block_threads)
    search_for_short_lists(Target<T> target, Queries<T> queries, Matching<T> matching) {
  extern __shared__ Candidate<double> shared_room[];
  const Place place = thread_number();
  if (place >= queries.count) return;
  const Point<T> query = queries.points[place];
  find_list<BestFew, is_periodic>(target, query, matching, reinterpret_cast<Candidate<T>*>(shared_room) + threadIdx.x,
                                  block_threads);
}

template <class T, bool shared, bool is_periodic>
__global__ void __launch_bounds__(block_threads)
    search_for_long_lists(Target<T> target, Queries<T> queries, Matching<T> matching, Candidate<T>* rooms,
                          int capacity) {
  extern __shared__ Candidate<double> shared_room[];
  const Index place = Index{blockIdx.x} * warp_count() + warp_number();
  if (place >= queries.count) return;
  const Point<T> query = queries.points[place];
  Candidate<T>* room =
      shared ? reinterpret_cast<Candidate<T>*>(shared_room) + warp_number() * capacity : rooms + place * capacity;
  find_list<BestMany, is_periodic>(target, query, matching, room, capacity);
}

template <class T>
__global__ void mark_prospects(Queries<T> queries, Matching<T> matching, Prospect<T>* prospects, int count) {
  if (thread_number() >= queries.count) return;
  const Point<T> query = queries.points[thread_number()];
  const Match<T> bar = matching.bar_for(query);
  if (matching.is_settled(query.at, bar)) return;
  const long long key = ordered_key(bar.squared);
  for (int i = 0; i < count; ++i) {
    auto* greatest = reinterpret_cast<long long*>(&prospects[i].bar_key);
    if (prospects[i].might_beat(query.at, bar, matching.period) && key > __ldcg(greatest)) atomicMax(greatest, key);
  }
}

template <class T>
__global__ void clear_matches(Match<T>* matches, Index count) {
  if (wide_thread_number() < count) matches[wide_thread_number()] = Match<T>::none();
}

template <class T>
__global__ void merge_matches(Match<T>* into, const Match<T>* from, Index count, int top) {
  const Index row = thread_number();
  if (row < count) merge_lists(into + row * top, top, [&](int rank) { return from[row * top + rank]; });
}

template <class T>
__global__ void write_report(Report<T> job, Tally* total) {
  Tally tally;
  for (Index place = thread_number(); place < job.places(); place += gridDim.x * block_threads) {
    tally.include(job.write(place));
  }
  tally = warp_include(tally);
  if (lane_number() != 0) return;
  atomic_add(total->unmatched, tally.unmatched);
  atomic_add(total->invalid, tally.invalid);
  atomic_add(total->within, tally.within);
  // Distances are not negative, so they order as their bits do.
  atomicMax(reinterpret_cast<long long*>(&total->greatest), bits_as<long long>(tally.greatest));
}

template <class T>
__global__ void add_to_bins(const T* distances, Index count, double bins_per_unit, Index* counts) {
  __shared__ unsigned block_counts[bin_count];
  for (int bin = threadIdx.x; bin < bin_count; bin += block_threads) block_counts[bin] = 0;
  __syncthreads();
  for (Index i = thread_number(); i < count; i += gridDim.x * block_threads) {
    if (std::isfinite(distances[i])) atomicAdd(&block_counts[static_cast<int>(distances[i] * bins_per_unit)], 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < bin_count; bin += block_threads) atomic_add(counts[bin], block_counts[bin]);
}

template <class T>
__global__ void add_within(const T* distances, Index count, T limit, Index* total) {
  unsigned within = 0;
  for (Index i = thread_number(); i < count; i += gridDim.x * block_threads) {
    within += distances[i] <= limit && std::isfinite(distances[i]);
  }
  within = warp_sum(within);
  if (lane_number() == 0) atomic_add(*total, within);
}

template <class T, class Formula>
auto search_for_best_in(bool wraps) {
  return wraps ? search_for_best<T, Formula, true> : search_for_best<T, Formula, false>;
}

template <class T>
Index room_bytes(int top) {
  return capacity_for(top) * Index{sizeof(Candidate<T>)};
}

}  // namespace

template <class T>
void frame_triangles(const Gpu& gpu, const Tree<T>& tree, Frame<T>* frames) {
  launch_threads(gpu, "framing triangles", make_frames<T>, tree.count / 3, tree, frames);
}

template <class T>
Index search_work_bytes(const Gpu&, Index queries, int top) {
  if (top > 1 && top <= most_packet_places) return topk::bytes_for<HardQueries<T>>(queries);
  return room_bytes<T>(top) <= most_shared_bytes ? 0 : round_up(queries * room_bytes<T>(top), device_alignment);
}

template <class T>
void search(const Gpu& gpu, const Target<T>& target, const Queries<T>& all, const Matching<T>& matching, Scratch work) {
  constexpr const char* doing = "searching the tree";
  if (all.count == 0) return;
  const bool wraps = matching.period.wraps();
  if (matching.top == 1) {
    const auto kernel = target.frames            ? search_for_best<T, TriangleFormula<T>, false>
                        : matching.excludes_self ? search_for_best_in<T, OtherPointFormula<T>>(wraps)
                                                 : search_for_best_in<T, PointFormula<T>>(wraps);
    return launch_threads(gpu, doing, kernel, all.count, target, all, matching);
  }
  // The queries must be close enough to share most of their matches.
  const bool in_packets = matching.top <= most_packet_places && all.count * matching.top >= 3 * target.tree.count;
  const Queries<T> queries = in_packets ? search_in_packets(gpu, target, all, matching, work) : all;
  if (queries.count == 0) return;
  const Index heap_bytes = Index{matching.top} * block_threads * Index{sizeof(Candidate<T>)};
  // A thread is slow, which shows unless there are enough to fill the GPU.
  const bool are_few = queries.count < 256 * gpu.info().multiprocessors;
  if (heap_bytes <= most_shared_bytes && !are_few) {
    return launch(gpu, doing, wraps ? search_for_short_lists<T, true> : search_for_short_lists<T, false>,
                  {ceil_div(queries.count, block_threads), block_threads, heap_bytes}, target, queries, matching);
  }
  const bool shared = room_bytes<T>(matching.top) <= most_shared_bytes;
  const Index work_bytes = shared ? 0 : search_work_bytes<T>(gpu, queries.count, matching.top);
  const Index shared_bytes = shared ? room_bytes<T>(matching.top) : 0;
  const Index warps = std::min<Index>(block_threads / warp_size, most_shared_bytes / std::max<Index>(shared_bytes, 1));
  const auto kernel = wraps ? (shared ? search_for_long_lists<T, true, true> : search_for_long_lists<T, false, true>)
                            : (shared ? search_for_long_lists<T, true, false> : search_for_long_lists<T, false, false>);
  launch(gpu, doing, kernel, {ceil_div(queries.count, warps), warps * warp_size, warps * shared_bytes}, target, queries,
         matching, shared ? nullptr : reinterpret_cast<Candidate<T>*>(work.take<std::byte>(work_bytes)),
         capacity_for(matching.top));
}

template <class T>
void mark_wanted(const Gpu& gpu, const Queries<T>& queries, const Matching<T>& matching, Prospect<T>* prospects,
                 int count) {
  launch_threads(gpu, "choosing regions", mark_prospects<T>, queries.count, queries, matching, prospects, count);
}

template <class T>
void clear(const Gpu& gpu, Match<T>* matches, Index count) {
  launch_threads(gpu, "clearing matches", clear_matches<T>, count, matches, count);
}

template <class T>
void merge(const Gpu& gpu, Match<T>* into, const Match<T>* from, Index count, int top) {
  launch_threads(gpu, "merging matches", merge_matches<T>, count, into, from, count, top);
}

template <class T>
Tally report(const Gpu& gpu, const Report<T>& job, Scratch work) {
  auto* total = work.take<Tally>(1);
  gpu.set_bytes(total, 0, sizeof(Tally));
  launch_threads(gpu, "reporting matches", write_report<T>, ceil_div(job.places(), rows_per_reporting_thread), job,
                 total);
  return tree::fetch(gpu, total);
}

template <class T>
void count_bins(const Gpu& gpu, const T* distances, Index count, double bins_per_unit, Index* counts) {
  launch_threads(gpu, "counting distances", add_to_bins<T>, ceil_div(count, rows_per_reporting_thread), distances,
                 count, bins_per_unit, counts);
}

template <class T>
void count_within(const Gpu& gpu, const T* distances, Index count, T limit, Index* total) {
  launch_threads(gpu, "counting distances", add_within<T>, ceil_div(count, rows_per_reporting_thread), distances, count,
                 limit, total);
}

RANKFOLD_NEAREST_KERNELS(Gpu, float);
RANKFOLD_NEAREST_KERNELS(Gpu, double);

}  // namespace rankfold::nearest
