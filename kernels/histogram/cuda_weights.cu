#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/exact/cuda_sums.cuh"
#include "kernels/histogram/weights.hpp"

namespace rankfold::histogram {
namespace {

constexpr int block_threads = 1024;
/// A table no larger than this leaves room for two blocks on a multiprocessor.
constexpr int preferred_table_bytes = 96 * 1024;

template <class Body>
__device__ __forceinline__ void for_each_index(Index size, const Body& body) {
  for (Index i = Index{blockIdx.x} * block_threads + threadIdx.x; i < size; i += Index{gridDim.x} * block_threads)
    body(i);
}

template <class Weight>
__global__ void __launch_bounds__(block_threads) widen_reach(exact::Operand weights, Index size, std::int64_t* reach) {
  Reach own;
  for_each_index(size, [&](Index i) { own.add(exact::factor(exact::element_as<Weight>(weights, i))); });
  for (int i = 0; i < Reach::size; ++i) {
    const long long least = warp_min<long long>(own.least[i]);
    if (lane_number() == 0 && least < __ldcg(reach + i)) atomicMin(reinterpret_cast<long long*>(reach + i), least);
  }
}

/// Adds in `copies` of the limbs in shared memory, up to one for each lane, or with none straight to the result.
template <class Weight>
__global__ void __launch_bounds__(block_threads, blocks_that_fit(block_threads, 2))
    add_weights(exact::Operand values, exact::Operand weights, Index size, const Slots slots, const Digits digits,
                int copies, std::int64_t* limbs) {
  extern __shared__ std::int64_t table[];
  const int held = copies == 0 ? 0 : slots.outer.slots() * digits.limbs();
  const auto add_to_all = [&](Index limb, std::int64_t amount) {
    atomicAdd(reinterpret_cast<unsigned long long*>(limbs + limb), static_cast<unsigned long long>(amount));
  };
  for (int i = threadIdx.x; i < held * copies; i += block_threads) table[i] = 0;
  __syncthreads();

  std::int64_t* own = table + (threadIdx.x & (copies - 1));
  for_each_index(size, [&](Index i) {
    const auto value = exact::element_as<double>(values, i);
    const auto weight = exact::element_as<Weight>(weights, i);
    tally_one(slots, digits, value, exact::factor(weight), [&](Index limb, std::int64_t amount) {
      copies == 0 ? add_to_all(limb, amount) : exact::add_in_shared(own + static_cast<int>(limb) * copies, amount);
    });
  });
  __syncthreads();

  for (int limb = threadIdx.x; limb < held; limb += block_threads) {
    std::int64_t total = 0;
    for (int copy = 0; copy < copies; ++copy) total += table[limb * copies + copy];
    if (total != 0) add_to_all(limb, total);
  }
}

template <class... Parameters, class... Values>
void launch_over(const Gpu& gpu, void (*kernel)(Parameters...), Index size, Index shared_bytes, Values... values) {
  const Index blocks =
      std::min<Index>(ceil_div(size, block_threads), resident_blocks(gpu, kernel, block_threads, shared_bytes));
  launch(gpu, "histogram", kernel, {blocks, block_threads, shared_bytes}, values...);
}

}  // namespace

void widen(const Gpu& gpu, exact::Operand weights, Index size, std::int64_t* reach) {
  visit_weight(weights.dtype,
               [&]<class Weight>(Weight) { launch_over(gpu, widen_reach<Weight>, size, 0, weights, size, reach); });
}

void tally(const Gpu& gpu, exact::Operand values, exact::Operand weights, Index size, const Slots& slots,
           const Digits& digits, std::int64_t* limbs) {
  if (!weights.data && slots.edges && digits.limbs() == 1 && try_counting(gpu, values, size, slots, limbs)) return;
  const Index copy_bytes = Index{slots.outer.slots()} * digits.limbs() * Index{sizeof(std::int64_t)};
  const int most_bytes = gpu.info().shared_bytes_per_block;
  int copies = copy_bytes <= most_bytes ? warp_size : 0;
  while (copies > 1 && copies * copy_bytes > std::min(preferred_table_bytes, most_bytes)) copies /= 2;
  visit_weight(weights.dtype, [&]<class Weight>(Weight) {
    launch_over(gpu, add_weights<Weight>, size, copies * copy_bytes, values, weights, size, slots, digits, copies,
                limbs);
  });
}

}  // namespace rankfold::histogram
