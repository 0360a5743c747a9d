#pragma once

#include "core/gpu/cuda.hpp"

namespace rankfold {

/// A GPU's working memory, for the whole process. What is freed stays here until it is trimmed, since asking the driver
/// takes longer than many jobs do. Any thread may use it, with the GPU current.
class MemoryPool {
 public:
  static MemoryPool& of(int ordinal);
  /// One that keeps nothing.
  static MemoryPool& none();
  /// Empties every pool that has been used.
  static void trim_all();

  /// Null if the GPU is full.
  void* allocate(Index bytes, cudaStream_t stream);
  void release(void* memory, cudaStream_t stream) noexcept;

  /// The bytes that are held and unused.
  Index cached() const;
  /// Gives the driver all but `kept_bytes` of them. The streams that released them must have been waited for.
  void trim(Index kept_bytes);

 private:
  MemoryPool() = default;
  explicit MemoryPool(int ordinal);
  Index measure(cudaMemPoolAttr what) const;

  /// Null for `none`, and on the virtual GPUs that have no pools.
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace rankfold
