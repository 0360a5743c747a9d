// All the points within a distance, with a thread for each query.

#include "kernels/nearest/nearest.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::nearest {
namespace {

/// A thread's own memory would crowd the tree out of the cache, so its first few pairs lie in shared memory.
class PairsInWarp {
 public:
  static constexpr int shared_slots = 16, most_written = shared_slots * warp_size;
  /// One more keeps a list's slots in different banks.
  using Room = HeldPair[shared_slots][warp_size + 1];

  __device__ PairsInWarp(Room& room, HeldPair* own) : room_(room), own_(own) {}

  __device__ HeldPair get(int slot) const { return slot < shared_slots ? room_[slot][lane_number()] : own_[slot]; }
  __device__ void set(int slot, HeldPair pair) const {
    slot < shared_slots ? room_[slot][lane_number()] = pair : own_[slot] = pair;
  }

  /// By the whole warp, so that neighbours write neighbouring places.
  template <class List, class Spilled, class Write>
  __device__ void write(const List& own, const Spilled& spilled, const Write& write_one) const {
    const bool is_long = own.count > shared_slots;
#pragma unroll 2
    for (int slot = 0; is_long && slot < shared_slots; ++slot) own_[slot] = get(slot);
    sort_by_insertion(*this, is_long ? 0 : own.count);
    __syncwarp();
    const int slot = lane_number() % shared_slots;
#pragma unroll 2
    for (int owner = lane_number() / shared_slots; owner < warp_size; owner += warp_size / shared_slots) {
      const List list = from_lane(own, owner);
      if (slot < list.count && list.count <= shared_slots) write_one(list, slot, room_[slot][owner]);
    }
    for (unsigned owners = __ballot_sync(whole_warp, is_long); owners != 0; owners &= owners - 1)
      write_long(from_lane(own, __ffs(owners) - 1), __ffs(owners) - 1, spilled, write_one);
  }

 private:
  /// The list takes the whole room, and a pair's rank is the number of those before it.
  template <class List, class Spilled, class Write>
  __device__ void write_long(const List& list, int owner, const Spilled& spilled, const Write& write_one) const {
    HeldPair* pairs = &room_[0][0];
    __syncwarp();
#pragma unroll 4
    for (int i = 0; lane_number() == owner && i < min(list.count, most_held_pairs); ++i) pairs[i] = own_[i];
#pragma unroll 1
    for (int i = most_held_pairs + lane_number(); i < list.count; i += warp_size) pairs[i] = spilled(list, i);
    __syncwarp();
#pragma unroll 1
    for (int i = lane_number(); i < list.count; i += warp_size) {
      int rank = 0;
#pragma unroll 4
      for (int other = 0; other < list.count; ++other) rank += pairs[other].row < pairs[i].row;
      write_one(list, rank, pairs[i]);
    }
  }

  Room& room_;
  HeldPair* own_;
};

template <class T, bool is_periodic>
__global__ void __launch_bounds__(tree::block_threads, blocks_that_fit(tree::block_threads, sizeof(T) == 4 ? 10 : 7))
    search_for_pairs(const __grid_constant__ Tree<T> tree, Queries<T> queries,
                     const __grid_constant__ Pairing<T> pairing) {
  extern __shared__ PairsInWarp::Room pair_rooms[];
  const Index place = tree::wide_thread_number();
  const Point<T> query = queries.points[min(place, queries.count - 1)];
  const Index first = place < queries.count ? pairing.places[query.row] : -1;
  HeldPair own[most_held_pairs];
  PairsInWarp held(pair_rooms[warp_number()], own);
  // Queries that are within reach of each other share most of their pairs.
  const bool is_close = squared_length(query.at - from_lane(query.at, warp_size / 2)) <= pairing.greatest_square;
  const bool together = __popc(__ballot_sync(whole_warp, is_close)) > warp_size / 2;
  if constexpr (is_periodic) {
    if (__any_sync(whole_warp, reaches_across(tree, query, pairing)))
      return find_pairs(pairing.period, tree, query, pairing, first, held, together);
  }
  find_pairs(tree::Open{}, tree, query, pairing, first, held, together);
}

}  // namespace

template <class T>
void pair_up(const Gpu& gpu, const Tree<T>& tree, const Queries<T>& queries, const Pairing<T>& pairing) {
  constexpr int threads = tree::block_threads;
  const Index held = pairing.holds_pairs() ? threads / warp_size * Index{sizeof(PairsInWarp::Room)} : 0;
  launch(gpu, "finding pairs", pairing.period.wraps() ? search_for_pairs<T, true> : search_for_pairs<T, false>,
         {ceil_div(queries.count, threads), threads, held}, tree, queries, pairing);
}

template void pair_up(const Gpu&, const Tree<float>&, const Queries<float>&, const Pairing<float>&);
template void pair_up(const Gpu&, const Tree<double>&, const Queries<double>&, const Pairing<double>&);

}  // namespace rankfold::nearest
