// Keeps lists that are too long to move for every few matches. The whole GPU sorts the offers that may enter, and then
// a block for each probe merges them in, moving each of the list's entries once. Ranks' lists are merged the same way.

#include <utility>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/topk/cuda_offers.cuh"
#include "kernels/topk/cuda_sorted.cuh"

namespace rankfold::topk {
namespace {

using namespace sorted;

constexpr const char* doing = "merging the best scores";
/// Matches that a block holds in shared memory.
constexpr int buffer_capacity = block_threads * per_thread;

// A block's share of a table with a row for each probe: one buffer's worth of places.
struct Share {
  Index probe;
  Index first;

  __device__ explicit Share(Lists table) {
    const Index shares_per_probe = ceil_div(table.top, buffer_capacity);
    probe = blockIdx.x / shares_per_probe;
    first = blockIdx.x % shares_per_probe * buffer_capacity;
  }

  static Grid grid(Lists table) { return {table.probes * ceil_div(table.top, buffer_capacity), block_threads}; }

  // How many of its places are among the row's first `filled`.
  __device__ int size(Index filled) const {
    return static_cast<int>(max(Index{0}, min(filled - first, Index{buffer_capacity})));
  }
};

// Takes as many offers as the room is wide, from `start` on, and keeps in any order those that may enter.
__global__ void __launch_bounds__(block_threads)
    admit_offers(const __grid_constant__ Selection selection, const __grid_constant__ Offers offers, Index start,
                 Lists lists, SortingRoom room) {
  const Share share(room.matches);
  const OfferLine line(selection, offers, share.probe);
  Offer own[per_thread];
  const unsigned admitted = line.read<block_threads>(static_cast<int>(start + share.first + threadIdx.x),
                                                     line.bar_for(lists.of(share.probe).last()), own);
  auto* count = reinterpret_cast<unsigned long long*>(room.counts + share.probe);
#pragma unroll
  for (int i = 0; i < per_thread; ++i) {
    if (admitted >> i & 1 && i * block_threads + threadIdx.x < share.size(room.matches.top))
      room.matches.of(share.probe).set(atomicAdd(count, 1ULL), line.match_of(own[i]));
  }
}

__global__ void __launch_bounds__(block_threads) sort_shares(SortingRoom room) {
  __shared__ Match buffer[buffer_capacity + 1];
  const Share share(room.matches);
  const Lists matches = room.matches.of(share.probe);
  const int size = share.size(room.counts[share.probe]);
  if (size == 0) return;
  for (int i = threadIdx.x; i < size; i += block_threads) buffer[i] = matches[share.first + i];
  __syncthreads();
  sort_matches(buffer, size);
  for (int i = threadIdx.x; i < size; i += block_threads) matches.set(share.first + i, buffer[i]);
}

// Joins sorted runs in pairs, into the spare table. No two matches are equal, since their rows differ.
__global__ void __launch_bounds__(block_threads) join_runs(SortingRoom room, Index run) {
  const Share share(room.matches);
  const Lists matches = room.matches.of(share.probe);
  const Index count = room.counts[share.probe];
  const Index own_start = share.first / run * run;
  const Index other_start = (share.first / run ^ 1) * run;
  const Lists other{matches.scores + other_start, matches.indices + other_start, 1, min(count - other_start, run)};
  const Index first_target = min(own_start, other_start) + share.first - own_start;
  for (int i = threadIdx.x; i < share.size(count); i += block_threads) {
    const Match match = matches[share.first + i];
    room.spare.of(share.probe).set(first_target + i + count_before(other, other.top, match), match);
  }
}

__device__ Index filled_places(Lists list) { return count_before(list, list.top, empty_place()); }

// `counts` says how many of each probe's sorted matches there are. Without it they end at the first empty place.
__global__ void __launch_bounds__(block_threads) merge_lists(Lists into, Lists from, const Index* counts) {
  __shared__ Match buffer[buffer_capacity];
  const Lists list = into.of(blockIdx.x);
  const Lists fresh = from.of(blockIdx.x);
  Index unmoved = filled_places(list);
  for (Index end = counts ? counts[blockIdx.x] : filled_places(fresh); end > 0; end -= buffer_capacity) {
    const Index first = max(end - buffer_capacity, Index{0});
    const auto size = static_cast<int>(end - first);
    for (int i = threadIdx.x; i < size; i += block_threads) buffer[i] = fresh[first + i];
    __syncthreads();
    unmoved = merge_matches(list, unmoved, buffer, size, first);
    __syncthreads();
  }
}

}  // namespace

void keep_best_in_long_lists(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists,
                             SortingRoom room) {
  const Grid shares = Share::grid(room.matches);
  const Index width = room.matches.top;
  for (Index start = 0; start < offers.count; start += width) {
    gpu.set_bytes(room.counts, 0, lists.probes * Index{sizeof(Index)});
    launch(gpu, doing, admit_offers, shares, selection, offers, start, lists, room);
    launch(gpu, doing, sort_shares, shares, room);
    for (Index run = buffer_capacity; run < width; run *= 2) {
      launch(gpu, doing, join_runs, shares, room, run);
      std::swap(room.matches, room.spare);
    }
    launch(gpu, doing, merge_lists, {lists.probes, block_threads}, lists, room.matches, room.counts);
  }
}

void merge(const Gpu& gpu, Lists into, Lists from) {
  launch(gpu, doing, merge_lists, {into.probes, block_threads}, into, from, nullptr);
}

}  // namespace rankfold::topk
