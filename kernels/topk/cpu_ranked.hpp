#pragma once

// The K-th greatest of some numbers, with no branch that depends on a single one. It is for use within `vectorised`.

#include <bit>
#include <cmath>
#include <span>

#include "core/cpu/registers.hpp"
#include "core/math/floats.hpp"

namespace rankfold::topk {

/// Values come in multiples of this, padded with minus infinity.
inline constexpr int ranked_multiple = 16;

/// A number that `rank` of the values reach and, but for ties, no more. There must be so many, and none may be NaN.
template <Isa isa>
float ranked(std::span<const float> values, Index rank) {
  constexpr int width = width_of<float, isa>;
  const auto count_reaching = [values](float trial) {
    float trials[width];
#pragma omp simd
    for (int i = 0; i < width; ++i) trials[i] = trial;
    Index count = 0;
    for (std::size_t first = 0; first < values.size(); first += ranked_multiple) {
      for (int lane = 0; lane < ranked_multiple; lane += width)
        count += std::popcount(lanes_reaching(IsaTag<isa>{}, &values[first + lane], trials));
    }
    return count;
  };
  const auto key_of = [](float value) { return reordered(bits_as<int>(value)); };
  const auto value_of = [](Index key) { return bits_as<float>(reordered(static_cast<int>(key))); };
  const int none = key_of(-INFINITY);
  if (rank > 1 && values.size() <= 2 * ranked_multiple) {
    // So few are all compared with all.
    const float *first = values.data(), *last = &values[values.size() - ranked_multiple];
    int reaching_first[ranked_multiple] = {}, reaching_last[ranked_multiple] = {}, best = none;
    for (const float other : values) {
#pragma omp simd
      for (int i = 0; i < ranked_multiple; ++i) {
        reaching_first[i] += other >= first[i];
        reaching_last[i] += other >= last[i];
      }
    }
    const auto if_ranked = [&](int key, int reaching) { return reaching >= static_cast<int>(rank) ? key : none; };
#pragma omp simd reduction(max : best)
    for (int i = 0; i < ranked_multiple; ++i) {
      const int a = if_ranked(key_of(first[i]), reaching_first[i]), b = if_ranked(key_of(last[i]), reaching_last[i]);
      best = std::max(best, a > b ? a : b);
    }
    return value_of(best);
  }
  int greatest = none, least = key_of(INFINITY);
#pragma omp simd reduction(max : greatest) reduction(min : least)
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int key = key_of(values[i]);
    greatest = std::max(greatest, key);
    least = std::min(least, key == none ? INT32_MAX : key);
  }
  if (rank == 1) return value_of(greatest);
  if (count_reaching(value_of(least)) < rank) return -INFINITY;
  Index low = least, high = Index{greatest} + 1;
  for (Index count = 0; count != rank && high > low + 1;) {
    const Index middle = (low + high) >> 1;
    count = count_reaching(value_of(middle));
    const Index is_reached = -Index{count >= rank};
    low += (middle - low) & is_reached;
    high += (middle - high) & ~is_reached;
  }
  return value_of(low);
}

}  // namespace rankfold::topk
