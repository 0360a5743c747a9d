#include "core/gpu/cuda_for_each.cuh"
#include "kernels/quantile/selection.hpp"
#include "kernels/stats/cuda_moments.cuh"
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

struct AddingWarp : Warp {
  __device__ void load(const Lists& lists, Index cell, const Segment& piece, double* into) const {
    visit(lists.values.dtype, [&]<class T>(T) {
#pragma unroll
      for (int i = 0; i < most_piece_values / size; ++i) {
        const int place = i * size + lane();
        into[i] = place < piece.count ? static_cast<double>(static_cast<const T*>(
                                            lists.values.data)[lists.offset_of(cell, piece.begin + place)])
                                      : 0;
      }
    });
  }
};

/// For a slice whose keys its registers hold. It halves their interval at each step.
template <int held>
class SelectingWarp {
 public:
  __device__ int lane() const { return lane_number(); }

  template <class Stored, class Word>
  __device__ __forceinline__ auto keys_of(const Stored* values, Index count, quantile::Keying<Word> keying) {
    const auto places = static_cast<int>(count);
    std::array<Word, held> keys;
#pragma unroll
    for (int i = 0; i < held; ++i)
      keys[i] = i * warp_size + lane() < places ? keying.key_of(values[i * warp_size + lane()]) : ~Word{0};
    // The greatest key pads them, and is never less than another.
    return [keys](const auto& take) {
#pragma unroll
      for (int i = 0; i < held; ++i) take(keys[i]);
    };
  }

  template <class Word>
  __device__ Word min(Word own) const {
    return ~warp_max(static_cast<Word>(~own));
  }

  template <class Keys, class Word>
  __device__ __forceinline__ void narrow(const Keys& for_each_key, Among<Word>& among) const {
    const auto count_below = [&](Word limit) {
      unsigned own = 0;
      for_each_key([&](Word key) { own += key < limit; });
      return warp_sum(own);
    };
    for (unsigned before = count_below(among.first); !among.is_narrow();) {
      const Word half = among.width / 2 + 1;
      const unsigned lower = count_below(among.first + half) - before;
      if (among.rank < lower) {
        among = {among.first, half - 1, among.rank, lower};
      } else {
        among = {among.first + half, among.width - half, among.rank - lower, among.count - lower};
        before += lower;
      }
    }
  }
};

struct Block {
  unsigned counts[select_bins];
  unsigned long long leasts[most_select_threads / warp_size];

  __device__ int lane() const { return threadIdx.x; }
  __device__ int size() const { return blockDim.x; }

  template <class Stored, class Word>
  __device__ __forceinline__ auto keys_of(const Stored* values, Index count, quantile::Keying<Word> keying) const {
    return [=, end = static_cast<int>(count)](const auto& take) {
      constexpr int at_once = 8;
      const int step = blockDim.x;
      for (int first = threadIdx.x; first < end; first += at_once * step) {
        Stored loaded[at_once];
#pragma unroll
        for (int i = 0; i < at_once; ++i) loaded[i] = values[::min(first + i * step, end - 1)];
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
          if (first + i * step < end) take(keying.key_of(loaded[i]));
        }
      }
    };
  }

  template <class Word>
  __device__ Word min(Word own) {
    own = warp_min(own);
    if (size() == warp_size) return own;
    __syncthreads();
    if (lane_number() == 0) leasts[warp_number()] = own;
    __syncthreads();
    return warp_min(static_cast<Word>(leasts[lane_number() % warp_count()]));
  }

  template <class Keys, class Word>
  __device__ void narrow(const Keys& keys, Among<Word>& among) {
    narrow_by_bins(keys, among, *this);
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
__device__ __forceinline__ void add_piece(const Adding& job, Index task) {
  const Index piece = task / job.sums.cells;
  if (piece < job.piece_count) PieceAdder<AddingWarp>(job, task - piece * job.sums.cells, job.pieces[piece]).run();
}

__global__ void __launch_bounds__(block_threads) add_pieces(const __grid_constant__ Adding job) {
  add_piece(job, Index{blockIdx.x} * block_warps + warp_number());
}

/// What some lanes make of a piece, the quick way.
struct Attempt {
  Float32Moments moments;
  float least = INFINITY, greatest = -INFINITY;
  /// Infinities count in the upper half.
  unsigned not_finite = 0;

  __device__ __forceinline__ void add(float value) {
    const bool is_finite = isfinite(value);
    not_finite += is_finite ? 0 : isnan(value) ? 1 : 1 << 16;
    least = fminf(least, is_finite ? value : NAN);
    greatest = fmaxf(greatest, is_finite ? value : NAN);
    moments.try_adding(is_finite ? value : 0);
  }

  __device__ __forceinline__ void include(const Attempt& other) {
    moments.include(other.moments);
    least = fminf(least, other.least);
    greatest = fmaxf(greatest, other.greatest);
    not_finite += other.not_finite;
  }

  __device__ __forceinline__ void flush(const Sums& sums, Index state) const {
    moments.flush([&](int power, double term) {
      const exact::Factor parts = exact::factor(term);
      const CellSum sum(sums, state, power);
      exact::add_magnitude(sum, parts.negative, parts.magnitude, parts.exponent);
    });
    if (not_finite != 0) {
      fetch_add(sums.words + state * sums.width() + Sums::nan_word, not_finite & 0xffff);
      fetch_add(sums.words + state * sums.width() + Sums::infinity_word, not_finite >> 16);
    }
    if (least > greatest) return;
    auto* keys = reinterpret_cast<long long*>(sums.keys + 2 * state);
    atomicMax(keys, ordered_key(greatest));
    atomicMax(keys + 1, ~ordered_key(least));
  }

  /// Of a whole slice. It may return false, and write nothing.
  __device__ __forceinline__ bool write(const Finish& finish, Index state, int count) const {
    const int nans = not_finite & 0xffff, infinities = not_finite >> 16, finite = count - nans - infinities;
    const double nan = quiet_nan<double>();
    const std::optional found = finite > 0 ? moments.estimate(finite, least == greatest) : Moments{0, nan, nan, nan};
    if (!found) return false;
    finish.write(state, nans, infinities, finite > 0 ? least : nan, finite > 0 ? greatest : nan, *found);
    finish.sums.keys[2 * state] = Sums::finished;
    return true;
  }
};

/// So many lanes take a piece: one, if the cells lie side by side. Their warp adds it up if the quick way fails.
template <class T, int lanes>
__global__ void __launch_bounds__(block_threads, 3)
    add_short_pieces(const __grid_constant__ Adding job, const __grid_constant__ Finish finish) {
  constexpr int at_once = 8;
  const Index task = (Index{blockIdx.x} * block_threads + threadIdx.x) / lanes;
  const Index number = task / job.sums.cells, cell = task - number * job.sums.cells;
  const Segment piece = number < job.piece_count ? job.pieces[number] : Segment{};
  const Lists& lists = job.values;
  const T* values = static_cast<const T*>(lists.values.data) +
                    (lists.cell_offsets ? lists.cell_offsets[cell] : cell * lists.pitch + piece.begin);
  const Index* offsets = lists.cell_offsets ? lists.place_offsets + piece.begin : nullptr;
  const auto count = static_cast<int>(piece.count);
  Attempt attempt;
  int place = lane_number() % lanes;
  for (; place + (at_once - 1) * lanes < count; place += at_once * lanes) {
    T loaded[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i)
      loaded[i] = offsets ? values[offsets[place + i * lanes]] : values[place + i * lanes];
#pragma unroll
    for (const T value : loaded) attempt.add(static_cast<float>(value));
  }
#pragma unroll 1
  for (; place < count; place += lanes) attempt.add(static_cast<float>(values[offsets ? offsets[place] : place]));
  attempt = warp_reduce<lanes>(attempt, [](Attempt own, const Attempt& other) {
    own.include(other);
    return own;
  });
  const bool leads = count > 0 && lane_number() % lanes == 0;
  const bool finishes = finish.sizes != nullptr;
  const Sums& sums = job.sums;
  const Index state = piece.label * sums.cells + cell;
  bool is_done = leads && attempt.moments.is_exact();
  if (is_done && finishes) is_done = attempt.write(finish, state, count);
  if (is_done && !finishes) attempt.flush(sums, state);
#pragma unroll 1
  for (unsigned failed = __ballot_sync(whole_warp, leads && !is_done); failed != 0; failed &= failed - 1) {
    if (const Index left = from_lane(state, __ffs(failed) - 1); finishes) {
      for (int word = lane_number(); word < sums.width(); word += warp_size) sums.words[left * sums.width() + word] = 0;
      if (lane_number() < 2) sums.keys[2 * left + lane_number()] = Sums::no_key;
      __syncwarp();
    }
    add_piece(job, from_lane(task, __ffs(failed) - 1));
  }
}

template <class Stored>
__global__ void __launch_bounds__(most_select_threads)
    select_in_slices(const Selecting job, const SliceKeys<Stored> keys) {
  __shared__ Block block;
  select_in_slice(job, keys, blockIdx.x, block);
}

template <class Stored, int held>
__global__ void __launch_bounds__(block_threads)
    select_in_short_slices(const Selecting job, const SliceKeys<Stored> keys) {
  const Index state = Index{blockIdx.x} * block_warps + warp_number();
  SelectingWarp<held> warp;
  if (state < job.labels * job.sums.cells) select_in_slice(job, keys, state, warp);
}

}  // namespace

void gather(const Gpu& gpu, const Gathering& job) {
  quantile::visit_bits(job.from.dtype, [&]<class Stored>(Stored) {
    launch(gpu, "gathering slices", gather_lists<Stored>,
           {ceil_div(job.cells, warp_size) * ceil_div(job.places, warp_size), block_threads}, job);
  });
}

void add(const Gpu& gpu, const Adding& job) { add_and_finish(gpu, job, {}); }

void add_and_finish(const Gpu& gpu, const Adding& job, const Finish& finish) {
  constexpr const char* doing = "summing slices";
  constexpr int row_lanes = 8, least_shared_piece = 64;
  const Index tasks = job.sums.cells * job.piece_count;
  if (job.weights.values.data || !is_short(job.values.values.dtype))
    return launch(gpu, doing, add_pieces, {ceil_div(tasks, block_warps), block_threads}, job);
  const bool is_shared = !job.values.is_turned &&
                         (job.values.cell_offsets || job.values.pitch == 0 || job.values.pitch >= least_shared_piece);
  visit(job.values.values.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) < 4 || std::is_same_v<T, float>) {
      launch(gpu, doing, is_shared ? add_short_pieces<T, row_lanes> : add_short_pieces<T, 1>,
             {ceil_div(tasks * (is_shared ? row_lanes : 1), block_threads), block_threads}, job, finish);
    }
  });
}

void select(const Gpu& gpu, const Selecting& job) {
  constexpr Index values_per_thread = 32;
  const DType dtype = job.values.values.dtype;
  const Index threads =
      std::clamp<Index>(round_up(job.longest / values_per_thread, warp_size), warp_size, most_select_threads);
  quantile::visit_bits(dtype, [&]<class Stored>(Stored) {
    constexpr int few = 2, several = 8;
    const Index states = job.labels * job.sums.cells;
    const bool is_held = job.longest <= several * warp_size;
    const auto kernel = !is_held                         ? select_in_slices<Stored>
                        : job.longest <= few * warp_size ? select_in_short_slices<Stored, few>
                                                         : select_in_short_slices<Stored, several>;
    launch(gpu, "finding the slices' quantiles", kernel,
           is_held ? Grid{ceil_div(states, block_warps), block_threads} : Grid{states, threads}, job,
           {quantile::Keying<quantile::WordFor<Stored>>::of(dtype), quantile::finite_keys(dtype)});
  });
}

}  // namespace rankfold::stats
