#pragma once

// Long lists of neighbours, with a warp for each query.
//
// Method: candidates gather in a buffer, which a bitonic sort cuts back whenever it is full, as in FAISS's WarpSelect.

#include "core/gpu/cuda_warp.cuh"
#include "kernels/nearest/lists.hpp"

namespace rankfold::nearest {

/// All lanes walk the tree alike, and share out its points. The room has a warp's worth more than `top`, at least.
template <class T, class Space>
class BestMany : public Shortlist<T, Space> {
  using Base = Shortlist<T, Space>;
  using Base::count_, Base::matching_, Base::worst_;

 public:
  __device__ BestMany(const Base& shortlist, Candidate<T>* room, int capacity)
      : Base(shortlist), room_(room), capacity_(capacity) {}

  __device__ Place leaf_size() const { return 4 * warp_size; }

  __device__ void take(Place begin, Place end) {
    for (Place first = begin; first < end; first += warp_size) {
      Candidate<T> one{0, first + lane_number()};
      const bool is_admitted = one.place < end && this->admits(one);
      const unsigned admitted = __ballot_sync(whole_warp, is_admitted);
      if (count_ + __popc(admitted) > capacity_) settle();
      if (is_admitted) room_[count_ + __popc(admitted & ((1U << lane_number()) - 1))] = one;
      count_ += __popc(admitted);
    }
  }

  /// Sorts the candidates, and drops all but the best.
  __device__ void settle() {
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

  __device__ void finish() const { this->write(room_, lane_number(), warp_size); }

 private:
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
