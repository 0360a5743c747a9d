// Every score of many probes: int8 tensor cores for the dot products, the float64 pipe for the weights.
//
// One m16n8k16 instruction adds one chunk to 128 running dot products, which never leave their registers. What remains
// for each pair and segment is a conversion and two float64 operations, and reading their operands binds the kernel: an
// fma takes three cycles, or two if it shares an operand with the one before it. So the work goes in phases, each
// ordered by the weight that it uses. An H100 then reaches its power limit and slows, so fewer cycles gain less time.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/score/cuda_chunks.cuh"
#include "kernels/score/cuda_in_order.cuh"
#include "kernels/score/cuda_ring.cuh"

namespace rankfold::score {
namespace {

// A warp's share of a block's pairs. It leaves registers for three warps a scheduler, which fill each other's stalls.
constexpr int warp_probes = 32;
constexpr int warp_rows = 24;
constexpr int thread_probes = warp_probes / 8;
constexpr int thread_rows = warp_rows / 4;
constexpr int block_threads = warp_size * (panel_probes / warp_probes) * (panel_gallery_rows / warp_rows);
static_assert(block_threads >= warp_size * ShortRing::fetching_warps);

// Blocks that run together cover this many panels of probes, so that few of their reads miss the second-level cache.
constexpr unsigned band_panels = 8;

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

__device__ void set_weight(ProbePanel& panel, int chunk, int row, double weight) {
  // A thread's two probes are 8 apart; side by side, their weights take one load.
  panel.weights[chunk][row / 16 * 16 + row % 8 * 2 + row / 8 % 2] = weight * probe_scale;
}

__device__ void set_weight(GalleryPanel& panel, int chunk, int row, double weight) {
  const double scaled = weight * (row % 2 == 0 ? even_row_scale : odd_row_scale);
  panel.weights[chunk][row] = scaled;
  if (row % 2 == 0) panel.unbiasing[chunk][row / 2] = scaled * -dot_bias_as_double;
}

// Rows past the end repeat the last, and their scores are dropped.
template <class SidePanel>
__global__ void arrange_kernel(Packed items, Index item_chunks, SidePanel* panels) {
  const Index groups = item_chunks / group_chunks;
  const int row = threadIdx.x / group_chunks;
  const int chunk = threadIdx.x % group_chunks;
  const Index item = min(blockIdx.x / groups * SidePanel::rows + row, items.count - 1);
  const Index at = item * item_chunks + blockIdx.x % groups * group_chunks + chunk;
  SidePanel& panel = panels[blockIdx.x];
  *reinterpret_cast<int4*>(panel.values[chunk][row]) = load_chunk(items.values, at);
  set_weight(panel, chunk, row, items.weights[at]);
}

template <class SidePanel>
void arrange_side(const Gpu& gpu, const Layout& layout, Packed items, SidePanel* panels) {
  const Grid grid{SidePanel::count_for(layout, items.count), SidePanel::rows * group_chunks};
  launch(gpu, "packing", arrange_kernel<SidePanel>, grid, items, layout.item_chunks(), panels);
}

// A value for each of a thread's pairs, as the tensor cores lay them out: two probes by two rows in each fragment.
template <class T>
struct Pairs {
  T fragments[thread_probes / 2][thread_rows / 2][4];

  __device__ T& operator()(int probe, int row) { return fragments[probe / 2][row / 2][probe % 2 * 2 + row % 2]; }
};

template <int outer_count, int inner_count, class Visit>
__device__ __forceinline__ void unrolled(Visit visit) {
#pragma unroll
  for (int i = 0; i < outer_count * inner_count; ++i) visit(i / inner_count, i % inner_count);
}

// An element of a panel's array, as a byte offset. A shuffle hides where that came from, or the compiler would save a
// register by working it out again for every group.
template <class T>
class Offset {
 public:
  __device__ explicit Offset(int index) : bytes_(from_lane(index * int{sizeof(T)}, lane_number())) {}
  __device__ const T* in(const void* array) const {
    return reinterpret_cast<const T*>(static_cast<const char*>(array) + bytes_);
  }

 private:
  int bytes_;
};

// Where a thread's warp stands among the block's pairs, and what the thread loads of each chunk.
struct Place {
  int probe = warp_number() % (panel_probes / warp_probes) * warp_probes;
  int row = warp_number() / (panel_probes / warp_probes) * warp_rows;
  Offset<int4> probe_values{probe + lane_number()};
  Offset<int4> row_values{row + lane_number() % warp_rows};
  Offset<double2> probe_weights{probe / 2 + lane_number() / 4};
  Offset<double2> row_weights{row / 2 + lane_number() % 4};
  Offset<double> unbiasing{row / 2 + lane_number() % 4};
};

struct Chunk {
  __device__ Chunk(Group group, int chunk, Place place) {
    in_order::load_fragments(probes, place.probe_values.in(group.probes.values[chunk]));
    in_order::load_fragments(rows, place.row_values.in(group.gallery.values[chunk]));
  }

  __device__ void add_to(Pairs<unsigned>& dots) const {
    unrolled<thread_probes / 2, thread_rows / 2>(
        [&](int m, int n) { in_order::add_dots(dots.fragments[m][n], probes + 2 * m, rows[n]); });
  }

  unsigned probes[4];
  unsigned rows[4];
};

__device__ __forceinline__ void add_terms(Pairs<double>& sums, Pairs<unsigned> dots, Group group, int chunk,
                                          Place place) {
  double2 row_weights[thread_rows / 2];
  double unbiasing[thread_rows / 2];
  double2 probe_weights[thread_probes / 2];
#pragma unroll
  for (int n = 0; n < thread_rows / 2; ++n) {
    row_weights[n] = place.row_weights.in(group.gallery.weights[chunk])[4 * n];
    unbiasing[n] = place.unbiasing.in(group.gallery.unbiasing[chunk])[4 * n];
  }
#pragma unroll
  for (int m = 0; m < thread_probes / 2; ++m) {
    probe_weights[m] = place.probe_weights.in(group.probes.weights[chunk])[8 * m];
  }

  Pairs<double> terms;
  unrolled<thread_probes, thread_rows>([&](int probe, int row) {
    terms(probe, row) = row % 2 == 0 ? in_order::as_low_word(dots(probe, row)) : in_order::convert(dots(probe, row));
  });
  in_order::end_phase();
  unrolled<thread_rows, thread_probes>([&](int row, int probe) {
    double& term = terms(probe, row);
    term = row % 2 == 0 ? in_order::fma(term, row_weights[row / 2].x, unbiasing[row / 2])
                        : in_order::multiply(term, row_weights[row / 2].y);
  });
  in_order::end_phase();
  unrolled<thread_probes, thread_rows>([&](int probe, int row) {
    const double weight = probe % 2 == 0 ? probe_weights[probe / 2].x : probe_weights[probe / 2].y;
    sums(probe, row) = in_order::fma(terms(probe, row), weight, sums(probe, row));
  });
}

template <bool every_chunk_ends_a_segment, class Ring>
__device__ __forceinline__ void add_member(Pairs<double>& sums, const Layout& layout, Ring& ring, Place place) {
  Pairs<unsigned> dots;
  unrolled<thread_probes, thread_rows>([&](int probe, int row) { dots(probe, row) = row % 2 == 0 ? dot_bias : 0; });
  int segment_end = layout.segment_chunks;
  for (int first = 0; first < layout.chunks; first += group_chunks) {
    const Group group = ring.next();
#pragma unroll
    for (int chunk = 0; chunk < group_chunks; ++chunk) {
      const Chunk values(group, chunk, place);
      // The loads join the last chunk's sums, and the products do not: taking turns on the pipe costs cycles.
      if (every_chunk_ends_a_segment && chunk > 0) in_order::end_phase();
      values.add_to(dots);
      if (every_chunk_ends_a_segment || first + chunk + 1 == min(segment_end, layout.chunks)) {
        add_terms(sums, dots, group, chunk, place);
        segment_end += layout.segment_chunks;
      }
    }
  }
}

template <bool every_chunk_ends_a_segment, class Ring>
__global__ void __launch_bounds__(block_threads, 1)
    tile_kernel(Layout layout, Panels panels, double* scores, Index pitch) {
  extern __shared__ int4 shared_memory[];
  const unsigned probe_panels = ceil_div(panels.probe_count, panel_probes);
  const unsigned band_blocks = gridDim.x / probe_panels * band_panels;
  const unsigned band_start = blockIdx.x / band_blocks * band_panels;
  const unsigned band_width = min(band_panels, probe_panels - band_start);
  const Index probe_panel = band_start + blockIdx.x % band_blocks % band_width;
  const Index row_panel = blockIdx.x % band_blocks / band_width;
  const Index groups = layout.item_chunks() / group_chunks;
  Ring ring(*reinterpret_cast<typename Ring::Memory*>(shared_memory), panels.probes + probe_panel * groups,
            panels.gallery + row_panel * groups, groups);
  const Place place;

  Pairs<double> sums = {};
  for (Index member = 0; member < layout.members; ++member) {
    add_member<every_chunk_ends_a_segment>(sums, layout, ring, place);
  }

  unrolled<thread_probes, thread_rows>([&](int own_probe, int own_row) {
    const Index probe = probe_panel * panel_probes + place.probe + 8 * own_probe + lane_number() / 4;
    const Index row =
        row_panel * panel_gallery_rows + place.row + own_row / 2 * 8 + lane_number() % 4 * 2 + own_row % 2;
    if (probe < panels.probe_count && row < panels.rows) scores[probe * pitch + row] = sums(own_probe, own_row);
  });
}

template <class Ring>
void score_through(const Gpu& gpu, const Layout& layout, const Panels& panels, double* scores, Index pitch) {
  const auto kernel = layout.segment_chunks == 1 ? tile_kernel<true, Ring> : tile_kernel<false, Ring>;
  const Index blocks = ceil_div(panels.probe_count, panel_probes) * ceil_div(panels.rows, panel_gallery_rows);
  launch(gpu, "scoring", kernel, {blocks, block_threads, sizeof(typename Ring::Memory)}, layout, panels, scores, pitch);
}

}  // namespace

void arrange(const Gpu& gpu, const Layout& layout, Packed probes, ProbePanel* panels) {
  arrange_side(gpu, layout, probes, panels);
}

void arrange(const Gpu& gpu, const Layout& layout, Packed gallery, GalleryPanel* panels) {
  arrange_side(gpu, layout, gallery, panels);
}

void score_panels(const Gpu& gpu, const Layout& layout, const Panels& panels, double* scores, Index pitch) {
  const bool roomy = gpu.info().shared_bytes_per_block >= int{sizeof(LongRing::Memory)};
  (roomy ? score_through<LongRing> : score_through<ShortRing>)(gpu, layout, panels, scores, pitch);
}

}  // namespace rankfold::score
