#include "core/gpu/cuda_launch.cuh"
#include "kernels/exact/cuda_sums.cuh"

namespace rankfold::exact {
namespace {

__global__ void carry_kernel(std::int64_t* all) {
  __shared__ Accumulator sum;
  std::int64_t* limbs = all + blockIdx.x * limb_count;
  sum.limbs[threadIdx.x] = limbs[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) sum.carry();
  __syncthreads();
  limbs[threadIdx.x] = sum.limbs[threadIdx.x];
}

}  // namespace

void carry(const Gpu& gpu, std::int64_t* limbs, Index count) {
  launch(gpu, "carry", carry_kernel, {count, limb_count}, limbs);
}

}  // namespace rankfold::exact
