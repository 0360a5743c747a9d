// Dropping bands of rows whose boundary is a mirror. A block keeps some rows in shared memory, and writes each
// approximation's mirror images beside it. The filters then meet no boundary, and the inverse has none, so a thread
// moves only whole packets, and most of its other instructions are the multiply-adds.

#include <algorithm>
#include <utility>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/arithmetic.hpp"
#include "kernels/denoise/cuda_paths.hpp"
#include "kernels/denoise/cuda_shared.cuh"

namespace rankfold::denoise {
namespace {

/// Each length of filter has its own kernel.
constexpr int most_taps = 20;
constexpr int most_levels = 13;
/// Coefficients of each band that a thread takes at a time.
constexpr int chunk = 4;
/// A block takes up to about this much shared memory, so that several are in different phases on each multiprocessor.
constexpr Index block_bytes = 40 * kibibyte;
/// Every architecture allows this much.
constexpr Index most_block_bytes = 60 * kibibyte;
/// Every warp pays for every level, so each thread should have much to do.
constexpr Index most_bytes_per_thread = 320;
constexpr int most_threads = 256;
/// A warp's packets are served this many lanes at a time, which should be in different banks.
constexpr int lanes_served_together = 8;

/// Where a level's bands are in a row's part of shared memory. Level 0's approximation is the signal.
struct Bands {
  int length;
  int approximation;
  int detail;
  bool has_approximation;
  bool has_detail;
};

struct Block {
  Bands level[most_levels + 1];
  int levels;
  int row_bits;
  /// For the threads of each row.
  int worker_bits;
  int pitch;

  RANKFOLD_HD int rows() const { return 1 << row_bits; }
  RANKFOLD_HD int workers() const { return 1 << worker_bits; }
  RANKFOLD_HD int threads() const { return rows() << worker_bits; }
};

/// The values before an approximation, for its mirror image.
template <class Real>
constexpr int lead_of(int taps) {
  return static_cast<int>(round_up(taps - 2, Packet<Real>::size));
}

/// The coefficients of a band that a chunk of the inverse reads.
template <class Real>
constexpr int band_window_of(int taps) {
  return static_cast<int>(round_up(chunk + taps / 2 - 1, Packet<Real>::size));
}

/// Approximations alternate between two areas. The details below the finest reuse the signal's room. Returns the
/// values that a row takes.
template <class Real>
int lay_out(const Recipe& recipe, Bands* level) {
  const int taps = recipe.wavelet.taps();
  const int lead = lead_of<Real>(taps);
  const auto length = [&](int j) { return static_cast<int>(band_length(recipe, recipe.samples, j)); };
  // Chunks are read and written whole.
  const auto as_band = [&](int j) {
    const Index read = round_up(ceil_div(length(j - 1), 2), chunk) - chunk + band_window_of<Real>(taps);
    return static_cast<int>(std::max(round_up(length(j), chunk), read));
  };
  const auto as_signal = [&](int j) { return static_cast<int>(2 * round_up(length(j + 1), chunk)); };

  int areas[2] = {};
  for (int j = 1; j <= recipe.levels; ++j)
    areas[j % 2] = std::max(areas[j % 2], lead + std::max(as_band(j), j < recipe.levels ? as_signal(j) : 0));
  const auto place_detail = [&](int j, int& end) {
    level[j].has_detail = !recipe.dropped_details.has(j);
    level[j].detail = std::exchange(end, end + (level[j].has_detail ? as_band(j) : 0));
  };
  for (int j = 2; j <= recipe.levels; ++j) place_detail(j, areas[0]);
  areas[0] = std::max(areas[0], lead + as_signal(0));
  int size = areas[0] + areas[1];
  place_detail(1, size);
  for (int j = 0; j <= recipe.levels; ++j) {
    level[j].length = length(j);
    level[j].approximation = lead + j % 2 * areas[0];
    level[j].has_approximation = j < recipe.levels || !recipe.drops_approximation;
  }
  return size;
}

template <class Real>
Block plan_block(const Recipe& recipe) {
  Block block{.levels = recipe.levels};
  const int size = lay_out<Real>(recipe, block.level);
  const Index row_bytes = size * Index{sizeof(Real)};
  // With fewer rows than are served together, neighbouring chunks meet in a bank.
  const Index least_rows =
      lanes_served_together * (row_bytes + packet_bytes) <= most_block_bytes ? lanes_served_together : 1;
  block.row_bits = floor_log2(std::clamp<Index>(block_bytes / row_bytes, least_rows, warp_size));
  while (block.threads() < warp_size ||
         (block.threads() < most_threads && block.workers() * most_bytes_per_thread < row_bytes))
    ++block.worker_bits;
  const int spread = std::max(lanes_served_together >> block.row_bits, 1) * Packet<Real>::size;
  block.pitch = static_cast<int>(round_up(size + spread, 2 * spread)) - spread;
  return block;
}

template <class Real>
struct Filtering : Block {
  /// 1 if a mirror image does not repeat the sample at the end, and otherwise 0.
  int skipped;
  /// Whether rows move as packets. A row has `units` of those, or of values, and 2^32 over that is rounded up.
  bool in_packets;
  unsigned units;
  unsigned units_reciprocal;
  Filters<Real> filters;
};

template <int Count, class Real>
__device__ __forceinline__ void read(Real (&values)[Count], Place<Real> from) {
#pragma unroll
  for (int i = 0; i < Count; i += Packet<Real>::size) (from + i).load_packet(values + i);
}

template <int Count, class Real>
__device__ __forceinline__ void write(Place<Real> to, const Real (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; i += Packet<Real>::size) (to + i).store_packet(values + i);
}

/// By a block: its first `rows`, which follow one another in device memory.
template <class Unit, class Real, class Global>
__device__ __forceinline__ void transfer_units(const Filtering<Real>& job, int rows, Global* global) {
  constexpr int together = 4;
  using GlobalUnit = std::conditional_t<std::is_const_v<Global>, const Unit, Unit>;
  const Place<Unit> first{Place<Real>::of(shared_at<Real>(0) + job.level[0].approximation).address};
  const unsigned gap = job.pitch / (sizeof(Unit) / sizeof(Real)) - job.units;
  const unsigned count = rows * job.units;
#pragma unroll 1
  for (unsigned start = warp_number() * together * warp_size + lane_number(); start < count;
       start += together * blockDim.x) {
    GlobalUnit* own = reinterpret_cast<GlobalUnit*>(global) + start;
#pragma unroll
    for (unsigned i = 0; i < together * warp_size; i += warp_size) {
      if (start + i < count) transfer(first + (start + __umulhi(start + i, job.units_reciprocal) * gap) + i, own + i);
    }
  }
}

template <class Real, class Global>
__device__ __forceinline__ void transfer_rows(const Filtering<Real>& job, int rows, Global* global) {
  job.in_packets ? transfer_units<Packet<Real>>(job, rows, global) : transfer_units<Real>(job, rows, global);
}

/// A thread's part in the work on a block's rows. Neighbouring threads filter different rows, so that the coarse levels
/// idle whole warps rather than lanes.
template <int Taps, class Real>
struct RowWork {
  static constexpr int shift = Taps - 2;
  static constexpr int lead = lead_of<Real>(Taps);

  const Filtering<Real>& job;
  Place<Real> row;
  /// Its chunks of each band start here, and are `step` apart.
  int first;
  int step;
  /// Mirror images move value by value, for which neighbouring threads take the same row.
  Place<Real> mirrored_row;
  int first_mirrored;

  /// Collective: continues level j's approximation past its ends.
  __device__ __forceinline__ void mirror(int j) const {
    const int length = job.level[j].length;
    const Place<Real> values = mirrored_row + job.level[j].approximation;
#pragma unroll 1
    for (int k = first_mirrored; k < shift + (length & 1); k += job.workers()) {
      // The shortest band has shift + 1 values, and then the last of its reflection has turned twice.
      const Real after = (values + abs(length - 1 - job.skipped - k)).load();
      if (k < shift) (values + (-1 - k)).store((values + (job.skipped + k)).load());
      (values + (length + k)).store(after);
    }
    __syncthreads();
  }

  /// Makes level j's bands. Each window first goes through `prepare`, with the place of its own first sample.
  template <class Prepare>
  __device__ __forceinline__ void analyse(int j, Prepare prepare) const {
    const Bands to = job.level[j];
    Place<Real> from = row + (job.level[j - 1].approximation - lead + 2 * first);
    Place<Real> own = row + first;
#pragma unroll 1
    for (int i = first; i < to.length; i += step, own = own + step, from = from + 2 * step) {
      Real window[lead + 2 * chunk];
      read(window, from);
      prepare(window, 2 * i);
      const auto filter = [&](const Real* taps, int band) {
        Real sums[chunk] = {};
#pragma unroll
        for (int k = 0; k < Taps; ++k) {
#pragma unroll
          for (int c = 0; c < chunk; ++c) sums[c] = fma(taps[k], window[lead - shift + 2 * c + k], sums[c]);
        }
        write(own + band, sums);
      };
      if (to.has_approximation) filter(job.filters.analysis.low, to.approximation);
      if (to.has_detail) filter(job.filters.analysis.high, to.detail);
    }
  }

  /// Level 1, which centres the signal as it reads it. Returns whether the samples that this thread met are in range.
  __device__ __forceinline__ bool analyse_signal(Centring<Real> centring) const {
    Real peak = 0;
    analyse(1, [&](auto& window, int t) {
#pragma unroll
      for (int i = lead - shift; i < lead + 2 * chunk; ++i) window[i] = centring.centre(window[i]);
      const int left = job.level[0].length - t;
      if (left >= 2 * chunk) {
#pragma unroll
        for (int i = 0; i < 2 * chunk; ++i) peak = greater_size(peak, window[lead + i]);
      } else {
#pragma unroll
        for (int i = 0; i < 2 * chunk; ++i) peak = greater_size(peak, i < left ? window[lead + i] : Real{0});
      }
    });
    return Centring<Real>::fits(magnitude_key(peak));
  }

  /// Collective: makes the approximation above level j, each value of which goes through `finish`.
  template <class Finish>
  __device__ __forceinline__ void synthesise(int j, Finish finish) const {
    const Bands from = job.level[j];
    const int length = job.level[j - 1].length;
    Place<Real> to = row + (job.level[j - 1].approximation + 2 * first);
    Place<Real> own = row + first;
#pragma unroll 1
    for (int t = 2 * first; t < length; t += 2 * step, own = own + step, to = to + 2 * step) {
      Real sums[2 * chunk] = {};
      const auto add_band = [&](const Real* taps, int band) {
        Real window[band_window_of<Real>(Taps)];
        read(window, own + band);
#pragma unroll
        for (int k = 0; k < Taps; k += 2) {
#pragma unroll
          for (int i = 0; i < 2 * chunk; ++i) sums[i] = fma(taps[k + i % 2], window[(i + shift - k) / 2], sums[i]);
        }
      };
      if (from.has_approximation) add_band(job.filters.synthesis.low, from.approximation);
      if (from.has_detail) add_band(job.filters.synthesis.high, from.detail);
#pragma unroll
      for (Real& value : sums) value = finish(value);
      write(to, sums);
    }
    __syncthreads();
  }
};

/// Collective: whether it is so for any thread of this one's row.
__device__ __forceinline__ bool anywhere_in_row(int row, bool here) {
  __shared__ unsigned found;
  __syncthreads();
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  if (here) atomicOr(&found, 1U << row);
  __syncthreads();
  return (found >> row & 1) != 0;
}

template <int Taps, class Real>
__global__ void __launch_bounds__(most_threads, 2)
    filter_mirrored_rows(const __grid_constant__ Filtering<Real> job, const Rows<Real> all) {
  const Bands& signal = job.level[0];
  const Index first_row = Index{blockIdx.x} << job.row_bits;
  const auto rows = static_cast<int>(min(all.count - first_row, Index{job.rows()}));
  transfer_rows(job, rows, all.input + first_row * signal.length);
  const int thread = threadIdx.x;
  const int row = thread & (job.rows() - 1);
  const auto memory = Place<Real>::of(shared_at<Real>(0));
  const RowWork<Taps, Real> work{.job = job,
                                 .row = memory + row * job.pitch,
                                 .first = (thread >> job.row_bits) * chunk,
                                 .step = job.workers() * chunk,
                                 .mirrored_row = memory + (thread >> job.worker_bits) * job.pitch,
                                 .first_mirrored = thread & (job.workers() - 1)};
  finish_loading();

  Centring<Real> centring{(work.row + signal.approximation).load()};
  bool valid = true;
  bool all_valid = true;
  work.mirror(0);
#pragma unroll 1
  for (bool retried = false; all_valid; retried = true) {
    const bool out_of_range = !work.analyse_signal(centring) && row < rows;
    if (!__syncthreads_or(out_of_range)) break;
    const bool row_fits = !anywhere_in_row(row, out_of_range);
    if (retried) {
      valid = row_fits;
      all_valid = false;
    } else {
      centring.damped = !row_fits;
    }
  }
#pragma unroll 1
  for (int j = 2; j <= job.levels; ++j) {
    work.mirror(j - 1);
    work.analyse(j, [](auto&, int) {});
    __syncthreads();
  }
#pragma unroll 1
  for (int j = job.levels; j > 1; --j) work.synthesise(j, [](Real value) { return value; });
  const bool with_offset = job.level[job.levels].has_approximation;
  work.synthesise(1, [&](Real value) { return centring.restore(value, with_offset); });

  if (!all_valid) {
    if (!valid && work.first == 0) atomicAdd(all.invalid, 1ULL);
#pragma unroll 1
    for (int t = work.first / chunk; !valid && t < signal.length; t += job.workers())
      (work.row + signal.approximation + t).store(quiet_nan<Real>());
    __syncthreads();
  }
  transfer_rows(job, rows, all.output + first_row * signal.length);
}

template <class Real, int Taps = 2>
auto kernel_for(int taps) {
  if constexpr (Taps < most_taps) {
    if (taps > Taps) return kernel_for<Real, Taps + 2>(taps);
  }
  return filter_mirrored_rows<Taps, Real>;
}

template <class Real>
Index bytes_of(const Block& block) {
  return block.rows() * block.pitch * Index{sizeof(Real)};
}

}  // namespace

template <class Real>
bool MirroredRows<Real>::suit(const Recipe& recipe) {
  const int taps = recipe.wavelet.taps();
  if (recipe.thresholding.rule != Rule::none || is_periodic(recipe.boundary) || taps > most_taps) return false;
  if (recipe.samples < taps - 1 || recipe.samples >= 2 << most_levels) return false;
  const Block block = plan_block<Real>(recipe);
  // One or two rows of float64 meet in the banks so often that ShortRows is faster, for the filters that it unrolls.
  return bytes_of<Real>(block) <= most_block_bytes && (sizeof(Real) == 4 || block.rows() > 2 || taps > 8);
}

template <class Real>
void MirroredRows<Real>::apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows) {
  constexpr int width = Packet<Real>::size;
  const auto addresses = reinterpret_cast<std::uintptr_t>(rows.input) | reinterpret_cast<std::uintptr_t>(rows.output);
  // One unit would have no reciprocal.
  const bool in_packets = addresses % packet_bytes == 0 && recipe.samples % width == 0 && recipe.samples > width;
  const Index units = recipe.samples / (in_packets ? width : 1);
  const Filtering<Real> job{plan_block<Real>(recipe),
                            recipe.boundary == Boundary::reflect ? 1 : 0,
                            in_packets,
                            static_cast<unsigned>(units),
                            static_cast<unsigned>(ceil_div(Index{1} << 32, units)),
                            Filters<Real>::of(recipe.wavelet)};
  launch(gpu, "filtering rows", kernel_for<Real>(recipe.wavelet.taps()),
         {ceil_div(rows.count, job.rows()), job.threads(), bytes_of<Real>(job)}, job, rows);
}

template struct MirroredRows<float>;
template struct MirroredRows<double>;

}  // namespace rankfold::denoise
