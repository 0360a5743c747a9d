#pragma once

// Brings a block's panels into shared memory ahead of it.

#include <cooperative_groups.h>
#include <cuda/barrier>

#include "core/gpu/cuda_warp.cuh"
#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {

/// One chunk group of both sides.
struct Group {
  const ProbePanel& probes;
  const GalleryPanel& gallery;
};

/// A ring of stages, each of `stage_groups` chunk groups, filled by the copy engine. A thread arrives at a stage's
/// barrier a whole stage before it waits there, so warps drift apart and fill each other's stalls.
///
/// sm_75 has neither the copies nor the barriers. There the whole block copies a stage, and waits for it together.
template <unsigned stage_groups, unsigned stage_count>
class PanelRing {
 public:
  static_assert(stage_count >= 3, "one is being filled, one is in use, and slow warps may be in the one before");
  static constexpr unsigned slots = stage_count * stage_groups;
  /// Starting a copy holds a warp up, and in time the whole block would wait for it. So this many take turns.
  static constexpr unsigned fetching_warps = 8;
  using Barrier = cuda::barrier<cuda::thread_scope_block>;

  struct Memory {
    ProbePanel probes[slots];
    GalleryPanel gallery[slots];
    Barrier barriers[stage_count];
  };

  __device__ PanelRing(Memory& memory, const ProbePanel* probes, const GalleryPanel* gallery, unsigned groups)
      : memory_(memory), probes_(probes), gallery_(gallery), groups_(groups) {
    open_barriers();
    for (unsigned stage = 0; stage < stage_count - 2; ++stage) fetch(stage);
    arrive(0);
  }

  /// Gives up the last group, and waits for the next.
  __device__ Group next() {
    const unsigned group = started_++;
    if (group % stage_groups == 0) {
      const unsigned stage = group / stage_groups;
      wait_for(stage);
      // Every thread has now started the last stage, and so is done with the one before it.
      fetch(stage + stage_count - 2);
      arrive(stage + 1);
    }
    return {memory_.probes[group % slots], memory_.gallery[group % slots]};
  }

 private:
#if __CUDA_ARCH__ >= 800
  __device__ Barrier& barrier(unsigned stage) const { return memory_.barriers[stage % stage_count]; }

  __device__ void open_barriers() {
    if (threadIdx.x < stage_count) init(&barrier(threadIdx.x), blockDim.x);
    __syncthreads();
  }

  __device__ void arrive(unsigned stage) { static_cast<void>(barrier(stage).arrive()); }

  __device__ void wait_for(unsigned stage) const {
    while (!is_ready(stage)) continue;
  }

  // The barrier's own wait reads the global timer even when it has no need to wait.
  __device__ bool is_ready(unsigned stage) const {
    const auto address =
        static_cast<unsigned>(__cvta_generic_to_shared(cuda::device::barrier_native_handle(barrier(stage))));
    unsigned ready = 0;
    asm volatile(
        "{ .reg .pred done;"
#if __CUDA_ARCH__ >= 900
        "mbarrier.try_wait.parity.shared.b64 done, [%1], %2;"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%1], %2;"
#endif
        "selp.u32 %0, 1, 0, done; }"
        : "=r"(ready)
        : "r"(address), "r"(stage / stage_count % 2)
        : "memory");
    return ready != 0;
  }

  __device__ bool has_turn(unsigned stage) const { return warp_ == stage % fetching_warps; }

  template <class SidePanel>
  __device__ void copy(SidePanel* to, const SidePanel* from, unsigned count, unsigned stage) {
    const auto warp = cooperative_groups::tiled_partition<warp_size>(cooperative_groups::this_thread_block());
    cuda::memcpy_async(warp, to, from, cuda::aligned_size_t<16>(count * sizeof(SidePanel)), barrier(stage));
  }
#else
  __device__ void open_barriers() {}
  __device__ void arrive(unsigned /*stage*/) {}
  __device__ void wait_for(unsigned /*stage*/) const { __syncthreads(); }
  __device__ bool has_turn(unsigned /*stage*/) const { return true; }

  template <class SidePanel>
  __device__ void copy(SidePanel* to, const SidePanel* from, unsigned count, unsigned /*stage*/) {
    for (unsigned i = threadIdx.x; i < count * sizeof(SidePanel) / sizeof(int4); i += blockDim.x) {
      reinterpret_cast<int4*>(to)[i] = __ldg(reinterpret_cast<const int4*>(from) + i);
    }
  }
#endif

  __device__ void fetch(unsigned stage) {
    const unsigned first = stage * stage_groups;
    if (!has_turn(stage) || first >= groups_) return;
    const unsigned count = min(stage_groups, groups_ - first);
    copy(memory_.probes + first % slots, probes_ + first, count, stage);
    copy(memory_.gallery + first % slots, gallery_ + first, count, stage);
  }

  Memory& memory_;
  const ProbePanel* probes_;
  const GalleryPanel* gallery_;
  unsigned groups_;
  unsigned started_ = 0;
  unsigned warp_ = from_lane(warp_number(), 0);  ///< shuffled, to show that its lanes branch together
};

/// Longer stages need fewer barriers and copies, but not every card has the shared memory.
using LongRing = PanelRing<2, 4>;
using ShortRing = PanelRing<1, 3>;
static_assert(sizeof(ShortRing::Memory) <= 64 * kibibyte, "the most that sm_75 has");

}  // namespace rankfold::score
