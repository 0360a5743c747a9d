#include "core/gpu/cuda_launch.cuh"
#include "kernels/generate/values.hpp"

namespace rankfold::generate {
namespace {

constexpr int block_threads = 256;

__global__ void fill_groups(Recipe recipe, Range elements, std::byte* destination) {
  const Range groups = groups_of(recipe, elements);
  const Index stride = Index{gridDim.x} * block_threads;
  for (Index group = groups.begin + Index{blockIdx.x} * block_threads + threadIdx.x; group < groups.end;
       group += stride) {
    fill_group(recipe, group, elements, destination);
  }
}

}  // namespace

void fill(const Gpu& gpu, const Recipe& recipe, Range elements, std::byte* destination) {
  const Index blocks = resident_blocks(gpu, fill_groups, block_threads);
  launch(gpu, "generate", fill_groups, {blocks, block_threads}, recipe, elements, destination);
}

}  // namespace rankfold::generate
