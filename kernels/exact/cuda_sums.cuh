#pragma once

// Exact sums in a CUDA kernel. Each thread sums in registers. What does not fit there, and at the end the registers
// themselves, go to a long accumulator that the block shares, and each block adds that to the result.

#include "core/device.hpp"
#include "kernels/exact/products.hpp"

namespace rankfold::exact {

/// Carries `count` consecutive accumulators in device memory.
void carry(const Gpu& gpu, std::int64_t* limbs, Index count);

/// Shared memory has native atomic additions of 32 bits only.
__device__ __forceinline__ void add_in_shared(std::int64_t* total, std::int64_t amount) {
  auto* halves = reinterpret_cast<unsigned*>(total);
  const auto low = static_cast<unsigned>(amount);
  const bool carried = atomicAdd(&halves[0], low) + low < low;
  const unsigned high = static_cast<unsigned>(amount >> 32) + carried;
  if (high != 0) atomicAdd(&halves[1], high);
}

/// A block's accumulator number `which`. The block needs at least limb_count threads.
template <int which>
struct BlockSum {
  __device__ static void add_to_limb(int limb, std::int64_t amount) { add_in_shared(limbs() + limb, amount); }

  /// By the block, before a barrier.
  __device__ static void clear() {
    if (threadIdx.x < limb_count) limbs()[threadIdx.x] = 0;
  }

  /// By the block, after a barrier. Takes one step of carrying, so that the limbs of any number of blocks can add up.
  __device__ static void add_to(std::int64_t* total) {
    const int i = threadIdx.x;
    if (i >= limb_count) return;
    std::int64_t amount = i < digit_count - 1 ? limbs()[i] & digit_mask : limbs()[i];
    if (i > 0 && i < digit_count) amount += limbs()[i - 1] >> digit_bits;
    if (amount != 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(total + i), static_cast<unsigned long long>(amount));
  }

 private:
  __device__ __forceinline__ static std::int64_t* limbs() {
    __shared__ std::int64_t own[limb_count];
    return own;
  }
};

template <class Total, class A, class B>
__device__ __noinline__ void spill_product(A a, B b) {
  Total total;
  add_product(total, a, b);
}

template <class Total>
__device__ __forceinline__ void spill(double value) {
  if (value != 0) spill_product<Total>(value, 1.0);
}

/// Knuth's two-sum: returns the rounding error.
__device__ __forceinline__ double add_with_error(double& level, double value) {
  const double sum = level + value;
  const double taken = sum - level;
  const double error = (level - (sum - taken)) + (value - taken);
  level = sum;
  return error;
}

/// An unevaluated sum of doubles, in which each level takes the rounding errors of the one above.
template <class A, class B>
class Expansion {
 public:
  template <class Total>
  __device__ void add(A a, B b, Total& /*overflow*/) {
    const FloatProduct<A, B> product(a, b);
    if (!product.ordinary) return spill_product<Total>(static_cast<Widest<A>>(a), static_cast<Widest<B>>(b));
    add_from<Total>(0, product.rounded);
    if constexpr (FloatProduct<A, B>::has_error) add_from<Total>(1, product.error);
  }

  template <class Total>
  __device__ void flush(Total& /*total*/) const {
#pragma unroll
    for (const double level : levels_) spill<Total>(level);
  }

 private:
  static constexpr int all_levels = 4;
  // Data within a few decades leaves nothing after this many levels, so the deeper ones wait behind a branch.
  static constexpr int usual_levels = 2;

  template <class Total>
  __device__ __forceinline__ void add_from(int first, double value) {
#pragma unroll
    for (int i = first; i < first + usual_levels; ++i) value = add_with_error(levels_[i], value);
    if (value == 0) return;
#pragma unroll
    for (int i = first + usual_levels; i < all_levels; ++i) value = add_with_error(levels_[i], value);
    spill<Total>(value);
  }

  double levels_[all_levels] = {};
};

template <class A, class B>
using ThreadSum = std::conditional_t<std::is_integral_v<B>, IntegerSum<A, B>, Expansion<A, B>>;

}  // namespace rankfold::exact
