#pragma once

// How kernels read a line of offers.

#include "core/gpu/cuda_prefetch.cuh"
#include "kernels/topk/cuda_lists.hpp"

namespace rankfold::topk {

/// A match whose index counts from the offers' first row, which makes it smaller and quicker to compare.
struct __attribute__((packed, aligned(4))) Offer {
  double score;
  int index;
};

__device__ inline bool ranks_before(Offer a, Offer b) {
  return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index));
}

inline __device__ __noinline__ bool is_passed_over(const Selection& selection, Index probe, Index row) {
  return selection.passes_over(probe, row);
}

/// Both must be a kernel's `__grid_constant__` parameters.
class OfferLine {
 public:
  __device__ OfferLine(const Selection& selection, const Offers& offers, Index line)
      : probe(offers.probe_of(line)),
        count(offers.counts ? offers.counts[line] : static_cast<int>(offers.count)),
        selection_(selection),
        offers_(offers),
        start_(line * offers.pitch) {}

  /// What an offer must rank before, to enter a list that ends with `last`.
  __device__ Offer bar_for(Match last = empty_place()) const {
    if (selection_.min_score > last.score) return {selection_.min_score, INT32_MAX};
    return {last.score, static_cast<int>(max(min(last.index - offers_.first_row, Index{INT32_MAX}), Index{-1}))};
  }

  __device__ Match match_of(Offer offer) const { return {offer.score, offers_.first_row + offer.index}; }

  /// Where slots share their scores, it reaches those early.
  __device__ void prefetch(unsigned slot) const {
    if (slot < (offers_.columns ? offers_.pitch : count)) prefetch_line(offers_.scores + start_ + slot);
  }

  /// Reads slots that are `step` apart, and returns a bit for each that counts and ranks before the bar.
  template <int step, int size>
  __device__ __forceinline__ unsigned read(int first, Offer bar, Offer (&read)[size]) const {
    const auto for_each_slot = [&](const auto& take) {
#pragma unroll
      for (int i = 0; i < size; ++i) take(i, read[i]);
    };
    const int left = count - first;
    for_each_slot([&](int i, Offer& offer) { offer = {NAN, first + i * step}; });
    const auto where_real = [&](const auto& take) {
      for_each_slot([&](int i, Offer& offer) {
        if (i * step < left) take(i * step, offer);
      });
    };
    const double* scores = offers_.scores + start_;
    if (const int* columns = offers_.columns) {
      where_real([&](int at, Offer& offer) { offer.score = scores[(columns + first)[at]]; });
    } else {
      where_real([&](int at, Offer& offer) { offer.score = (scores + first)[at]; });
    }
    if (const int* rows = offers_.rows) {
      where_real([&](int at, Offer& offer) { offer.index = (rows + start_ + first)[at]; });
    } else if (const Index* indices = offers_.indices) {
      where_real([&](int at, Offer& offer) {
        offer.index = static_cast<int>((indices + start_ + first)[at] - offers_.first_row);
      });
    }
    unsigned admitted = 0;
    for_each_slot([&](int i, Offer offer) { admitted |= unsigned{ranks_before(offer, bar)} << i; });
    if (admitted != 0 && selection_.passes_over_any()) {
      for_each_slot([&](int i, Offer offer) {
        if (admitted >> i & 1 && is_passed_over(selection_, probe, match_of(offer).index)) admitted ^= 1U << i;
      });
    }
    return admitted;
  }

  const Index probe;
  const int count;

 private:
  const Selection& selection_;
  const Offers& offers_;
  Index start_;
};

}  // namespace rankfold::topk
