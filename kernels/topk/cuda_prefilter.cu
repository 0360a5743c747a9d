// The prefilter for any card: a block takes a slab of each side at a time, and each of its warps 16 of the probes.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/topk/cuda_prefilter_warps.cuh"

namespace rankfold::topk {
namespace {

constexpr int block_warps = slab_rows / warp_probes;
constexpr int block_threads = block_warps * warp_size;

struct Memory {
  alignas(16) std::byte probes[slab_bytes];
  alignas(16) std::byte gallery[slab_bytes];
  Tray trays[block_warps];
};

__device__ void copy_slab(std::byte* to, const std::byte* from) {
#pragma unroll
  for (int i = 0; i < slab_bytes / (block_threads * 16); ++i) {
    const int at = i * block_threads + threadIdx.x;
    reinterpret_cast<int4*>(to)[at] = __ldg(reinterpret_cast<const int4*>(from) + at);
  }
}

// 16 rows by 32 bytes, as four quarters: the first 8 rows and the last, for the first 16 bytes and then the last.
struct Fragment {
  std::uint32_t quarters[4];

  __device__ Fragment(const std::byte* slab, int row, int byte) {
    const auto address = static_cast<unsigned>(
        __cvta_generic_to_shared(slab + place_in_slab(row + lane_number() % 16, byte + lane_number() / 16 * 16)));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quarters[0]), "=r"(quarters[1]), "=r"(quarters[2]), "=r"(quarters[3])
                 : "r"(address)
                 : "memory");
  }
};

// Adds the products of the probes with 8 rows, whose bytes are in `first` and `second`.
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

template <Precision precision>
__device__ __forceinline__ void multiply_slabs(const Memory& memory, std::uint32_t* products) {
#pragma unroll 1
  for (int byte = 0; byte < slab_row_bytes; byte += 32) {
    const Fragment own(memory.probes, warp_number() * warp_probes, byte);
#pragma unroll
    for (int row = 0; row < slab_rows; row += 16) {
      const Fragment rows(memory.gallery, row, byte);
      multiply<precision>(products + row / 2, own, rows.quarters[0], rows.quarters[2]);
      multiply<precision>(products + row / 2 + 4, own, rows.quarters[1], rows.quarters[3]);
    }
  }
}

template <Precision precision, bool wants_best = false>
__global__ void __launch_bounds__(block_threads, 2)
    prefilter_kernel(QuantisedCodes probes, QuantisedCodes gallery, Sweep sweep, Survivors survivors) {
  extern __shared__ int4 shared[];
  auto& memory = *reinterpret_cast<Memory*>(shared);
  WarpFilter<precision, wants_best> warp_filter(memory.trays[warp_number()], survivors);
  Slices<precision, slab_rows / 2> slices;
  const int steps = static_cast<int>(probes.row_bytes / slab_row_bytes);
  for (int turn = blockIdx.x; turn < sweep.size(); turn += gridDim.x) {
    const int first_probe = sweep[turn].probe_block * slab_rows;
    const int first_row = sweep[turn].row_block * slab_rows;
    std::uint32_t products[slab_rows / 2];
    for (int first = 0; first < steps; first += slices.steps) {
      for (std::uint32_t& product : products) product = 0;
      const int end = min(first + slices.steps, steps);
      for (int step = first; step < end; ++step) {
        __syncthreads();
        copy_slab(memory.probes, slab_of(probes, first_probe, step));
        copy_slab(memory.gallery, slab_of(gallery, first_row, step));
        __syncthreads();
        multiply_slabs<precision>(memory, products);
      }
      slices.add_up(products, first == 0, end == steps);
    }
    warp_filter.begin(probes.bounds, first_probe + warp_number() * warp_probes);
    warp_filter.filter(products, gallery.bounds.from(first_row), first_row);
  }
  warp_filter.file();
}

}  // namespace

void prefilter(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
               const Survivors& survivors) {
  if (!prefilter_on_sm90a(gpu, probes, gallery, survivors)) prefilter_on_any_card(gpu, probes, gallery, survivors);
}

void prefilter_on_any_card(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
                           const Survivors& survivors) {
  const auto kernel = survivors.wants_best                  ? prefilter_kernel<Precision::float16, true>
                      : probes.precision == Precision::int8 ? prefilter_kernel<Precision::int8>
                                                            : prefilter_kernel<Precision::float16>;
  Sweep sweep{static_cast<int>(probes.rows / slab_rows), static_cast<int>(gallery.rows / slab_rows), band_slabs};
  const int blocks = std::min(sweep.size(), resident_blocks(gpu, kernel, block_threads, sizeof(Memory)));
  if (survivors.wants_best) sweep.band = blocks;
  launch(gpu, "prefiltering pairs", kernel, {blocks, block_threads, sizeof(Memory)}, probes, gallery, sweep, survivors);
}

}  // namespace rankfold::topk
