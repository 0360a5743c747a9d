#pragma once

// A warp's products of slabs in shared memory, on the tensor cores of any card.

#include <cstdint>

#include "core/gpu/cuda_warp.cuh"
#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::topk {

/// 16 rows by 32 bytes, as four quarters: the first 8 rows and the last, for the first 16 bytes and then the last.
struct Fragment {
  std::uint32_t quarters[4];

  Fragment() = default;
  __device__ Fragment(const std::byte* slab, int row, int byte) {
    const auto address = static_cast<unsigned>(
        __cvta_generic_to_shared(slab + place_in_slab(row + lane_number() % 16, byte + lane_number() / 16 * 16)));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quarters[0]), "=r"(quarters[1]), "=r"(quarters[2]), "=r"(quarters[3])
                 : "r"(address)
                 : "memory");
  }
};

/// Adds the products of the probes with 8 rows, whose bytes are in `first` and `second`.
template <Precision precision>
__device__ void multiply(std::uint32_t* sums, const Fragment& probes, std::uint32_t first, std::uint32_t second) {
#define RANKFOLD_MMA(code)                                                                                  \
  asm(code                                                                                                  \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                                          \
      : "r"(probes.quarters[0]), "r"(probes.quarters[1]), "r"(probes.quarters[2]), "r"(probes.quarters[3]), \
        "r"(first), "r"(second))
#if __CUDA_ARCH__ >= 800
#define RANKFOLD_OPERANDS " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
  if constexpr (precision == Precision::int8) {
    RANKFOLD_MMA("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32" RANKFOLD_OPERANDS);
  } else {
    RANKFOLD_MMA("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" RANKFOLD_OPERANDS);
  }
#else
  if constexpr (precision == Precision::int8) {
    RANKFOLD_MMA(
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};");
  } else {
    RANKFOLD_MMA(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};");
  }
#endif
}

}  // namespace rankfold::topk
