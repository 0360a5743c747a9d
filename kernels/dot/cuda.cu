// Each thread sums its products in registers, with no rounding. What does not fit there, and at the end the registers
// themselves, go to a long accumulator that the block shares, and each block adds that to the result.

#include <algorithm>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/dot/dot.hpp"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/exact/cuda_sums.cuh"

namespace rankfold::dot {
namespace {

constexpr int block_threads = 256;
constexpr int packets_in_flight = 2;

static_assert(block_threads >= exact::limb_count);

// The first `groups` groups of packets are read in place, and the other elements one by one.
template <class A, class B>
__global__ void __launch_bounds__(block_threads)
    dot_kernel(Operand a, Operand b, Index groups, Index count, std::int64_t* limbs) {
  exact::BlockSum<0> total;
  total.clear();
  __syncthreads();

  exact::ThreadSum<A, B> sum;
  for (Index group = blockIdx.x; group < groups; group += gridDim.x) {
    Packet<A> x[packets_in_flight];
    Packet<B> y[packets_in_flight];
#pragma unroll
    for (int p = 0; p < packets_in_flight; ++p) {
      const Index packet = (group * packets_in_flight + p) * block_threads + threadIdx.x;
      x[p] = exact::load_packet<A>(a, packet);
      y[p] = exact::load_packet<B>(b, packet);
    }
#pragma unroll
    for (int p = 0; p < packets_in_flight; ++p) {
#pragma unroll
      for (int i = 0; i < Packet<A>::size; ++i) sum.add(x[p].values[i], y[p].values[i], total);
    }
  }
  const Index rest = groups * packets_in_flight * block_threads * Packet<A>::size;
#pragma unroll 1
  for (Index i = rest + Index{blockIdx.x} * block_threads + threadIdx.x; i < count;
       i += Index{gridDim.x} * block_threads) {
    sum.add(exact::element_as<A>(a, i), exact::element_as<B>(b, i), total);
  }
  sum.flush(total);
  __syncthreads();
  total.add_to(limbs);
}

template <class A, class B>
void add_products(const Gpu& gpu, Operand a, Operand b, Index count, std::int64_t* limbs) {
  constexpr Index group_packets = packets_in_flight * block_threads;
  const Index groups = std::min(exact::whole_packets<A>(a, count), exact::whole_packets<B>(b, count)) / group_packets;
  // Whole waves of blocks, and enough of them that no thread's partial sum can overflow.
  const Index wave = resident_blocks(gpu, dot_kernel<A, B>, block_threads);
  const Index waves = ceil_div(count, wave * block_threads * (exact::partial_sum_terms / 2));
  const Index blocks = std::min(waves * wave, ceil_div(count, group_packets * Packet<A>::size));
  launch(gpu, "dot", dot_kernel<A, B>, {blocks, block_threads}, a, b, groups, count, limbs);
}

}  // namespace

void accumulate(const Gpu& gpu, Operand a, Operand b, Index count, std::int64_t* limbs) {
  if (count > 0) {
    exact::with_working_types(
        a, b, [&]<class A, class B>(A, B, Operand x, Operand y) { add_products<A, B>(gpu, x, y, count, limbs); });
  }
  exact::carry(gpu, limbs, 1);
}

}  // namespace rankfold::dot
