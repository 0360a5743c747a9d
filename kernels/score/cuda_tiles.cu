// Every score of many probes: int8 tensor cores for the dot products, the float64 pipe for the weights.
//
// One m16n8k16 instruction adds one chunk to 128 running dot products, which never leave their registers. What remains
// for each pair and segment is two float64 operations, and those bind the kernel.

#include <cuda_pipeline.h>

#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {
namespace {

constexpr int tile_side = 128;   // Probes, and gallery rows, of a block.
constexpr int warp_probes = 64;  // A warp's share of them.
constexpr int warp_rows = 32;
constexpr int stage_count = 3;
constexpr int block_threads = 32 * (tile_side / warp_probes) * (tile_side / warp_rows);
constexpr int probe_fragments = warp_probes / 16;
constexpr int row_fragments = warp_rows / 8;

// One side's chunk group in shared memory. The padding spreads the rows over the banks.
struct alignas(16) Panel {
  std::int8_t values[tile_side][(group_chunks + 1) * chunk_dims];
  double weights[group_chunks][tile_side + 8];
};

struct Stage {
  Panel probes;
  Panel gallery;
};

// A thread's pairs, as the tensor cores lay them out: [2 * (which of two probes, 8 apart) + (which of two rows)].
template <class T>
using Pairs = T[probe_fragments][row_fragments][4];

// Converting an integer to float64 takes four times as long as a multiplication, so it is avoided. The running dot
// product starts at 2^31; as the low word of a double it then reads (2^31 + dot) * 2^-1074, and one fma both takes the
// bias off and multiplies by the weight, with the single rounding of `dot * weight`. The weights' scales undo 2^-1074.
constexpr unsigned dot_bias = 1U << 31;
constexpr double dot_bias_as_double = 0x1p-1043;

// Starts copying a chunk group of the block's items. Rows past the end repeat the last, and their scores are dropped.
template <bool of_probes>
__device__ void fetch(Panel& panel, const Packed& items, Index item_chunks, Index first_item, Index first_chunk) {
  const int chunk = threadIdx.x % group_chunks;
#pragma unroll
  for (int pass = 0; pass < tile_side * group_chunks / block_threads; ++pass) {
    const int row = (pass * block_threads + threadIdx.x) / group_chunks;
    const Index at = min(first_item + row, items.count - 1) * item_chunks + first_chunk + chunk;
    // A thread's two probes are 8 apart; side by side, their weights take one load.
    const int place = of_probes ? row / 16 * 16 + row % 8 * 2 + row / 8 % 2 : row;
    __pipeline_memcpy_async(&panel.values[row][chunk * chunk_dims], items.values + at * chunk_dims, chunk_dims);
    __pipeline_memcpy_async(&panel.weights[chunk][place], items.weights + at, sizeof(double));
  }
}

// Loads one chunk of 32 rows, 8 rows a register. Each lane names one row.
__device__ void load_fragments(unsigned* fragments, const std::int8_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
               : "memory");
}

__device__ void add_dots(unsigned (&dots)[4], const unsigned* probes, unsigned rows) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(dots[0]), "+r"(dots[1]), "+r"(dots[2]), "+r"(dots[3])
      : "r"(probes[0]), "r"(probes[1]), "r"(rows));
}

// Where a thread stands in the block's tile.
struct Place {
  int lane = threadIdx.x % 32;
  int probe = threadIdx.x / 32 % (tile_side / warp_probes) * warp_probes;
  int row = threadIdx.x / 32 / (tile_side / warp_probes) * warp_rows;
};

__device__ __forceinline__ void add_chunk(Pairs<unsigned>& dots, const Stage& stage, int chunk, Place place) {
  unsigned probes[2 * probe_fragments];
  unsigned rows[row_fragments];
#pragma unroll
  for (int i = 0; i < warp_probes / 32; ++i) {
    load_fragments(probes + 4 * i, &stage.probes.values[place.probe + 32 * i + place.lane][chunk * chunk_dims]);
  }
  load_fragments(rows, &stage.gallery.values[place.row + place.lane][chunk * chunk_dims]);
#pragma unroll
  for (int n = 0; n < row_fragments; ++n) {
#pragma unroll
    for (int m = 0; m < probe_fragments; ++m) add_dots(dots[m][n], probes + 2 * m, rows[n]);
  }
}

__device__ __forceinline__ void add_terms(Pairs<double>& sums, const Pairs<unsigned>& dots, const Stage& stage,
                                          int chunk, Place place) {
  const auto* probe_weights = reinterpret_cast<const double2*>(&stage.probes.weights[chunk][place.probe]);
  const auto* row_weights = reinterpret_cast<const double2*>(&stage.gallery.weights[chunk][place.row]);
#pragma unroll
  for (int n = 0; n < row_fragments; ++n) {
    const double2 row = row_weights[4 * n + place.lane % 4];
    const double2 bias{row.x * -dot_bias_as_double, row.y * -dot_bias_as_double};
#pragma unroll
    for (int m = 0; m < probe_fragments; ++m) {
      const double2 probe = probe_weights[8 * m + place.lane / 4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const double dot = __hiloint2double(0, static_cast<int>(dots[m][n][i]));
        const double weighted = i % 2 == 0 ? fma(dot, row.x, bias.x) : fma(dot, row.y, bias.y);
        sums[m][n][i] = fma(weighted, i / 2 == 0 ? probe.x : probe.y, sums[m][n][i]);
      }
    }
  }
}

template <class Visit>
__device__ __forceinline__ void for_each_pair(Visit visit) {
#pragma unroll
  for (int i = 0; i < probe_fragments * row_fragments * 4; ++i)
    visit(i / 4 / row_fragments, i / 4 % row_fragments, i % 4);
}

// With short_steps every chunk ends a segment, and the inner loop has no branch.
template <bool short_steps>
__global__ void __launch_bounds__(block_threads, 1)
    tile_kernel(Layout layout, Packed probes, Packed gallery, double* scores, Index pitch) {
  extern __shared__ Stage stages[];
  const Index probe_tiles = ceil_div(probes.count, tile_side);
  const Index first_probe = blockIdx.x % probe_tiles * tile_side;
  const Index first_row = blockIdx.x / probe_tiles * tile_side;
  const Index item_chunks = layout.item_chunks();
  const Place place;

  const auto prefetch = [&](Stage& stage, Index chunk) {
    if (chunk < item_chunks) {
      fetch<true>(stage.probes, probes, item_chunks, first_probe, chunk);
      fetch<false>(stage.gallery, gallery, item_chunks, first_row, chunk);
    }
    __pipeline_commit();
  };
  for (int i = 0; i < stage_count - 1; ++i) prefetch(stages[i], i * group_chunks);

  Pairs<double> sums = {};
  int current = 0;
  for (Index member_start = 0; member_start < item_chunks; member_start += layout.chunks) {
    Pairs<unsigned> dots;
    for_each_pair([&](int m, int n, int i) { dots[m][n][i] = dot_bias; });
    int segment_end = layout.segment_chunks;
    for (int group = 0; group < layout.chunks; group += group_chunks) {
      __pipeline_wait_prior(stage_count - 2);
      __syncthreads();
      prefetch(stages[current == 0 ? stage_count - 1 : current - 1],
               member_start + group + (stage_count - 1) * group_chunks);
#pragma unroll
      for (int chunk = 0; chunk < group_chunks; ++chunk) {
        add_chunk(dots, stages[current], chunk, place);
        if (short_steps || group + chunk + 1 == min(segment_end, layout.chunks)) {
          add_terms(sums, dots, stages[current], chunk, place);
          segment_end += layout.segment_chunks;
        }
      }
      current = current == stage_count - 1 ? 0 : current + 1;
    }
  }

  for_each_pair([&](int m, int n, int i) {
    const Index probe = first_probe + place.probe + 16 * m + place.lane / 4 + i / 2 * 8;
    const Index row = first_row + place.row + 8 * n + place.lane % 4 * 2 + i % 2;
    if (probe < probes.count && row < gallery.count) scores[probe * pitch + row] = sums[m][n][i];
  });
}

}  // namespace

void score_tiles(const Gpu& gpu, const Layout& layout, Packed probes, Packed gallery, double* scores, Index pitch) {
  constexpr int shared_bytes = stage_count * sizeof(Stage);
  const auto kernel = layout.segment_chunks == 1 ? tile_kernel<true> : tile_kernel<false>;
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes), "scoring");
  const Index blocks = ceil_div(probes.count, tile_side) * ceil_div(gallery.count, tile_side);
  kernel<<<blocks, block_threads, shared_bytes, gpu.stream()>>>(layout, probes, gallery, scores, pitch);
  check_launch("scoring");
}

}  // namespace rankfold::score
