// The K nearest points of 32 neighbouring queries, which walk the tree together and all measure every point that they
// come to. Each lane keeps its list sorted in registers, and merges what it has gathered by a bitonic network.
//
// An entry is one word: the leading bits of a squared distance, and the point's number among those that the warp has
// met. Entries whose leading bits are equal are put in order at the end. If there are too many such about the last
// place, or the warp meets too many points, the query is left to the other kernels.

#include "core/atomics.hpp"
#include "kernels/nearest/cuda_packets.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::nearest {
namespace {

using Key = unsigned;

constexpr int block_warps = 2, block_threads = block_warps * warp_size;
/// Points are met in chunks.
constexpr int chunk_points = 16, most_chunks = 512, numbers = chunk_points * most_chunks;
constexpr Key no_key = ~0U;

__device__ Key leading_bits(float squared) { return __float_as_uint(squared) << 1 & ~Key{numbers - 1}; }
__device__ Key leading_bits(double squared) { return leading_bits(__double2float_rd(squared)); }
__device__ bool are_alike(Key a, Key b) { return (a ^ b) < numbers; }

/// No square with the key's leading bits is greater.
__device__ float ceiling_of(Key key) { return fminf(__uint_as_float((key / numbers + 1) * (numbers / 2)), INFINITY); }

__device__ __forceinline__ void order(Key& low, Key& high) {
  const Key least = min(low, high);
  high = max(low, high);
  low = least;
}

/// Sorts each run of so many keys, which must rise and then fall. Zeros in front make their number a power of two.
template <int count>
__device__ __forceinline__ void merge_runs(Key (&keys)[count], int run) {
  constexpr int padded = count % 3 == 0 ? count / 3 * 4 : count;
#pragma unroll
  for (int gap = padded / 2; gap > 0; gap /= 2) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (gap < run && ((i + padded - count) & gap) == 0) order(keys[i], keys[i + gap]);
    }
  }
}

template <int count>
__device__ __forceinline__ void sort(Key (&keys)[count]) {
#pragma unroll
  for (int run = 1; run < count; run *= 2) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if ((i & run) == 0) order(keys[i], keys[i ^ (2 * run - 1)]);
    }
    merge_runs(keys, run);
  }
}

/// Open space first, and then only what lies across the faces of a periodic box. The kernel is too large to have twice.
template <class T>
struct Passes {
  const tree::Period<T>& period;
  bool wraps;

  __device__ bool is_open() const { return !wraps; }
  __device__ Vector<T> offset(const Vector<T>& to, const Vector<T>& from) const {
    return wraps ? period.offset(to, from) : to - from;
  }
  __device__ T least_squared(const Box<T>& box, const Vector<T>& query) const {
    if (!wraps) return tree::least_squared(box, query);
    return period.clearance(box, query) == infinity<T> ? infinity<T> : period.least_squared(box, query);
  }
};

template <int places>
struct Room {
  static constexpr int batch = places <= 8 ? 8 : places <= 32 ? 16 : 32;

  /// By rank and lane: what has been gathered, and at the end the lists and one more.
  Key keys[places + 1][warp_size + 1];
  Place chunks[most_chunks];

  __device__ Place place_of(Key key) const { return chunks[key % numbers / chunk_points] + key % chunk_points; }
};

template <class T, int places>
class Packet {
  static constexpr int batch = Room<places>::batch;

 public:
  static constexpr int slack = tree::point_slack;

  __device__ Packet(const Target<T>& target, const Matching<T>& matching, const Point<T>& query, Room<places>& room)
      : target_(target), matching_(matching), query_(query), room_(room), space_{matching.period, false} {
    // The list ends at the last place, however short it is.
#pragma unroll
    for (int i = 0; i < places; ++i) keys_[i] = i < places - matching.top ? 0 : no_key;
    excluded_ = matching.excluded_for(query);
    excluded_row_ = matching.row_of(excluded_);
  }

  /// With a negative reach the lane wants nothing. Returns whether its list is certain.
  __device__ __forceinline__ bool find(T reach) {
    const Tree<T>& tree = target_.tree;
    reach_ = reach;
    if (const Place count = matching_.top + matching_.excludes_self; tree.count >= count) {
      const Place first = tree::Walk(tree, query_.at, *this).first_of_likely(count);
      T farthest = 0;
#pragma unroll 4
      for (Place i = 0; i < count; ++i) farthest = max(farthest, squared_length(query_.at - tree.points[first + i].at));
      reach_ = min(reach_, farthest);
    }
    bool is_plain = true;
    while (true) {
      tree::Walk<T, Packet, Passes<T>, true>(tree, query_.at, *this, space_).visit_all();
      merge();
      if (space_.wraps || !matching_.period.wraps()) break;
      // A list with a point that is nearer across a face would get it twice.
      is_plain = reach_ < matching_.period.half_side_squared();
      if (!is_plain || reach_ < tree::clearance_of(matching_.period, tree, query_.at)) reach_ = -1;
      open_reach_ = reach_;
      if (!__any_sync(whole_warp, reach_ >= 0)) break;
      space_.wraps = true;
    }
    const Key last = keys_[places - 1];
    return is_plain && chunks_ <= most_chunks && (dropped_[1] == no_key || !are_alike(dropped_[1], last));
  }

  __device__ T reach() const { return reach_; }
  __device__ bool wants_tie(Place) const { return true; }

  __device__ __forceinline__ void take(Place begin, Place end) {
    for (Place first = begin; first < end; first += chunk_points) {
      if (chunks_++ >= most_chunks) return static_cast<void>(reach_ = -1);
      if (lane_number() == 0) room_.chunks[chunks_ - 1] = first;
      const Point<T>* points = target_.tree.points + first;
      Key number = (chunks_ - 1) * chunk_points;
#pragma unroll 1
      for (int left = min(end - first, chunk_points); left > 0; left -= at_once, points += at_once, number += at_once) {
        if (__any_sync(whole_warp, gathered_ > (batch - at_once) * pitch)) merge();
        gather(points, left, number);
      }
    }
  }

  /// Puts the list in shared memory, in its true order.
  __device__ __forceinline__ void settle() {
    const int top = matching_.top, spare = places - top;
    bool has_ties = false;
#pragma unroll
    for (int i = 0; i <= places; ++i) {
      const Key key = i < places ? keys_[i] : dropped_[0];
      if (i >= spare) room_.keys[i - spare][lane_number()] = key;
      if (i > 0) has_ties |= i > spare && key != no_key && are_alike(key, keys_[i - 1]);
    }
    __syncwarp();
    const auto at = [&](int rank) -> Key& { return room_.keys[rank][lane_number()]; };
#pragma unroll 1
    for (int rank = 1; has_ties && rank <= top && at(rank) != no_key; ++rank) {
      const Key key = at(rank);
      if (!are_alike(key, at(rank - 1))) continue;
      int hole = rank;
      const Match<T> match = match_of(key, query_.at);
      for (; hole > 0 && are_alike(key, at(hole - 1)) && match.beats(match_of(at(hole - 1), query_.at)); --hole)
        at(hole) = at(hole - 1);
      at(hole) = key;
    }
    __syncwarp();
  }

  /// The lanes write the lists together, so that neighbours write neighbouring places.
  __device__ __forceinline__ void write(bool is_certain) const {
    const int top = matching_.top;
    if (matching_.improves) {
      if (is_certain)
        merge_lists(matching_.list_of(query_), top,
                    [&](int rank) { return match_of(room_.keys[rank][lane_number()], query_.at); });
      return;
    }
    const Place own_row = is_certain ? query_.row : nowhere;
    int owner = lane_number() / top, rank = lane_number() % top;
    const int owner_step = warp_size / top, rank_step = warp_size % top;
#pragma unroll 2
    for (int turn = 0; turn < top; ++turn) {
      const Place row = from_lane(own_row, owner);
      const Vector<T> at = from_lane(query_.at, owner);
      if (row != nowhere) matching_.put(row, rank, match_of(room_.keys[rank][owner], at));
      rank += rank_step;
      owner += owner_step + (rank >= top);
      rank -= rank >= top ? top : 0;
    }
  }

 private:
  static constexpr int at_once = 4, pitch = sizeof(Room<places>::keys[0]);

  __device__ __forceinline__ void gather(const Point<T>* points, int count, Key number) {
    const auto keep = [&](T squared, int i) {
      *reinterpret_cast<Key*>(reinterpret_cast<std::byte*>(&room_.keys[0][lane_number()]) + gathered_) =
          leading_bits(squared) | number | i;
      gathered_ += pitch;
    };
    const Index* listed = matching_.excludes_self ? matching_.reference.listed : nullptr;
    if (space_.wraps || listed) {
#pragma unroll 1
      for (int i = 0; i < min(count, at_once); ++i) {
        const Point<T> point = points[i];
        const T squared = squared_length(space_.offset(query_.at, point.at));
        const bool is_new = !space_.wraps || squared_length(query_.at - point.at) > open_reach_;
        if (squared <= reach_ && is_new && (listed ? listed[point.row] != excluded_ : point.row != excluded_row_))
          keep(squared, i);
      }
      return;
    }
    Point<T> loaded[at_once] = {};
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      loaded[i].row = excluded_row_;
      if (i == 0 || i < count) loaded[i] = points[i];
    }
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const T squared = squared_length(query_.at - loaded[i].at);
      if (squared <= reach_ && loaded[i].row != excluded_row_) keep(squared, i);
    }
  }

  __device__ __forceinline__ Match<T> match_of(Key key, const Vector<T>& query) const {
    if (key == no_key) return Match<T>::none();
    return PointFormula<T>::match(space_, target_, room_.place_of(key), query, matching_.reference);
  }

  __device__ __forceinline__ void merge() {
    Key fresh[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) fresh[i] = i * pitch < gathered_ ? room_.keys[i][lane_number()] : no_key;
    gathered_ = 0;
    sort(fresh);
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      order(keys_[places - 1 - i], fresh[i]);
      order(dropped_[0], fresh[i]);
      dropped_[1] = min(dropped_[1], fresh[i]);
    }
    merge_runs(keys_, places);
    if (keys_[places - 1] != no_key) reach_ = min(reach_, T{ceiling_of(keys_[places - 1])});
  }

  const Target<T>& target_;
  const Matching<T>& matching_;
  Point<T> query_;
  Room<places>& room_;
  Passes<T> space_;
  Index excluded_;
  Place excluded_row_;
  T reach_, open_reach_;
  Key keys_[places];
  /// The least two that have left the list.
  Key dropped_[2] = {no_key, no_key};
  /// In bytes of the room.
  int gathered_ = 0;
  int chunks_ = 0;
};

template <class T, int places>
__global__ void __launch_bounds__(block_threads)
    packet_kernel(const __grid_constant__ Target<T> target, Queries<T> queries,
                  const __grid_constant__ Matching<T> matching, HardQueries<T> hard) {
  __shared__ Room<places> rooms[block_warps];
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  const Point<T> query = queries.points[min(place, queries.count - 1)];
  const Match<T> bar = matching.bar_for(query);
  const bool is_wanted = place < queries.count && !matching.can_skip(query.at, bar);
  if (!__any_sync(whole_warp, is_wanted)) return;
  Packet<T, places> packet(target, matching, query, rooms[warp_number()]);
  const bool is_certain = packet.find(is_wanted ? bar.squared : -1);
  if (__any_sync(whole_warp, is_certain)) {
    packet.settle();
    packet.write(is_wanted && is_certain);
  }
  // A warp's hard queries stay together.
  const unsigned hard_lanes = __ballot_sync(whole_warp, is_wanted && !is_certain);
  if (hard_lanes == 0) return;
  const Index first = from_lane(lane_number() == 0 ? fetch_add(hard.count, __popc(hard_lanes)) : 0, 0);
  if (is_wanted && !is_certain) hard.points[first + __popc(hard_lanes & ((1U << lane_number()) - 1))] = query;
}

}  // namespace

template <class T>
Queries<T> search_in_packets(const Gpu& gpu, const Target<T>& target, const Queries<T>& queries,
                             const Matching<T>& matching, Scratch& work) {
  const HardQueries<T> hard(queries.count, work);
  gpu.set_bytes(hard.count, 0, sizeof(Index));
  const int top = matching.top;
  const auto kernel = top <= 8    ? packet_kernel<T, 8>
                      : top <= 16 ? packet_kernel<T, 16>
                      : top <= 32 ? packet_kernel<T, 32>
                      : top <= 48 ? packet_kernel<T, 48>
                      : top <= 64 ? packet_kernel<T, 64>
                      : top <= 96 ? packet_kernel<T, 96>
                                  : packet_kernel<T, most_packet_places>;
  launch(gpu, "searching the tree", kernel, {ceil_div(queries.count, block_threads), block_threads}, target, queries,
         matching, hard);
  return {hard.points, tree::fetch(gpu, hard.count)};
}

template Queries<float> search_in_packets(const Gpu&, const Target<float>&, const Queries<float>&,
                                          const Matching<float>&, Scratch&);
template Queries<double> search_in_packets(const Gpu&, const Target<double>&, const Queries<double>&,
                                           const Matching<double>&, Scratch&);

}  // namespace rankfold::nearest
