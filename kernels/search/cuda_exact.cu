// The keys in float64: of the sieve's survivors, and of all pairs where the sieve is no use.

#include <bit>

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
#include "kernels/search/cuda_steps.hpp"

namespace rankfold::search {
namespace {

constexpr const char* doing = "computing pairs";

__device__ __forceinline__ double value_at(const Stored& rows, Index row, Index dim) {
  const Index element = row * rows.dims + dim;
  return rows.unit(row) * visit(rows.dtype, [&]<class T>(T) {
           return static_cast<double>(static_cast<const T*>(rows.values)[element]);
         });
}

// Survivors. Each lane sums one pair, and the warp reads their rows together, through shared memory.

constexpr int survivor_warps = 2;
constexpr int rows_at_once = 16;

/// `Held` holds the gallery's values exactly. Memory serves scattered rows at full speed in pieces of 256 bytes.
template <class Held>
struct Chunk {
  static constexpr int dims = 256 / sizeof(Held);
  static constexpr int per_lane = dims / warp_size;

  Held rows[warp_size][dims + 1];
  double probe[dims];

  /// Of the probe, and of the first `count` lanes' rows, from dimension `start` on.
  __device__ void read(const Stored& probes, Index which, const Stored& gallery, int own_row, int count, Index start) {
    Index own_dims[per_lane];
    double own_probe[per_lane];
    for (int k = 0; k < per_lane; ++k) {
      own_dims[k] = min(start + k * warp_size + lane_number(), gallery.dims - 1);
      own_probe[k] = value_at(probes, which, own_dims[k]);
    }
    visit(gallery.dtype, [&]<class T>(T) {
      if constexpr (sizeof(T) <= sizeof(Held)) {
#pragma unroll 1
        for (int first = 0; first < count; first += rows_at_once) {
          T values[rows_at_once][per_lane];
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            const T* row = static_cast<const T*>(gallery.values) + from_lane(own_row, first + i) * gallery.dims;
            for (int k = 0; k < per_lane; ++k) values[i][k] = row[own_dims[k]];
          }
#pragma unroll
          for (int i = 0; i < rows_at_once; ++i) {
            for (int k = 0; k < per_lane; ++k)
              rows[first + i][k * warp_size + lane_number()] = static_cast<Held>(values[i][k]);
          }
        }
      }
    });
    for (int k = 0; k < per_lane; ++k) probe[k * warp_size + lane_number()] = own_probe[k];
  }
};

template <bool l2, class Held>
__global__ void __launch_bounds__(survivor_warps* warp_size)
    survivors_kernel(Sifting sifting, Stored probes, Stored gallery) {
  __shared__ Chunk<Held> chunks[survivor_warps];
  Chunk<Held>& chunk = chunks[warp_number()];
  const Index probe = sifting.open[blockIdx.x];
  const int survivors = sifting.survivors.counts[probe];
  for (int first = blockIdx.y * blockDim.x + warp_number() * warp_size; first < survivors;
       first += gridDim.y * blockDim.x) {
    const int count = min(survivors - first, warp_size);
    const int own = min(lane_number(), count - 1);
    const Index place = probe * sifting.survivors.capacity + first + own;
    const int row = sifting.survivors.rows[place];
    const double unit = !l2 && std::is_same_v<Held, double> ? gallery.unit(row) : 1;
    double sum = 0, row_squares = 0, probe_squares = 0;
    for (Index start = 0; start < gallery.dims; start += chunk.dims) {
      const int dims = static_cast<int>(min(gallery.dims - start, Index{chunk.dims}));
      chunk.read(probes, probe, gallery, row, count, start);
      __syncwarp();
#pragma unroll 8
      for (int i = 0; i < dims; ++i) {
        const double value = chunk.rows[own][i] * unit;
        sum = add_term<l2>(sum, value, chunk.probe[i]);
        if (l2) continue;
        row_squares = add_product(row_squares, value, value);
        probe_squares = add_product(probe_squares, chunk.probe[i], chunk.probe[i]);
      }
      __syncwarp();
    }
    if (lane_number() < count) sifting.keys[place] = key_of<l2>(sifting.frame.measure, sum, row_squares, probe_squares);
  }
}

template <bool l2>
auto survivors_kernel_for(DType gallery) {
  return gallery == DType::float32 || size_of(gallery) <= 2 ? survivors_kernel<l2, float>
                                                            : survivors_kernel<l2, double>;
}

// All pairs. Both sides are arranged in panels, dimension by dimension, and a block takes a panel of each.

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
        which < count && dim < rows.dims ? value_at(rows, chosen[which], dim) : 0;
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

// Equal rows. They tie, which no sieve can settle, and some galleries are full of them. A warp takes a row.

constexpr int row_warps = 8;

__device__ Index row_of_warp() { return Index{blockIdx.x} * row_warps + warp_number(); }

__global__ void __launch_bounds__(row_warps* warp_size) hash_kernel(Stored rows, DenseRoom room) {
  const Index row = row_of_warp();
  if (row >= rows.count) return;
  unsigned long long hash = 0;
  for (Index dim = lane_number(); dim < rows.dims; dim += warp_size) {
    const unsigned long long mixed = (bits_as<unsigned long long>(value_at(rows, row, dim)) ^ dim) * 0x9e3779b97f4a7c15;
    hash += (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
  }
  const auto slot = static_cast<int>(warp_sum(hash) >> 32 & (room.slots - 1));
  if (lane_number() > 0) return;
  room.slot_of_row[row] = slot;
  atomicMin(reinterpret_cast<unsigned*>(room.firsts + slot), static_cast<unsigned>(row));
}

// A row that equals the first in its slot gets the column -1 for now.
__global__ void __launch_bounds__(row_warps* warp_size) distinguish_kernel(Stored rows, DenseRoom room) {
  const Index row = row_of_warp();
  if (row >= rows.count) return;
  const Index first = room.firsts[room.slot_of_row[row]];
  bool equal = first != row;
  for (Index dim = lane_number(); equal && dim < rows.dims; dim += warp_size)
    equal = value_at(rows, row, dim) == value_at(rows, first, dim);
  const bool repeats = __all_sync(whole_warp, equal);
  if (lane_number() > 0) return;
  const int column = repeats ? -1 : atomicAdd(room.distinct_count, 1);
  room.columns[row] = column;
  if (!repeats) room.distinct[column] = static_cast<int>(row);
}

__global__ void __launch_bounds__(block_threads) share_columns_kernel(Index rows, DenseRoom room) {
  const Index row = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (row < rows && room.columns[row] < 0) room.columns[row] = room.columns[room.firsts[room.slot_of_row[row]]];
}

}  // namespace

void compute_survivors(const Gpu& gpu, const Sifting& sifting, const Stored& probes, const Stored& gallery) {
  constexpr int threads = survivor_warps * warp_size;
  const Index blocks_to_fill_gpu = 16 * gpu.info().multiprocessors;
  const Index shares =
      std::min(ceil_div(blocks_to_fill_gpu, sifting.open.count), ceil_div(sifting.survivors.capacity, threads));
  launch(gpu, doing,
         is_l2(sifting.frame.measure) ? survivors_kernel_for<true>(gallery.dtype)
                                      : survivors_kernel_for<false>(gallery.dtype),
         {.blocks = sifting.open.count, .block_threads = threads, .block_rows = shares}, sifting, probes, gallery);
}

DenseRoom::DenseRoom(Index probes, Index most_rows, Index dims, Scratch& memory)
    : rows(most_rows),
      depth(round_up(dims, step_dims)),
      probe_panels(memory.take<double>(round_up(probes, panel_rows) * depth)),
      row_panels(memory.take<double>(round_up(rows, panel_rows) * depth)),
      slots(static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * rows)))),
      firsts(memory.take<int>(slots)),
      slot_of_row(memory.take<int>(rows)),
      distinct_count(memory.take<int>(1)),
      distinct(memory.take<int>(rows)),
      columns(memory.take<int>(rows)) {}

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

select::Offers compute_all(const Gpu& gpu, Measure measure, ProbeSet chosen, const Stored& gallery,
                           const DenseRoom& room, double* keys) {
  const Index rows = gallery.count;
  const Grid warp_for_each{ceil_div(rows, row_warps), row_warps * warp_size};
  gpu.set_bytes(room.firsts, 0xff, room.slots * Index{sizeof(int)});
  gpu.set_bytes(room.distinct_count, 0, sizeof(int));
  launch(gpu, doing, hash_kernel, warp_for_each, gallery, room);
  launch(gpu, doing, distinguish_kernel, warp_for_each, gallery, room);
  launch(gpu, doing, share_columns_kernel, {ceil_div(rows, block_threads), block_threads}, rows, room);
  arrange(gpu, gallery, {rows, room.distinct}, room.distinct_count, room.depth, room.row_panels);
  const Grid grid{.blocks = ceil_div(rows, panel_rows),
                  .block_threads = block_threads,
                  .block_rows = ceil_div(chosen.count, panel_rows)};
  launch(gpu, doing, is_l2(measure) ? panels_kernel<true> : panels_kernel<false>, grid, measure, room, chosen.count,
         keys, rows);
  return {.scores = keys,
          .pitch = rows,
          .count = rows,
          .columns = room.columns,
          .probes = chosen.list,
          .listed_probes = chosen.count};
}

}  // namespace rankfold::search
