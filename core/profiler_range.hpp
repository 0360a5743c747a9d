#pragma once

#if RANKFOLD_WITH_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

#include "core/index.hpp"

namespace rankfold {

/// An NVTX range, which Nsight Systems shows on the calling thread's timeline. It costs next to nothing unless a
/// profiler is attached.
class ProfilerRange : NonCopyable {
 public:
#if RANKFOLD_WITH_CUDA
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ~ProfilerRange() { nvtxRangePop(); }
#else
  explicit ProfilerRange(const char*) {}
#endif
};

}  // namespace rankfold
