// Every score of many probes: int8 tensor cores for the dot products, the float64 pipe for the weights.
//
// One m16n8k16 instruction adds one chunk to 128 running dot products, which never leave their registers. What remains
// for each pair and segment is a conversion and two float64 operations, and reading their operands binds the kernel.

#include <cooperative_groups.h>
#include <cuda/barrier>

#include "kernels/score/cuda_steps.hpp"
#include "kernels/score/cuda_warp.cuh"

namespace rankfold::score {
namespace {

// A warp's share of a block's pairs. Any more, and the compiler has no registers left to overlap their steps.
constexpr int warp_probes = 64;
constexpr int warp_rows = 24;
constexpr int stage_count = 4;
constexpr int block_threads = 32 * (panel_probes / warp_probes) * (panel_gallery_rows / warp_rows);
constexpr int probe_fragments = warp_probes / 16;
constexpr int row_fragments = warp_rows / 8;

// Converting a dot product to float64 takes as long as four multiplications, though in a unit of its own, so only odd
// gallery rows do it. For even rows the dot product starts at 2^31; as the low word of a double it then reads
// (2^31 + dot) * 2^-1074, and one fma both takes the bias off and multiplies, with the single rounding of `dot *
// weight`. Powers of two in the weights undo the 2^-1074, and are chosen so that every valid weight and term stays
// normal.
constexpr unsigned dot_bias = 1U << 31;
constexpr double dot_bias_as_double = 0x1p-1043;
constexpr double probe_scale = 0x1p384;
constexpr double odd_row_scale = 0x1p-384;
constexpr double even_row_scale = 0x1p690;

struct Stage {
  ProbePanel probes;
  GalleryPanel gallery;
};

// Rows past the end repeat the last, and their scores are dropped.
template <int rows>
__global__ void arrange_kernel(Packed items, Index item_chunks, Panel<rows>* panels, bool of_probes) {
  const Index groups = item_chunks / group_chunks;
  const int row = threadIdx.x / group_chunks;
  const int chunk = threadIdx.x % group_chunks;
  const Index item = min(blockIdx.x / groups * rows + row, items.count - 1);
  const Index at = item * item_chunks + blockIdx.x % groups * group_chunks + chunk;
  Panel<rows>& panel = panels[blockIdx.x];
  *reinterpret_cast<int4*>(panel.values[chunk][row]) = load_chunk(items.values, at);
  if (of_probes) {
    // A thread's two probes are 8 apart; side by side, their weights take one load.
    panel.weights[chunk][row / 16 * 16 + row % 8 * 2 + row / 8 % 2] = items.weights[at] * probe_scale;
  } else {
    panel.weights[chunk][row] = items.weights[at] * (row % 2 == 0 ? even_row_scale : odd_row_scale);
  }
}

template <int rows>
void arrange_side(const Gpu& gpu, const Layout& layout, Packed items, Panel<rows>* panels, bool of_probes) {
  arrange_kernel<<<Panel<rows>::count_for(layout, items.count), rows * group_chunks, 0, gpu.stream()>>>(
      items, layout.item_chunks(), panels, of_probes);
  check_launch("packing");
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

// A thread's pairs, as the tensor cores lay them out: [2 * (which of two probes, 8 apart) + (which of two rows)].
template <class T>
using Pairs = T[probe_fragments][row_fragments][4];

template <class Visit>
__device__ __forceinline__ void for_each_pair(Visit visit) {
#pragma unroll
  for (int i = 0; i < probe_fragments * row_fragments * 4; ++i)
    visit(i / 4 % probe_fragments, i / 4 / probe_fragments, i % 4);
}

// Where a thread stands among the block's pairs.
struct Place {
  int lane = threadIdx.x % 32;
  int probe = threadIdx.x / 32 % (panel_probes / warp_probes) * warp_probes;
  int row = threadIdx.x / 32 / (panel_probes / warp_probes) * warp_rows;
};

__device__ __forceinline__ void add_chunk(Pairs<unsigned>& dots, const Stage& stage, int chunk, Place place) {
  unsigned probes[2 * probe_fragments];
  unsigned rows[4];
#pragma unroll
  for (int i = 0; i < warp_probes / 32; ++i) {
    load_fragments(probes + 4 * i, stage.probes.values[chunk][place.probe + 32 * i + place.lane]);
  }
  load_fragments(rows, stage.gallery.values[chunk][place.row + place.lane % warp_rows]);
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
  for_each_pair([&](int m, int n, int i) {
    const double2 row = row_weights[4 * n + place.lane % 4];
    const double2 probe = probe_weights[8 * m + place.lane / 4];
    const int dot = static_cast<int>(dots[m][n][i]);
    const double weighted =
        i % 2 == 0 ? fma(__hiloint2double(0, dot), row.x, row.x * -dot_bias_as_double) : dot * row.y;
    sums[m][n][i] = fma(weighted, i / 2 == 0 ? probe.x : probe.y, sums[m][n][i]);
  });
}

// A ring of stages in shared memory, filled ahead of the block by the copy engine. A thread arrives at a stage's
// barrier a whole stage before it waits there, so warps drift apart and fill each other's stalls.
class StageRing {
 public:
  using Barrier = cuda::barrier<cuda::thread_scope_block>;

  __device__ StageRing(Stage* stages, const ProbePanel* probes, const GalleryPanel* gallery, Index groups)
      : stages_(stages), probes_(probes), gallery_(gallery), unfetched_(groups) {
    if (threadIdx.x < stage_count) init(&barrier(threadIdx.x), block_threads);
    __syncthreads();
    for (int slot = 0; slot < stage_count - 2; ++slot) fetch(slot);
    arrival_ = barrier(0).arrive();
  }

  /// Gives up the last stage, and waits for the next.
  __device__ const Stage& next() {
    current_ = (current_ + 1) % stage_count;
    barrier(current_).wait(std::move(arrival_));
    // Every thread has now started the last stage, and so is done with the one before it.
    fetch((current_ + stage_count - 2) % stage_count);
    arrival_ = barrier((current_ + 1) % stage_count).arrive();
    return stages_[current_];
  }

  static constexpr int shared_bytes = stage_count * (sizeof(Stage) + sizeof(Barrier));

 private:
  __device__ Barrier& barrier(int slot) const { return reinterpret_cast<Barrier*>(stages_ + stage_count)[slot]; }

  __device__ void fetch(int slot) {
    if (unfetched_-- <= 0) return;
    const auto block = cooperative_groups::this_thread_block();
    cuda::memcpy_async(block, &stages_[slot].probes, probes_++, cuda::aligned_size_t<16>(sizeof(ProbePanel)),
                       barrier(slot));
    cuda::memcpy_async(block, &stages_[slot].gallery, gallery_++, cuda::aligned_size_t<16>(sizeof(GalleryPanel)),
                       barrier(slot));
  }

  Stage* stages_;
  const ProbePanel* probes_;
  const GalleryPanel* gallery_;
  Index unfetched_;
  unsigned current_ = stage_count - 1;
  Barrier::arrival_token arrival_;
};

__global__ void __launch_bounds__(block_threads, 1)
    tile_kernel(Layout layout, Panels panels, double* scores, Index pitch) {
  extern __shared__ Stage stages[];
  const Index probe_tile = blockIdx.x % ceil_div(panels.probe_count, panel_probes);
  const Index row_tile = blockIdx.x / ceil_div(panels.probe_count, panel_probes);
  const Index groups = layout.item_chunks() / group_chunks;
  StageRing ring(stages, panels.probes + probe_tile * groups, panels.gallery + row_tile * groups, groups);
  const Place place;

  Pairs<double> sums = {};
  for (Index member = 0; member < layout.members; ++member) {
    Pairs<unsigned> dots;
    for_each_pair([&](int m, int n, int i) { dots[m][n][i] = i % 2 == 0 ? dot_bias : 0; });
    int segment_end = layout.segment_chunks;
    for (int group = 0; group < layout.chunks; group += group_chunks) {
      const Stage& stage = ring.next();
#pragma unroll
      for (int chunk = 0; chunk < group_chunks; ++chunk) {
        add_chunk(dots, stage, chunk, place);
        if (group + chunk + 1 == min(segment_end, layout.chunks)) {
          add_terms(sums, dots, stage, chunk, place);
          segment_end += layout.segment_chunks;
        }
      }
    }
  }

  for_each_pair([&](int m, int n, int i) {
    const Index probe = probe_tile * panel_probes + place.probe + 16 * m + place.lane / 4 + i / 2 * 8;
    const Index row = row_tile * panel_gallery_rows + place.row + 8 * n + place.lane % 4 * 2 + i % 2;
    if (probe < panels.probe_count && row < panels.rows) scores[probe * pitch + row] = sums[m][n][i];
  });
}

}  // namespace

void arrange(const Gpu& gpu, const Layout& layout, Packed probes, ProbePanel* panels) {
  arrange_side(gpu, layout, probes, panels, true);
}

void arrange(const Gpu& gpu, const Layout& layout, Packed gallery, GalleryPanel* panels) {
  arrange_side(gpu, layout, gallery, panels, false);
}

void score_panels(const Gpu& gpu, const Layout& layout, const Panels& panels, double* scores, Index pitch) {
  check_cuda(cudaFuncSetAttribute(tile_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, StageRing::shared_bytes),
             "scoring");
  const Index blocks = ceil_div(panels.probe_count, panel_probes) * ceil_div(panels.rows, panel_gallery_rows);
  tile_kernel<<<blocks, block_threads, StageRing::shared_bytes, gpu.stream()>>>(layout, panels, scores, pitch);
  check_launch("scoring");
}

}  // namespace rankfold::score
