#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/quantile/selection.hpp"
#include "kernels/stats/pieces.hpp"
#include "kernels/stats/slices.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const stats::Carry&);
template void for_each(const Gpu&, Index, const stats::ClearKeys&);
template void for_each(const Gpu&, Index, const stats::FindOffsets&);
template void for_each(const Gpu&, Index, const stats::Finish&);

}  // namespace rankfold

namespace rankfold::stats {
namespace {

constexpr int block_warps = 8, block_threads = block_warps * warp_size, most_select_threads = 1024;

struct Warp {
  static constexpr int size = warp_size;

  __device__ int lane() const { return lane_number(); }
  template <class T>
  __device__ T sum(T own) const {
    return warp_sum(own);
  }
  __device__ Index max(Index own) const { return warp_max(own); }
  __device__ std::int32_t max(std::int32_t own) const { return warp_max(static_cast<unsigned>(own)); }

  __device__ void load(exact::Operand operand, Index first, Index count, double* into) const {
    visit(operand.dtype, [&]<class T>(T) {
#pragma unroll
      for (int i = 0; i < most_piece_values / size; ++i) {
        const int place = i * size + lane();
        into[i] = place < count ? static_cast<double>(static_cast<const T*>(operand.data)[first + place]) : 0;
      }
    });
  }
};

struct Block {
  unsigned counts[select_bins];
  unsigned long long leasts[most_select_threads / warp_size];

  __device__ int lane() const { return threadIdx.x; }
  __device__ int size() const { return blockDim.x; }

  template <class Word>
  __device__ Word min(Word own) {
    own = warp_min(own);
    if (size() == warp_size) return own;
    __syncthreads();
    if (lane_number() == 0) leasts[warp_number()] = own;
    __syncthreads();
    return warp_min(static_cast<Word>(leasts[lane_number() % warp_count()]));
  }

  __device__ void clear() {
    __syncthreads();
    for (int bin = lane(); bin < select_bins; bin += size()) counts[bin] = 0;
    __syncthreads();
  }

  __device__ void count(unsigned bin) { atomicAdd(counts + bin, 1U); }

  /// Every warp finds it for itself.
  __device__ Bin locate(unsigned rank) const {
    constexpr int own_bins = select_bins / warp_size;
    __syncthreads();
    Bin bin{static_cast<unsigned>(lane_number() * own_bins)};
    unsigned own = 0;
    for (int i = 0; i < own_bins; ++i) own += counts[bin.number + i];
    bin.before = sum_through(own) - own;
    const bool is_here = bin.before <= rank && rank < bin.before + own;
    while (is_here && bin.before + counts[bin.number] <= rank) bin.before += counts[bin.number++];
    bin.count = counts[bin.number];
    const int holder = __ffs(__ballot_sync(whole_warp, is_here)) - 1;
    return {from_lane(bin.number, holder), from_lane(bin.before, holder), from_lane(bin.count, holder)};
  }
};

/// A block turns a tile in shared memory, if it is the cells that lie side by side.
template <class Stored>
__global__ void __launch_bounds__(block_threads) gather_lists(const Gathering job) {
  __shared__ Stored tile[warp_size][warp_size + 1];
  const Index across = ceil_div(job.places, warp_size);
  const Index first_cell = blockIdx.x / across * warp_size, first_place = blockIdx.x % across * warp_size;
  const bool turns = job.cells > 1 && (job.places == 1 || job.cell_offsets[1] < job.place_offsets[1]);
#pragma unroll
  for (int i = 0; i < warp_size / block_warps; ++i) {
    const int row = i * block_warps + warp_number();
    const int cell = turns ? lane_number() : row, place = turns ? row : lane_number();
    if (first_cell + cell >= job.cells || first_place + place >= job.places) continue;
    tile[cell][place] = static_cast<const Stored*>(
        job.from.data)[job.cell_offsets[first_cell + cell] + job.place_offsets[first_place + place]];
  }
  __syncthreads();
  for (int row = warp_number(); row < warp_size && first_cell + row < job.cells; row += block_warps) {
    const Index place = first_place + lane_number();
    if (place < job.places)
      static_cast<Stored*>(job.lists)[(first_cell + row) * job.places + place] = tile[row][lane_number()];
  }
}

/// Neighbouring warps take different cells, so that they seldom add to the same limbs.
__global__ void __launch_bounds__(block_threads) add_pieces(const __grid_constant__ Adding job) {
  const Index task = Index{blockIdx.x} * block_warps + warp_number(), piece = task / job.sums.cells;
  if (piece < job.piece_count) PieceAdder<Warp>(job, task - piece * job.sums.cells, job.pieces[piece]).run();
}

template <class Stored>
__global__ void __launch_bounds__(most_select_threads)
    select_in_slices(const Selecting job, const SliceKeys<Stored> keys) {
  __shared__ Block block;
  select_in_slice(job, keys, blockIdx.x, block);
}

}  // namespace

void gather(const Gpu& gpu, const Gathering& job) {
  quantile::visit_bits(job.from.dtype, [&]<class Stored>(Stored) {
    launch(gpu, "gathering slices", gather_lists<Stored>,
           {ceil_div(job.cells, warp_size) * ceil_div(job.places, warp_size), block_threads}, job);
  });
}

void add(const Gpu& gpu, const Adding& job) {
  launch(gpu, "summing slices", add_pieces, {ceil_div(job.sums.cells * job.piece_count, block_warps), block_threads},
         job);
}

void select(const Gpu& gpu, const Selecting& job) {
  constexpr Index values_per_thread = 32;
  const DType dtype = job.values.values.dtype;
  const Index threads =
      std::clamp<Index>(round_up(job.longest / values_per_thread, warp_size), warp_size, most_select_threads);
  quantile::visit_bits(dtype, [&]<class Stored>(Stored) {
    launch(gpu, "finding the slices' quantiles", select_in_slices<Stored>, {job.labels * job.sums.cells, threads}, job,
           {quantile::Keying<quantile::WordFor<Stored>>::of(dtype), quantile::finite_keys(dtype)});
  });
}

}  // namespace rankfold::stats
