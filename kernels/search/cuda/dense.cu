// The keys of all pairs, in float64, for where the prefilter is no use. Both sides are arranged in panels, dimension by
// dimension, and a block takes a panel of each.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

constexpr const char* doing = "computing pairs";
constexpr int panel_rows = dense_panel_rows;
constexpr int step_dims = 8;
constexpr int block_threads = 256;
constexpr int side_threads = 16;
constexpr int own_pairs = panel_rows / side_threads / 2;

// `listed`, if given, is how many rows the list really has.
__global__ void __launch_bounds__(panel_rows)
    arrange_kernel(Stored rows, ProbeSet chosen, const int* listed, Index depth, double* panels) {
  const Index count = listed ? *listed : chosen.count;
  const Index steps = depth / step_dims;
  const Index panel = blockIdx.x / steps, first_dim = blockIdx.x % steps * step_dims;
  const Index which = panel * panel_rows + threadIdx.x;
  if (panel * panel_rows >= count) return;
#pragma unroll 1
  for (Index dim = first_dim; dim < first_dim + step_dims; ++dim) {
    panels[(panel * depth + dim) * panel_rows + threadIdx.x] =
        which < count && dim < rows.dims ? rows.at(chosen[which], dim) : 0;
  }
}

void arrange(const Gpu& gpu, const Stored& rows, ProbeSet chosen, const int* listed, Index depth, double* panels) {
  launch(gpu, doing, arrange_kernel, {ceil_div(chosen.count, panel_rows) * (depth / step_dims), panel_rows}, rows,
         chosen, listed, depth, panels);
}

template <bool l2>
__global__ void __launch_bounds__(block_threads)
    panels_kernel(Measure measure, DenseRoom room, Index probes, double* keys, Index pitch) {
  constexpr int step_pairs = step_dims * panel_rows / 2;
  // Two steps, of the probes and of the rows.
  __shared__ double2 steps[2][2][step_dims][panel_rows / 2];
  __shared__ double squares[2][panel_rows];
  const Index first_probe = Index{blockIdx.y} * panel_rows, first_row = Index{blockIdx.x} * panel_rows;
  const Index rows = *room.distinct_count;
  if (first_row >= rows) return;
  const int side = threadIdx.x / panel_rows, place = threadIdx.x % panel_rows;
  const auto* source = reinterpret_cast<const double2*>(side == 0 ? room.probe_panels + first_probe * room.depth
                                                                  : room.row_panels + first_row * room.depth) +
                       place;
  // A wide read of shared memory takes half as long if lanes that are 1 apart, or 2 apart, read the same place.
  const int lane = lane_number();
  const int down = warp_number() / 2 * 4 + lane % 2 + lane / 4 % 2 * 2;
  const int across = warp_number() % 2 * 8 + lane / 2 % 2 + lane / 8 * 2;

  double sums[2 * own_pairs][2 * own_pairs] = {};
  double own_squares = 0;
  double2 next[step_pairs / panel_rows];
  const auto fetch = [&](Index step) {
#pragma unroll
    for (int i = 0; i < step_pairs / panel_rows; ++i) next[i] = source[step * step_pairs + i * panel_rows];
  };
  fetch(0);
  for (Index step = 0; step < room.depth / step_dims; ++step) {
    auto& current = steps[step % 2];
#pragma unroll
    for (int i = 0; i < step_pairs / panel_rows; ++i) (&current[side][0][0])[i * panel_rows + place] = next[i];
    __syncthreads();
    if (step + 1 < room.depth / step_dims) fetch(step + 1);
#pragma unroll
    for (int dim = 0; dim < step_dims; ++dim) {
      double2 left[own_pairs], right[own_pairs];
#pragma unroll
      for (int i = 0; i < own_pairs; ++i) {
        left[i] = current[0][dim][i * side_threads + down];
        right[i] = current[1][dim][i * side_threads + across];
      }
#pragma unroll
      for (int i = 0; i < 2 * own_pairs; ++i) {
#pragma unroll
        for (int turn = 0; turn < 2 * own_pairs; ++turn) {
          // To and fro, so that each product shares an operand with the one before: registers are read no faster.
          const int j = i % 2 ? 2 * own_pairs - 1 - turn : turn;
          sums[i][j] =
              add_term<l2>(sums[i][j], j % 2 ? right[j / 2].y : right[j / 2].x, i % 2 ? left[i / 2].y : left[i / 2].x);
        }
      }
      if (l2) continue;
      const double value = reinterpret_cast<const double*>(current[side][dim])[place];
      own_squares = add_product(own_squares, value, value);
    }
  }
  squares[side][place] = own_squares;
  __syncthreads();

  const auto place_of = [](int i, int thread) { return (i / 2 * side_threads + thread) * 2 + i % 2; };
#pragma unroll
  for (int pair = 0; pair < 4 * own_pairs * own_pairs; ++pair) {
    const int i = pair / (2 * own_pairs), j = pair % (2 * own_pairs);
    const int probe = place_of(i, down), row = place_of(j, across);
    const double key = key_of<l2>(measure, sums[i][j], squares[1][row], squares[0][probe]);
    if (first_probe + probe < probes && first_row + row < rows)
      keys[(first_probe + probe) * pitch + first_row + row] = key;
  }
}

}  // namespace

DenseRoom::DenseRoom(Index probes, Index most_rows, Index tile_rows, Index dims, Scratch& memory)
    : rows(most_rows),
      hashed_rows(std::min(tile_rows, std::max<Index>(2 * rows, 1 << 20))),
      depth(round_up(dims, step_dims)),
      probe_panels(memory.take<double>(round_up(probes, panel_rows) * depth)),
      row_panels(memory.take<double>(round_up(rows, panel_rows) * depth)),
      firsts(memory.take<int>(hash_slots_for(hashed_rows))),
      slot_of_row(memory.take<int>(hashed_rows)),
      distinct_count(memory.take<int>(1)),
      distinct(memory.take<int>(hashed_rows)),
      columns(memory.take<int>(hashed_rows)) {}

Index dense_rows_at_once(const Gpu& gpu, Index probes, Index most) {
  if (most <= panel_rows) return most;
  // A multiprocessor holds one block, so the last wave should be nearly full.
  const auto waves_for = [&](Index panels) {
    return ceil_div(panels * ceil_div(probes, panel_rows), gpu.info().multiprocessors);
  };
  const Index most_panels = most / panel_rows;
  Index best = most_panels;
  for (Index panels = best - 1; panels > most_panels * 7 / 8; --panels) {
    if (waves_for(panels) * best < waves_for(best) * panels) best = panels;
  }
  return best * panel_rows;
}

void arrange_probes(const Gpu& gpu, const Stored& probes, ProbeSet chosen, const DenseRoom& room) {
  arrange(gpu, probes, chosen, nullptr, room.depth, room.probe_panels);
}

topk::Offers compute_all(const Gpu& gpu, Measure measure, ProbeSet chosen, const Stored& gallery, const DenseRoom& room,
                         Index columns, double* keys) {
  arrange(gpu, gallery, {columns, room.distinct}, room.distinct_count, room.depth, room.row_panels);
  const Grid grid{.blocks = ceil_div(columns, panel_rows),
                  .block_threads = block_threads,
                  .block_rows = ceil_div(chosen.count, panel_rows)};
  launch(gpu, doing, is_l2(measure) ? panels_kernel<true> : panels_kernel<false>, grid, measure, room, chosen.count,
         keys, columns);
  return {.scores = keys, .pitch = columns, .count = gallery.count, .columns = room.columns, .probes = chosen};
}

}  // namespace rankfold::search
