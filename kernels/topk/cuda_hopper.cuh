#pragma once

// The instructions of sm_90a that the prefilter uses: barriers and bulk copies across a cluster, and warp-group
// products. They are written out because CUDA 12.0 has no cuda::ptx.

#include <cstdint>

#include "kernels/topk/bound.hpp"

namespace rankfold::topk::hopper {

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// A barrier in shared memory. Each of its phases ends with the last arrival, or with the last byte that was expected.
class Barrier {
 public:
  __device__ void open(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void arrive_expecting(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  __device__ void arrive(unsigned arrivals) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  /// At this barrier's counterpart in a block of the cluster.
  __device__ void arrive_in(unsigned block) {
    asm volatile(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address()),
        "r"(block)
        : "memory");
  }

  /// For the end of the phase of this parity. The one before the first counts as ended.
  __device__ void wait(unsigned parity) const {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        "@!ended bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  __device__ unsigned address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

__device__ __forceinline__ void copy(void* to, const void* from, unsigned bytes, Barrier& landed) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(landed.address())
               : "memory");
}

/// Reads the bytes once, and delivers them to the same place in each of the cluster's blocks.
template <int blocks>
__device__ __forceinline__ void copy_to_all(void* to, const void* from, unsigned bytes, Barrier& landed) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], "
      "%4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(landed.address()), "h"(static_cast<std::uint16_t>((1 << blocks) - 1))
      : "memory");
}

__device__ __forceinline__ void cluster_barrier() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

/// How a product finds rows of 128 bytes in shared memory, in groups of 8 whose pieces are permuted.
__device__ __forceinline__ std::uint64_t describe(const void* rows) {
  constexpr std::uint64_t swizzled = 1ULL << 62, group_pitch = (1024ULL / 16) << 32, unused_pitch = 1ULL << 16;
  return swizzled | group_pitch | unused_pitch | (shared_address(rows) & 0x3ffff) / 16;
}

inline constexpr int lane_products = 128;

/// Starts adding, or with `fresh` writing, the products of 64 rows with 256, over 32 bytes of each.
template <Precision precision, bool fresh>
__device__ __forceinline__ void multiply(std::uint32_t (&sums)[lane_products], std::uint64_t left,
                                         std::uint64_t right) {
#define RANKFOLD_4(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define RANKFOLD_16(as, i) RANKFOLD_4(as, i), RANKFOLD_4(as, i + 4), RANKFOLD_4(as, i + 8), RANKFOLD_4(as, i + 12)
#define RANKFOLD_64(as, i) RANKFOLD_16(as, i), RANKFOLD_16(as, i + 16), RANKFOLD_16(as, i + 32), RANKFOLD_16(as, i + 48)
#define RANKFOLD_WGMMA(as, types, options)                                                                       \
  asm volatile("{ .reg .pred adds; setp.eq.b32 adds, %130, 0; wgmma.mma_async.sync.aligned.m64n256" types        \
               " "                                                                                               \
               "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                         \
               "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "                \
               "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "                \
               "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "                \
               "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "                \
               "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "                \
               "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "    \
               "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127}" \
               ", %128, %129, adds" options "; }"                                                                \
               : RANKFOLD_64(as, 0), RANKFOLD_64(as, 64)                                                         \
               : "l"(left), "l"(right), "n"(int{fresh}))
  // Sums that are only written leave their registers free until then.
  if constexpr (precision == Precision::int8 && fresh) RANKFOLD_WGMMA("=r", "k32.s32.s8.s8", "");
  if constexpr (precision == Precision::int8 && !fresh) RANKFOLD_WGMMA("+r", "k32.s32.s8.s8", "");
  if constexpr (precision == Precision::float16 && fresh) RANKFOLD_WGMMA("=r", "k16.f32.f16.f16", ", 1, 1, 0, 0");
  if constexpr (precision == Precision::float16 && !fresh) RANKFOLD_WGMMA("+r", "k16.f32.f16.f16", ", 1, 1, 0, 0");
}

__device__ __forceinline__ void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void end_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void wait_for_all_but_last_batch() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}
/// Naming the sums keeps the compiler from reading them earlier.
__device__ __forceinline__ void wait_for_products(std::uint32_t (&sums)[lane_products]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : RANKFOLD_64("+r", 0), RANKFOLD_64("+r", 64)::"memory");
}

}  // namespace rankfold::topk::hopper
