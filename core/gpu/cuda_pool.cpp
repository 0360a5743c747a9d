#include "core/gpu/cuda_pool.hpp"

#include <limits>
#include <map>
#include <mutex>

namespace rankfold {
namespace {

constexpr const char* doing = "managing GPU memory";

std::mutex pools_mutex;
// The driver destroys the pools themselves as the process ends.
std::map<int, MemoryPool> pools;

}  // namespace

MemoryPool::MemoryPool(int ordinal) {
  int supported = 0;
  check_cuda(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, ordinal), doing);
  if (!supported) return;
  const cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned,
                                    .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
  check_cuda(cudaMemPoolCreate(&pool_, &properties), doing);
  auto never = std::numeric_limits<std::uint64_t>::max();
  check_cuda(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &never), doing);
}

MemoryPool& MemoryPool::of(int ordinal) {
  const std::lock_guard lock(pools_mutex);
  if (!pools.contains(ordinal)) pools.emplace(ordinal, MemoryPool(ordinal));
  return pools.at(ordinal);
}

MemoryPool& MemoryPool::none() {
  static MemoryPool plain;
  return plain;
}

void MemoryPool::trim_all() {
  const std::lock_guard lock(pools_mutex);
  for (auto& [ordinal, pool] : pools) {
    const CurrentGpu current(ordinal);
    pool.trim(0);
  }
}

void* MemoryPool::allocate(Index bytes, cudaStream_t stream) {
  void* memory = nullptr;
  const auto attempt = [&] {
    return pool_ ? cudaMallocFromPoolAsync(&memory, bytes, pool_, stream) : cudaMalloc(&memory, bytes);
  };
  if (found_room(attempt())) return memory;
  check_cuda(cudaStreamSynchronize(stream), doing);
  trim(0);
  return found_room(attempt()) ? memory : nullptr;
}

void MemoryPool::release(void* memory, cudaStream_t stream) noexcept {
  pool_ ? cudaFreeAsync(memory, stream) : cudaFree(memory);
}

Index MemoryPool::measure(cudaMemPoolAttr what) const {
  std::uint64_t bytes = 0;
  if (pool_) check_cuda(cudaMemPoolGetAttribute(pool_, what, &bytes), doing);
  return static_cast<Index>(bytes);
}

Index MemoryPool::cached() const {
  return measure(cudaMemPoolAttrReservedMemCurrent) - measure(cudaMemPoolAttrUsedMemCurrent);
}

void MemoryPool::trim(Index kept_bytes) {
  if (cached() <= kept_bytes) return;
  check_cuda(cudaMemPoolTrimTo(pool_, measure(cudaMemPoolAttrUsedMemCurrent) + kept_bytes), doing);
  // The driver frees whole blocks, and may stop short of the mark.
  if (cached() > kept_bytes) check_cuda(cudaMemPoolTrimTo(pool_, 0), doing);
}

}  // namespace rankfold
