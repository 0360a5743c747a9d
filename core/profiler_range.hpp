#pragma once

#if RANKFOLD_WITH_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

namespace rankfold {

/// An NVTX range, which Nsight Systems shows on the calling thread's timeline. It costs next to nothing unless a
/// profiler is attached.
class ProfilerRange {
 public:
#if RANKFOLD_WITH_CUDA
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ~ProfilerRange() { nvtxRangePop(); }
#else
  explicit ProfilerRange(const char*) {}
#endif
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace rankfold
