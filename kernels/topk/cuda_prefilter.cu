// The prefilter for any card: a block takes a slab of each side at a time, and each of its warps 16 of the probes.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/topk/cuda_mma.cuh"
#include "kernels/topk/cuda_prefilter_leaders.cuh"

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

template <class Filter>
__global__ void __launch_bounds__(block_threads, 2)
    prefilter_kernel(QuantisedCodes probes, QuantisedCodes gallery, Sweep sweep, Survivors survivors) {
  extern __shared__ int4 shared[];
  auto& memory = *reinterpret_cast<Memory*>(shared);
  Filter warp_filter(memory.trays[warp_number()], survivors, gallery.bounds);
  Slices<Filter::precision, slab_rows / 2> slices;
  const int steps = static_cast<int>(probes.row_bytes / slab_row_bytes);
  sweep.take_turns<Filter::keeps_probes>(blockIdx.x, gridDim.x, [&](int probe_block, int row_block) {
    const int first_probe = probe_block * slab_rows, first_row = row_block * slab_rows;
    std::uint32_t products[slab_rows / 2];
    for (int first = 0; first < steps; first += slices.steps) {
      for (std::uint32_t& product : products) product = 0;
      const int end = min(first + slices.steps, steps);
      for (int step = first; step < end; ++step) {
        __syncthreads();
        copy_slab(memory.probes, slab_of(probes, first_probe, step));
        copy_slab(memory.gallery, slab_of(gallery, first_row, step));
        __syncthreads();
        multiply_slabs<Filter::precision>(memory, products);
      }
      slices.add_up(products, first == 0, end == steps);
    }
    warp_filter.begin(probes.bounds, first_probe + warp_number() * warp_probes, first_row);
    warp_filter.filter(products, gallery.bounds.from(first_row), first_row);
  });
  warp_filter.finish();
}

}  // namespace

void prefilter(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
               const Survivors& survivors) {
  if (!prefilter_on_sm90a(gpu, probes, gallery, survivors)) prefilter_on_any_card(gpu, probes, gallery, survivors);
}

void prefilter_on_any_card(const Gpu& gpu, const QuantisedCodes& probes, const QuantisedCodes& gallery,
                           const Survivors& survivors) {
  const auto kernel = with_filter(probes.precision, survivors,
                                  []<class Filter>(std::type_identity<Filter>) { return prefilter_kernel<Filter>; });
  const Sweep sweep{static_cast<int>(probes.rows / slab_rows), static_cast<int>(gallery.rows / slab_rows), band_slabs};
  const int blocks = std::min(sweep.size(), resident_blocks(gpu, kernel, block_threads, sizeof(Memory)));
  launch(gpu, "prefiltering pairs", kernel, {blocks, block_threads, sizeof(Memory)}, probes, gallery, sweep, survivors);
}

}  // namespace rankfold::topk
