#pragma once

// Long lists of neighbours, with a warp for each query.
//
// Method: candidates gather in a buffer, as in FAISS's WarpSelect. Ours: it is cut back by bisection whenever it is
// full, and sorted only at the end, or where distances tie.

#include "core/gpu/cuda_warp.cuh"
#include "kernels/nearest/lists.hpp"

namespace rankfold::nearest {

/// A buffer that has been cut back holds up to so many.
__host__ __device__ inline int loose_length(int top) { return top + top / 16 + 4; }
inline int capacity_for(int top) { return loose_length(top) + std::max(top / 2, 3 * warp_size); }

/// All lanes walk the tree alike, and share out its points.
template <class T, class Space>
class BestMany : public Shortlist<T, Space> {
  using Base = Shortlist<T, Space>;
  using Base::count_, Base::matching_, Base::row_of_bar_, Base::worst_;

 public:
  __device__ BestMany(const Base& shortlist, Candidate<T>* room, int capacity)
      : Base(shortlist), room_(room), capacity_(capacity) {}

  __device__ Place leaf_size() const { return 4 * warp_size; }

  __device__ void take(Place begin, Place end) {
    for (Place first = begin; first < end; first += warp_size) {
      if (count_ + warp_size > capacity_ && !cut_back()) sort_and_cut();
      Candidate<T> one{0, first + lane_number()};
      const bool is_admitted = one.place < end && this->admits(one);
      append(one, is_admitted);
    }
  }

  /// Sorts the candidates, and drops all but the best.
  __device__ void settle() {
    if (count_ > loose_length(matching_.top)) cut_back();
    sort_and_cut();
  }

  __device__ void finish() const { this->write(room_, lane_number(), warp_size); }

 private:
  static constexpr int most_bisections = 12;

  /// Looks for a squared distance that a few more than `top` lie below, and keeps those.
  __device__ bool cut_back() {
    __syncwarp();
    T low = infinity<T>, high = 0;
    for (int i = lane_number(); i < count_; i += warp_size) {
      low = min(low, room_[i].squared);
      high = max(high, room_[i].squared);
    }
    low = warp_min(low);
    high = warp_max(high);
    for (int step = 0; step < most_bisections; ++step) {
      const T middle = low / 2 + high / 2;
      unsigned below = 0;
#pragma unroll 4
      for (int i = lane_number(); i < count_; i += warp_size) below += room_[i].squared < middle;
      below = warp_sum(below);
      if (below >= matching_.top && below <= loose_length(matching_.top)) return keep_below(middle), true;
      (below < matching_.top ? low : high) = middle;
    }
    return false;
  }

  __device__ void keep_below(T squared) {
    const int count = count_;
    count_ = 0;
    for (int first = 0; first < count; first += warp_size) {
      const Candidate<T> one = room_[min(first + lane_number(), count - 1)];
      __syncwarp();
      append(one, first + lane_number() < count && one.squared < squared);
    }
    worst_ = {squared, nowhere};
    row_of_bar_ = 0;
  }

  __device__ void append(const Candidate<T>& one, bool counts) {
    const unsigned lanes = __ballot_sync(whole_warp, counts);
    if (counts) room_[count_ + __popc(lanes & ((1U << lane_number()) - 1))] = one;
    count_ += __popc(lanes);
  }

  __device__ void sort_and_cut() {
    __syncwarp();
    for (int half = 1; half < count_; half *= 2) {
      exchange(half, 2 * half - 1);
      for (int gap = half / 2; gap > 0; gap /= 2) exchange(gap, gap);
    }
    if (count_ < matching_.top) return;
    count_ = matching_.top;
    worst_ = room_[count_ - 1];
    __syncwarp();
  }

  /// Orders each entry that lacks `bit` with the one whose place differs in `flipped`. As the lesser always goes first,
  /// the places beyond the count need no padding.
  __device__ void exchange(int bit, int flipped) const {
    const typename Base::Nearer nearer{this->target_.tree.points};
    for (int pair = lane_number(), low; (low = pair + (pair & -bit)) < count_; pair += warp_size) {
      const int high = low ^ flipped;
      if (high >= count_) continue;
      const Candidate<T> first = room_[low], second = room_[high];
      if (!nearer(second, first)) continue;
      room_[low] = second;
      room_[high] = first;
    }
    __syncwarp();
  }

  Candidate<T>* room_;
  int capacity_;
};

}  // namespace rankfold::nearest
