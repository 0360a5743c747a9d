#include "core/gpu/cuda_launch.cuh"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

#include "core/error.hpp"

namespace rankfold {
namespace {

/// What a block may take, static and dynamic together, before its kernel has opted in to more.
constexpr Index default_shared_limit = 48 * kibibyte;
constexpr int least_architecture_to_start_early = 90;

/// A kernel as it is loaded on one GPU.
struct LoadedKernel {
  /// What its code was compiled for, which may be older than the card.
  int architecture;
  Index static_shared_bytes;
  Index shared_limit = default_shared_limit;
};

/// Makes room for `shared_bytes`. The limit belongs to the kernel, not to a launch, so it is only ever raised: another
/// thread may be about to launch with more.
LoadedKernel prepare(const Gpu& gpu, const char* doing, const void* kernel, Index shared_bytes) {
  static std::mutex mutex;
  static std::map<std::pair<int, const void*>, LoadedKernel> known;
  const GpuInfo& card = gpu.info();
  const std::scoped_lock lock(mutex);
  auto found = known.find({card.ordinal, kernel});
  if (found == known.end()) {
    cudaFuncAttributes built{};
    check_cuda(cudaFuncGetAttributes(&built, kernel), doing);
    found = known.insert({{card.ordinal, kernel}, {built.ptxVersion, static_cast<Index>(built.sharedSizeBytes)}}).first;
  }
  LoadedKernel& loaded = found->second;
  const Index needed = loaded.static_shared_bytes + shared_bytes;
  if (needed > card.shared_bytes_per_block) {
    throw RunError("{} needs {} bytes of shared memory for a block, and the {} has {}", doing, needed, card.name,
                   card.shared_bytes_per_block);
  }
  if (needed > loaded.shared_limit) {
    check_cuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)),
        doing);
    loaded.shared_limit = needed;
  }
  return loaded;
}

/// A count that is too large stays too large, for CUDA to refuse, and does not wrap around.
unsigned dimension(Index count) {
  return static_cast<unsigned>(std::min<Index>(count, std::numeric_limits<unsigned>::max()));
}

}  // namespace

void untyped::launch(const Gpu& gpu, const char* doing, const void* kernel, const Grid& grid, const void** arguments) {
  if (grid.blocks == 0 || grid.block_rows == 0) return;
  cudaLaunchAttribute early_start{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early_start.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{.gridDim = {dimension(grid.blocks), dimension(grid.block_rows)},
                            .blockDim = dimension(grid.block_threads),
                            .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                            .stream = gpu.stream(),
                            .attrs = &early_start};
  if (grid.shared_bytes > 0 || grid.starts_early) {
    const LoadedKernel loaded = prepare(gpu, doing, kernel, grid.shared_bytes);
    if (grid.starts_early && loaded.architecture >= least_architecture_to_start_early) config.numAttrs = 1;
  }
  check_cuda(cudaLaunchKernelExC(&config, kernel, const_cast<void**>(arguments)), doing);
}

int untyped::resident_blocks(const Gpu& gpu, const void* kernel, int block_threads, Index shared_bytes) {
  constexpr const char* doing = "sizing a grid";
  if (shared_bytes > 0) prepare(gpu, doing, kernel, shared_bytes);
  int blocks = 0;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, block_threads, shared_bytes), doing);
  return std::max(blocks, 1) * gpu.info().multiprocessors;
}

}  // namespace rankfold
