#include "core/gpu/cuda_launch.cuh"
#include "kernels/add/add.hpp"
#include "kernels/exact/cuda_operand.hpp"

namespace rankfold::add {
namespace {

constexpr int block_threads = 256;

// A block writes one packet for each of its threads. The first `packed_blocks` can read their operands as packets too.
template <class T>
__global__ void __launch_bounds__(block_threads)
    add_kernel(Operand a, Operand b, Index packed_blocks, Index count, T* sums) {
  const Index first_packet = Index{blockIdx.x} * block_threads;
  if (blockIdx.x < packed_blocks) {
    const Index packet = first_packet + threadIdx.x;
    Packet<T> x = exact::load_packet<T>(a, packet);
    const Packet<T> y = exact::load_packet<T>(b, packet);
#pragma unroll
    for (int i = 0; i < Packet<T>::size; ++i) x.values[i] = sum_of(x.values[i], y.values[i]);
    reinterpret_cast<uint4*>(sums)[packet] = bits_as<uint4>(x);
    return;
  }
  const Index end = min(count, (first_packet + block_threads) * Packet<T>::size);
#pragma unroll 1
  for (Index i = first_packet * Packet<T>::size + threadIdx.x; i < end; i += block_threads) {
    sums[i] = sum_of(exact::element_as<T>(a, i), exact::element_as<T>(b, i));
  }
}

template <class T>
void add_as(const Gpu& gpu, Operand a, Operand b, Index count, T* sums) {
  const Index packets = std::min({exact::whole_packets<T>(a, count), exact::whole_packets<T>(b, count),
                                  exact::whole_packets<T>({sums, dtype_of<T>}, count)});
  const Index blocks = ceil_div(count, block_threads * Packet<T>::size);
  launch(gpu, "add", add_kernel<T>, {blocks, block_threads}, a, b, packets / block_threads, count, sums);
}

}  // namespace

void add(const Gpu& gpu, Operand a, Operand b, Index count, void* sums) {
  if (count == 0) return;
  visit(promoted(a.dtype, b.dtype), [&]<class T>(T) { add_as(gpu, a, b, count, static_cast<T*>(sums)); });
}

}  // namespace rankfold::add
