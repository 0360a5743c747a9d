// Scores pair by pair, straight from the int8 rows: for a few probes, and for the pairs that a bound left.
//
// Default gallery weights are worked out on the way, so a gallery row is read once and nothing is written but its
// score. A few lanes share a row: each takes one chunk group, and the float64 sum passes from lane to lane in order.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/score/cuda_chunks.cuh"
#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {
namespace {

constexpr int block_threads = 128;
constexpr int row_lanes = 4;       // Lanes that share a gallery row.
constexpr int probes_at_once = 4;  // Probes that share the work on a row's weights.

// A lane's chunk group of a gallery row, and the weights that go with it.
struct RowPiece {
  int4 values[group_chunks] = {};
  double weights[group_chunks] = {};
};

// `squares` is the member's sum of squares so far. A lane past the member's end is not `live`, and holds zeros.
__device__ __forceinline__ RowPiece load_piece(const Packed& gallery, Index chunk, bool live, int& squares) {
  RowPiece piece;
#pragma unroll
  for (int i = 0; i < group_chunks; ++i) {
    if (live) piece.values[i] = load_chunk(gallery.values, chunk + i);
  }
  if (gallery.weights) {
#pragma unroll
    for (int i = 0; i < group_chunks; ++i) {
      if (live) piece.weights[i] = __ldg(gallery.weights + chunk + i);
    }
    return piece;
  }
  int running[group_chunks];
#pragma unroll
  for (int i = 0; i < group_chunks; ++i) {
    running[i] = dot_chunks(piece.values[i], piece.values[i], i == 0 ? 0 : running[i - 1]);
  }
  const int before = sum_before<row_lanes>(running[group_chunks - 1], squares);
  // A chunk that ends no segment gets a weight too, which the probe's zero cancels.
#pragma unroll
  for (int i = 0; i < group_chunks; ++i) piece.weights[i] = default_weight(before + running[i]);
  return piece;
}

// Adds the lanes' pieces to one pair's member dot product and score, which every lane of the row holds alike.
__device__ __forceinline__ void add_piece(const RowPiece& piece, const Packed& probes, Index chunk, int& dot,
                                          double& sum) {
  int running[group_chunks];
  double probe_weights[group_chunks];
#pragma unroll
  for (int i = 0; i < group_chunks; ++i) {
    running[i] = dot_chunks(piece.values[i], load_chunk(probes.values, chunk + i), i == 0 ? 0 : running[i - 1]);
  }
#pragma unroll
  for (int i = 0; i < group_chunks; i += 2) {
    const double2 two = __ldg(reinterpret_cast<const double2*>(probes.weights + chunk + i));
    probe_weights[i] = two.x;
    probe_weights[i + 1] = two.y;
  }
  const int before = sum_before<row_lanes>(running[group_chunks - 1], dot);
#pragma unroll
  for (int turn = 0; turn < row_lanes; ++turn) {
#pragma unroll
    for (int i = 0; i < group_chunks; ++i) sum = add_term(sum, before + running[i], piece.weights[i], probe_weights[i]);
    sum = from_lane(sum, turn, row_lanes);
  }
}

// One gallery row against probe_count probes from `first_probe` on. The whole warp must call it.
template <int probe_count>
__device__ __forceinline__ void score_row(const Layout& layout, const Packed& probes, Index first_probe,
                                          const Packed& gallery, Index row, double (&sums)[probe_count]) {
  const Index item_chunks = layout.item_chunks();
  const int own = threadIdx.x % row_lanes * group_chunks;
  for (Index member_start = 0; member_start < item_chunks; member_start += layout.chunks) {
    int squares = 0;
    int dots[probe_count] = {};
    for (int start = 0; start < layout.chunks; start += row_lanes * group_chunks) {
      const bool live = start + own < layout.chunks;
      const Index chunk = member_start + (live ? start + own : 0);
      RowPiece piece = load_piece(gallery, row * item_chunks + chunk, live, squares);
#pragma unroll
      for (double& weight : piece.weights) weight = live ? weight : 0;
#pragma unroll
      for (int i = 0; i < probe_count; ++i) {
        add_piece(piece, probes, min(first_probe + i, probes.count - 1) * item_chunks + chunk, dots[i], sums[i]);
      }
    }
  }
}

__device__ Index task_of_thread() { return (Index{blockIdx.x} * block_threads + threadIdx.x) / row_lanes; }

template <int probe_count>
__global__ void __launch_bounds__(block_threads)
    few_probes_kernel(Layout layout, Packed probes, Packed gallery, double* scores, Index pitch) {
  const Index row = task_of_thread();
  const Index first_probe = Index{blockIdx.y} * probe_count;
  double sums[probe_count] = {};
  score_row(layout, probes, first_probe, gallery, min(row, gallery.count - 1), sums);
  if (row >= gallery.count || threadIdx.x % row_lanes != 0) return;
#pragma unroll
  for (int i = 0; i < probe_count; ++i) {
    if (first_probe + i < probes.count) scores[(first_probe + i) * pitch + row] = sums[i];
  }
}

__global__ void __launch_bounds__(block_threads)
    listed_pairs_kernel(Layout layout, Packed probes, Packed gallery, Survivors survivors, double* scores) {
  const Index task = task_of_thread();
  const Index place = survivors.places[min(task, survivors.count - 1)];
  double sum[1] = {};
  score_row(layout, probes, place / survivors.table.capacity, gallery, survivors.table.rows[place], sum);
  if (task < survivors.count && threadIdx.x % row_lanes == 0) scores[place] = sum[0];
}

}  // namespace

void score_few(const Gpu& gpu, const Layout& layout, Packed probes, Packed gallery, double* scores, Index pitch) {
  const auto kernel = probes.count == 1 ? few_probes_kernel<1> : few_probes_kernel<probes_at_once>;
  const Grid grid{.blocks = ceil_div(gallery.count * row_lanes, block_threads),
                  .block_threads = block_threads,
                  .block_rows = ceil_div(probes.count, probes_at_once)};
  launch(gpu, "scoring", kernel, grid, layout, probes, gallery, scores, pitch);
}

void score_survivors(const Gpu& gpu, const Layout& layout, Packed probes, Packed gallery, const Survivors& survivors,
                     double* scores) {
  const Index blocks = ceil_div(survivors.count * row_lanes, block_threads);
  launch(gpu, "scoring", listed_pairs_kernel, {blocks, block_threads}, layout, probes, gallery, survivors, scores);
}

}  // namespace rankfold::score
