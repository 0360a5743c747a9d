#include "core/gpu/cuda_for_each.cuh"
#include "kernels/histogram/joint.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const histogram::KeepFinitePairs&);

namespace histogram {
namespace {

constexpr int block_threads = 256, own_pairs = 8;

__global__ void __launch_bounds__(block_threads) number_pairs(Index count, const __grid_constant__ NumberPairs step) {
  const Index first = Index{blockIdx.x} * block_threads * own_pairs + threadIdx.x;
  const auto left = static_cast<int>(min(count - first, Index{block_threads * own_pairs}));
  double both[2][own_pairs];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const exact::Operand values = side == 0 ? step.x : step.y;
    visit(values.dtype, [&]<class T>(T) {
      const T* own = static_cast<const T*>(values.data) + first;
#pragma unroll
      for (int i = 0; i < own_pairs; ++i)
        both[side][i] = static_cast<double>(i * block_threads < left ? own[i * block_threads] : T{});
    });
  }
#pragma unroll
  for (int i = 0; i < own_pairs; ++i) {
    const float number = step.number_of(step.x_slots.of(both[0][i]), step.y_slots.of(both[1][i]));
    if (i * block_threads < left) step.numbers[first + i * block_threads] = number;
  }
}

}  // namespace

void for_each(const Gpu& gpu, Index count, const NumberPairs& step) {
  launch(gpu, "histogram", number_pairs, {ceil_div(count, block_threads * own_pairs), block_threads}, count, step);
}

}  // namespace histogram
}  // namespace rankfold
