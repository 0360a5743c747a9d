// A warp takes a stretch.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/sums/counts.hpp"

namespace rankfold::sums {
namespace {

__global__ void total_kernel(Totalling job) {
  Total own;
#pragma unroll 4
  for (Index i = job.cuts[blockIdx.x] + threadIdx.x; i < job.cuts[blockIdx.x + 1]; i += warp_size)
    own.include({job.counts[i], job.counts[i]});
  own = warp_include(own);
  if (threadIdx.x == 0) job.totals[blockIdx.x] = own;
}

__global__ void start_kernel(Starting job) {
  const Index last = job.cuts[blockIdx.x + 1];
  for (Index first = job.cuts[blockIdx.x], before = job.starts[blockIdx.x]; first < last; first += warp_size) {
    const Index list = first + threadIdx.x, length = list < last ? job.lengths[list] : 0,
                end = sum_through(length, before);
    if (list < last) job.set(list, end - length, end);
  }
}

}  // namespace

void total(const Gpu& gpu, const Totalling& job) {
  launch(gpu, "adding up counts", total_kernel, {job.stretches, warp_size}, job);
}

void start_lists(const Gpu& gpu, const Starting& job) {
  launch(gpu, "placing lists", start_kernel, {job.stretches, warp_size}, job);
}

}  // namespace rankfold::sums
