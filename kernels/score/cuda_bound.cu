// The float16 bound on scores: rescales rows for the matrix product, and lists the pairs that its result cannot rule
// out. docs/score-bound.md proves the bound, and names things as they are named here.

#include <cuda_fp16.h>

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
#include "kernels/score/cuda_chunks.cuh"
#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {
namespace {

constexpr int block_threads = 128;
constexpr int block_warps = block_threads / warp_size;
constexpr Index direction_sample = 512;  // Any direction gives a true bound, so a sample of the probes will do.
constexpr int filter_probes = 32;        // Probes that a block of the filter takes.
constexpr int filter_rows = 4;           // Gallery rows that each of its threads takes.

// The warp walks a member backwards, 32 chunks at a time, so that sums over earlier lanes are sums over later chunks.
__device__ int chunk_of_lane(int end) { return end - 1 - lane_number(); }

// Unlike `warp_sum`, this leaves `rescale_kernel` few enough registers for 12 blocks on a multiprocessor.
__device__ __forceinline__ double total_of(double value) {
  double total = 0;
  sum_through(value, total);
  return total;
}

// One warp a member.
__global__ void direction_kernel(Layout layout, Packed probes, Direction* directions) {
  const Index member_start = Index{blockIdx.x} * layout.chunks;
  const Index stride = ceil_div(probes.count, direction_sample);
  double later_squares = 0;
  for (int end = layout.chunks; end > 0; end -= warp_size) {
    const int chunk = chunk_of_lane(end);
    double sum = 0;
    for (Index probe = 0; chunk >= 0 && probe < probes.count; probe += stride) {
      sum += probes.weights[probe * layout.item_chunks() + member_start + chunk];
    }
    const double squares = sum_through(sum * sum, later_squares);
    if (chunk >= 0) directions[member_start + chunk] = {sum, squares > 0 ? 1 / sqrt(squares) : 0};
  }
}

// Writes a chunk times `factor` as float16, and returns the sum of the squares of what that rounding lost.
__device__ float write_rescaled(int4 chunk, float factor, int4* out) {
  const int words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
  alignas(16) __half2 halves[chunk_dims / 2];
  float lost = 0;
#pragma unroll
  for (int i = 0; i < chunk_dims / 2; ++i) {
    const float low = static_cast<std::int8_t>(words[i / 2] >> (i % 2 * 16));
    const float high = static_cast<std::int8_t>(words[i / 2] >> (i % 2 * 16 + 8));
    halves[i] = __floats2half2_rn(low * factor, high * factor);
    const float low_lost = fmaf(low, factor, -__low2float(halves[i]));
    const float high_lost = fmaf(high, factor, -__high2float(halves[i]));
    lost = fmaf(low_lost, low_lost, fmaf(high_lost, high_lost, lost));
  }
  out[0] = reinterpret_cast<const int4*>(halves)[0];
  out[1] = reinterpret_cast<const int4*>(halves)[1];
  return lost;
}

// One warp a row.
__global__ void __launch_bounds__(block_threads)
    rescale_kernel(Layout layout, Packed items, const Direction* directions, int4* halves, RowBound* bounds) {
  const Index row = Index{blockIdx.x} * block_warps + warp_number();
  if (row >= items.count) return;
  const Index row_start = row * layout.item_chunks();

  double weight_squares = 0;
  for (Index chunk = lane_number(); chunk < layout.item_chunks(); chunk += warp_size) {
    const double weight = items.weights[row_start + chunk];
    weight_squares = fma(weight, weight, weight_squares);
  }
  const double scale = row_scale(total_of(weight_squares));
  const double shrink = 1 / scale;

  RowSquares own;
  for (Index member_start = 0; member_start < layout.item_chunks(); member_start += layout.chunks) {
    double later_squares = 0;
    double later_products = 0;
    for (int end = layout.chunks; end > 0; end -= warp_size) {
      const bool live = chunk_of_lane(end) >= 0;
      const Index chunk = member_start + max(chunk_of_lane(end), 0);
      const int4 values = load_chunk(items.values, row_start + chunk);
      const Direction direction = directions[chunk];
      const double weight = live ? items.weights[row_start + chunk] : 0;
      const double squares = sum_through(weight * weight, later_squares);
      const double along = sum_through(weight * direction.component, later_products) * direction.inverse_norm;
      if (!live) continue;
      const double value_squares = dot_chunks(values, values, 0);
      own.whole += value_squares * squares;
      own.rest += value_squares * fmax(squares - along * along, 0.0);
      const bool dropped = fabs(along * shrink) < least_factor;
      const float factor = dropped ? 0 : static_cast<float>(along * shrink);
      const float lost = write_rescaled(values, factor, halves + 2 * (row_start + chunk));
      own.lost += dropped ? value_squares * along * along : lost * scale * scale;
    }
  }
  const RowSquares all{total_of(own.whole), total_of(own.rest), total_of(own.lost)};
  if (lane_number() == 0) bounds[row] = row_bound(all, scale, layout.item_bytes());
}

__device__ void keep(const Survivors& survivors, Index probe, Index row) {
  const Index order = atomicAdd(survivors.found, 1ULL);
  if (order >= survivors.count) return;
  const Index place = probe * survivors.pitch + atomicAdd(survivors.counts + probe, 1);
  survivors.rows[place] = static_cast<int>(row);
  survivors.places[order] = place;
}

__global__ void __launch_bounds__(block_threads)
    filter_kernel(Estimates estimates, select::Selection selection, Lists lists, Index first_row, Survivors survivors) {
  __shared__ RowBound probe_bounds[filter_probes];
  __shared__ Match lasts[filter_probes];
  const Index first_probe = Index{blockIdx.x} * filter_probes;
  const int probes = static_cast<int>(min(lists.probes - first_probe, Index{filter_probes}));
  if (threadIdx.x < probes) {
    probe_bounds[threadIdx.x] = estimates.probe_bounds[first_probe + threadIdx.x];
    lasts[threadIdx.x] = lists.of(first_probe + threadIdx.x).last();
  }
  __syncthreads();
  const Index row = (Index{blockIdx.y} * block_threads + threadIdx.x) * filter_rows;
  // Once the list has overflowed, the exact kernel will take the whole block.
  if (row >= estimates.rows || static_cast<Index>(__ldcg(survivors.found)) > survivors.count) return;

  RowBound row_bounds[filter_rows];
#pragma unroll
  for (int i = 0; i < filter_rows; ++i) row_bounds[i] = estimates.row_bounds[min(row + i, estimates.rows - 1)];
  const auto* products = reinterpret_cast<const float4*>(estimates.products + first_probe * estimates.pitch + row);
  float4 next = __ldcs(products);
  for (int probe = 0; probe < probes; ++probe) {
    const float four[filter_rows] = {next.x, next.y, next.z, next.w};
    if (probe + 1 < probes) next = __ldcs(products + (probe + 1) * (estimates.pitch / filter_rows));
#pragma unroll
    for (int i = 0; i < filter_rows; ++i) {
      const Match at_best{greatest_score(four[i], row_bounds[i], probe_bounds[probe]), first_row + row + i};
      if (selection.admits(first_probe + probe, at_best, lasts[probe]) && row + i < estimates.rows) {
        keep(survivors, first_probe + probe, row + i);
      }
    }
  }
}

}  // namespace

void find_directions(const Gpu& gpu, const Layout& layout, Packed probes, Direction* directions) {
  launch(gpu, "bounding scores", direction_kernel, {layout.members, warp_size}, layout, probes, directions);
}

void rescale(const Gpu& gpu, const Layout& layout, Packed items, const Direction* directions, Rescaled into) {
  launch(gpu, "bounding scores", rescale_kernel, {ceil_div(items.count, block_warps), block_threads}, layout, items,
         directions, reinterpret_cast<int4*>(into.values), into.bounds);
}

Index find_survivors(const Gpu& gpu, const Estimates& estimates, const select::Selection& selection, Lists lists,
                     Index first_row, const Survivors& survivors) {
  gpu.set_bytes(survivors.found, 0, sizeof(*survivors.found));
  gpu.set_bytes(survivors.counts, 0, lists.probes * sizeof(*survivors.counts));
  const Grid grid{.blocks = ceil_div(lists.probes, filter_probes),
                  .block_threads = block_threads,
                  .block_rows = ceil_div(estimates.rows, block_threads * filter_rows)};
  launch(gpu, "bounding scores", filter_kernel, grid, estimates, selection, lists, first_row, survivors);
  Index found = 0;
  gpu.download(&found, survivors.found, sizeof(found));
  return found;
}

}  // namespace rankfold::score
