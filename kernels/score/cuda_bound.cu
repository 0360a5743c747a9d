// The bound on scores: rescales rows for the prefilter, and lists the pairs that survive it. docs/bounds.md proves the
// bound, and names things as they are named here.

#include <cuda_fp16.h>

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/score/cuda_chunks.cuh"
#include "kernels/score/cuda_steps.hpp"

namespace rankfold::score {
namespace {

constexpr int block_threads = 128;
constexpr int block_warps = block_threads / warp_size;
constexpr Index direction_sample = 512;  // Any direction gives a true bound, so a sample of the probes will do.

// The warp walks a member backwards, 32 chunks at a time, so that sums over earlier lanes are sums over later chunks.
__device__ int chunk_of_lane(int end) { return end - 1 - lane_number(); }

// Unlike `warp_sum`, this leaves `rescale_kernel` few enough registers for 12 blocks on a multiprocessor.
__device__ __forceinline__ double total_of(double value) {
  double total = 0;
  sum_through(value, total);
  return total;
}

// One warp for each band of each member.
__global__ void direction_kernel(Layout layout, Bands bands, Packed probes, Direction* directions) {
  const Index member_start = Index{blockIdx.x} * layout.chunks;
  const Index stride = ceil_div(probes.count, direction_sample);
  const int band = blockIdx.y;
  double later_squares = 0;
  for (int end = bands.end(layout, band); end > 0; end -= warp_size) {
    const int chunk = chunk_of_lane(end);
    double sum = 0;
    for (Index probe = 0; chunk >= Bands::begin(band) && probe < probes.count; probe += stride) {
      sum += probes.weights[probe * layout.item_chunks() + member_start + chunk];
    }
    const double squares = sum_through(sum * sum, later_squares);
    if (chunk >= 0)
      directions[bands.start(layout, blockIdx.x, band) + chunk] = {sum, squares > 0 ? 1 / sqrt(squares) : 0};
  }
}

// Writes a chunk times `factor` as float16, and returns the sum of the squares of what that rounding lost.
__device__ float write_rescaled(int4 chunk, float factor, const topk::QuantisedCodes& into, Index row, Index byte) {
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
  // The second half's place differs from the first's in one bit.
  const auto first = reinterpret_cast<std::uintptr_t>(address_in(into, row, byte));
  *reinterpret_cast<int4*>(first) = reinterpret_cast<const int4*>(halves)[0];
  *reinterpret_cast<int4*>(first ^ sizeof(int4)) = reinterpret_cast<const int4*>(halves)[1];
  return lost;
}

// One warp a row.
template <bool is_cut>
__global__ void __launch_bounds__(block_threads)
    rescale_kernel(Layout layout, Bands given, Packed items, const Direction* directions, topk::QuantisedCodes into) {
  const Bands bands = is_cut ? given : Bands{};
  const Index row = Index{blockIdx.x} * block_warps + warp_number();
  if (row >= items.count) {
    if (lane_number() == 0) into.bounds.set(row, topk::absent_row());
    for (Index byte = lane_number() * sizeof(int4); byte < into.row_bytes; byte += warp_size * sizeof(int4)) {
      *reinterpret_cast<int4*>(address_in(into, row, byte)) = {};
    }
    return;
  }
  const Index row_start = row * layout.item_chunks();

  double weight_squares = 0;
  for (Index chunk = lane_number(); chunk < layout.item_chunks(); chunk += warp_size) {
    const double weight = items.weights[row_start + chunk];
    weight_squares = fma(weight, weight, weight_squares);
  }
  const double scale = row_scale(total_of(weight_squares));
  const double shrink = 1 / scale;

  RowSquares own;
  for (int part = 0; part < layout.members * (bands.cuts + 1); ++part) {
    const int member = part / (bands.cuts + 1), band = part % (bands.cuts + 1);
    double later_squares = 0;
    double later_products = 0;
    for (int end = bands.end(layout, band); end > 0; end -= warp_size) {
      const bool live = chunk_of_lane(end) >= 0;
      const Index stored = row_start + Index{member} * layout.chunks + max(chunk_of_lane(end), 0);
      const Index chunk = bands.start(layout, member, band) + max(chunk_of_lane(end), 0);
      const int4 values = load_chunk(items.values, stored);
      const Direction direction = directions[chunk];
      const double weight = chunk_of_lane(end) >= Bands::begin(band) ? items.weights[stored] : 0;
      const double squares = sum_through(weight * weight, later_squares);
      const double along = sum_through(weight * direction.component, later_products) * direction.inverse_norm;
      if (!live) continue;
      const double value_squares = dot_chunks(values, values, 0);
      own.whole += value_squares * squares;
      own.rest += value_squares * fmax(squares - along * along, 0.0);
      const bool dropped = fabs(along * shrink) < least_factor;
      const float factor = dropped ? 0 : static_cast<float>(along * shrink);
      const float lost = write_rescaled(values, factor, into, row, chunk * chunk_dims * sizeof(Half));
      own.lost += dropped ? value_squares * along * along : lost * scale * scale;
    }
  }
  const RowSquares all{total_of(own.whole), total_of(own.rest), total_of(own.lost)};
  if (lane_number() == 0) into.bounds.set(row, row_bound(all, scale, bands.columns(layout)));
}

__global__ void __launch_bounds__(block_threads)
    pruning_thresholds_kernel(Lists lists, double min_score, topk::Survivors table) {
  const Index probe = Index{blockIdx.x} * block_threads + threadIdx.x;
  table.pruning_thresholds[probe] =
      probe < lists.probes ? topk::rounded_down(max(lists.of(probe).last().score, min_score)) : NAN;
  table.counts[probe] = 0;
}

// One warp a probe.
__global__ void __launch_bounds__(block_threads) list_kernel(Index probes, Survivors survivors) {
  const Index probe = Index{blockIdx.x} * block_warps + warp_number();
  const int count = probe < probes ? survivors.table.counts[probe] : 0;
  if (count == 0) return;
  const Index first = from_lane(lane_number() == 0 ? atomicAdd(survivors.found, count) : 0, 0);
  for (int slot = lane_number(); slot < count && first + count <= survivors.count; slot += warp_size) {
    survivors.places[first + slot] = probe * survivors.table.capacity + slot;
  }
}

}  // namespace

void find_directions(const Gpu& gpu, const Layout& layout, Bands bands, Packed probes, Direction* directions) {
  launch(gpu, "bounding scores", direction_kernel,
         {.blocks = layout.members, .block_threads = warp_size, .block_rows = bands.cuts + 1}, layout, bands, probes,
         directions);
}

void rescale(const Gpu& gpu, const Layout& layout, Bands bands, Packed items, const Direction* directions,
             const topk::QuantisedCodes& into) {
  launch(gpu, "bounding scores", bands.cuts > 0 ? rescale_kernel<true> : rescale_kernel<false>,
         {into.rows / block_warps, block_threads}, layout, bands, items, directions, into);
}

Index find_survivors(const Gpu& gpu, const topk::QuantisedCodes& probes, const topk::QuantisedCodes& gallery,
                     double min_score, Lists lists, const Survivors& survivors) {
  gpu.set_bytes(survivors.found, 0, sizeof(*survivors.found));
  launch(gpu, "bounding scores", pruning_thresholds_kernel, {probes.rows / block_threads, block_threads}, lists,
         min_score, survivors.table);
  topk::prefilter(gpu, probes, gallery, survivors.table);
  launch(gpu, "bounding scores", list_kernel, {ceil_div(lists.probes, block_warps), block_threads}, lists.probes,
         survivors);
  Index found = 0;
  gpu.download(&found, survivors.found, sizeof(found));
  return found;
}

}  // namespace rankfold::score
