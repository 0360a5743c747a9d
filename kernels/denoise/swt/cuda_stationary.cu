// A block takes a window of a row through every level and back in shared memory.
//
// Levels that reach too far for that are done first, on approximations in device memory, which the windows then take
// up as they turn back.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_prefetch.cuh"
#include "kernels/denoise/swt/cuda_window_levels.cuh"

namespace rankfold::denoise {
namespace {

/// Rows go through the sweeps in batches, whose arrays stay cached from one job to the next.
constexpr Index batch_bytes = most_cached_bytes / 4 * 3, most_batch_rows = 65535;
constexpr int most_threads = 576;

/// Where a window is in its row.
struct Placing {
  Index row;
  /// The sample at its first place.
  Index origin;
  /// The places that are within the signal.
  int begin;
  int end;

  __device__ __forceinline__ Placing(const Window& window, Index samples, unsigned number)
      : row(number), origin(-window.reach) {
    if (window.per_row > 1) {
      row = number / window.per_row;
      origin += Index{number % window.per_row} * window.width;
    }
    begin = static_cast<int>(max(-origin, Index{0}));
    end = static_cast<int>(min(samples - origin, Index{window.width + 2 * window.reach}));
  }
};

/// Fills the places beyond the `fetched` ones. Most repeat some of those, and if all do, indices are short.
template <class Real>
__device__ __forceinline__ void extend_window(const Stationary<Real>& plan, const Window& window, const Placing& at,
                                              int fetched, const Centring<Real>& centring, const Real* input,
                                              Place<Real> samples) {
  const int left = window.width + 2 * window.reach - fetched;
  if (window.per_row == 1 && fetched == plan.samples && window.reach < fetched) {
    const Extension<int> extension{static_cast<int>(plan.extension.period), static_cast<int>(plan.extension.mirror)};
    const Place<Real> signal = samples + at.begin;
#pragma unroll 2
    for (int i = threadIdx.x; i < left; i += blockDim.x) {
      const int t = i - at.begin + (i < at.begin ? 0 : fetched);
      const int place = t < 0 ? t + extension.period : t < extension.period ? t : t - extension.period;
      (signal + t).store((signal + extension.sample_at(place)).load());
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < left; i += blockDim.x) {
      const int place = i < at.begin ? i : i + fetched;
      const Index t = plan.sample_at(at.origin + place);
      const bool held = static_cast<std::uint64_t>(t - at.origin - at.begin) < fetched;
      (samples + place).store(held ? (samples + static_cast<int>(t - at.origin)).load() : centring.centre(input[t]));
    }
  }
}

template <class Real>
__device__ __forceinline__ void store_window(const Stationary<Real>& plan, const Window& window, const Placing& at,
                                             bool valid, const Centring<Real>& centring, Place<Real> samples,
                                             Real* output) {
  constexpr int chunk = chunk_of<Real>;
  const int count = min(window.width, at.end - window.reach);
  if (valid) {
#pragma unroll 1
    for (int own = warp_number() * chunk * warp_size + lane_number(); own < count; own += chunk * blockDim.x) {
      Real values[chunk];
#pragma unroll
      for (int i = 0; i < chunk; ++i) values[i] = (samples + window.reach + own + i * warp_size).load();
#pragma unroll
      for (int i = 0; i < chunk; ++i) {
        if (i * warp_size < count - own)
          (output + own)[i * warp_size] = centring.restore(values[i], plan.keeps_approximation);
      }
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) output[i] = quiet_nan<Real>();
  }
}

/// A block takes every so many windows, and has the samples of the next on their way while it works on one.
template <int Taps, int FirstLevel, class Real>
__global__ void __launch_bounds__(most_threads, 1)
    denoise_windows(const __grid_constant__ Stationary<Real> plan, const __grid_constant__ Window window,
                    const Signals signals, const __grid_constant__ Rings<Real> rings) {
  constexpr int chunk = chunk_of<Real>;
  __shared__ Real cutoffs[most_fused_levels];
  Place<Real> memory = Place<Real>::of(shared_at<Real>(0));
  Place<Real> cutoff_places = Place<Real>::of(cutoffs);
  // Hides where the addresses came from, or the compiler works them out again at every level.
  asm("" : "+r"(memory.address), "+r"(cutoff_places.address));
  const Place<Real> samples = memory + window.samples;
  const auto windows = static_cast<unsigned>(signals.rows * window.per_row);
  const auto signal_of = [&](const Placing& at) {
    return static_cast<const Real*>(signals.input) + at.row * plan.samples;
  };

  Real ahead[chunk] = {};
  double cutoff;
  RowFacts next_facts;
  const auto fetch = [&](const Placing& at) {
    next_facts = signals.findings.rows[at.row];
    if (const int j = 1 + threadIdx.x; j <= plan.levels) {
      cutoff = !plan.kept.has(j) ? HUGE_VAL : plan.shrinks ? signals.findings.cutoff(at.row, j) : 0;
    }
    const int first = at.begin + warp_number() * chunk * warp_size + lane_number();
    const Real* own = signal_of(at) + at.origin + first;
#pragma unroll
    for (int i = 0; i < chunk; ++i) {
      if (i * warp_size < at.end - first) ahead[i] = own[i * warp_size];
    }
  };

  Placing next(window, plan.samples, blockIdx.x);
  fetch(next);
#pragma unroll 1
  for (unsigned number = blockIdx.x; number < windows; number += gridDim.x) {
    const Placing at = next;
    const bool valid = next_facts.valid;
    const auto centring = Centring<Real>::of(next_facts);
    if (threadIdx.x < plan.levels) cutoffs[threadIdx.x] = static_cast<Real>(cutoff);
    const int first = at.begin + warp_number() * chunk * warp_size + lane_number();
#pragma unroll
    for (int i = 0; i < chunk; ++i) {
      if (i * warp_size < at.end - first) (samples + first + i * warp_size).store(centring.centre(ahead[i]));
    }
    const int fetched = min(at.end - at.begin, static_cast<int>(chunk * blockDim.x));
    if (number + gridDim.x < windows) fetch(next = Placing(window, plan.samples, number + gridDim.x));
    __syncthreads();

    if (const Index place = at.origin + rings.ring.halo + threadIdx.x * (128 / sizeof(Real));
        rings.values && place >= 0 &&
        place < min(rings.ring.length, at.origin + rings.ring.halo + window.reach + window.width))
      prefetch_line(rings.of(at.row) + place);
    extend_window(plan, window, at, fetched, centring, signal_of(at), samples);
    descend<Taps, FirstLevel>(plan, window, memory, cutoff_places, {rings, at.row, at.origin});
    __syncthreads();

    Real* output = static_cast<Real*>(signals.output) + (at.row * plan.samples + at.origin + window.reach);
    store_window(plan, window, at, valid, centring, samples, output);
    __syncthreads();
  }
}

/// A block makes the coarsest approximations of a window, which go to its part of a ring.
template <int Taps, class Real>
__global__ void __launch_bounds__(most_threads, blocks_that_fit(most_threads, 2))
    smooth_windows(const __grid_constant__ Stationary<Real> plan, const __grid_constant__ Window window,
                   const Signals signals, const Rings<Real> rings) {
  const Index row = blockIdx.y, first = Index{blockIdx.x} * (window.reach + window.width),
              origin = first - rings.ring.halo;
  const Real* signal = static_cast<const Real*>(signals.input) + row * plan.samples;
  const auto centring = Centring<Real>::of(signals.findings.rows[row]);
  const int count = window.width + 2 * window.reach;
  Real* samples = shared_at<Real>(0) + window.samples;
  if (origin >= 0 && origin + count <= plan.samples) {
#pragma unroll 12
    for (int i = threadIdx.x; i < count; i += blockDim.x) samples[i] = centring.centre(__ldg(signal + origin + i));
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x)
      samples[i] = centring.centre(signal[plan.sample_at(origin + i)]);
  }
#pragma unroll 1
  for (int j = 1; j <= plan.levels; ++j)
    LevelWork<Taps, any, Real>{plan, window, Place<Real>::of(shared_at<Real>(0)), j}.smooth();
  __syncthreads();
  const Real* coarsest = shared_at<Real>(0) + window.analysis[plan.levels].coarser;
  const auto wanted = static_cast<int>(min(rings.ring.length - first, Index{window.reach + window.width}));
  for (int i = threadIdx.x; i < wanted; i += blockDim.x) rings.of(row)[first + i] = coarsest[i];
}

int threads_for(const Recipe& recipe, const Window& window) {
  int tasks = 0;
  for (int j = 1; j <= recipe.levels; ++j) tasks = std::max(tasks, window.analysis[j].count);
  return std::min(tasks, most_threads);
}

template <int Taps, int FirstLevel, class Real>
void launch_windows(const Gpu& gpu, const Recipe& recipe, const Window& window, const Signals& signals,
                    Rings<Real> rings) {
  const auto kernel = denoise_windows<Taps, FirstLevel, Real>;
  const int threads = threads_for(recipe, window);
  const Index bytes = window.size * Index{sizeof(Real)};
  const Index blocks = std::min<Index>(signals.rows * window.per_row, resident_blocks(gpu, kernel, threads, bytes));
  launch(gpu, "the stationary transform", kernel, {blocks, threads, bytes}, Stationary<Real>(recipe), window, signals,
         rings);
}

template <class Real>
void launch_windows(const Gpu& gpu, const Recipe& recipe, const Window& window, const Signals& signals,
                    Rings<Real> rings) {
  if constexpr (sizeof(Real) == 4) {
    if (recipe.wavelet.taps() == usual_taps && recipe.levels <= unrolled_levels &&
        recipe.thresholding.shrink == Shrink::hard) {
      return launch_windows<usual_taps, 1>(gpu, recipe, window, signals, rings);
    }
  }
  if (recipe.wavelet.taps() == usual_taps) return launch_windows<usual_taps, any>(gpu, recipe, window, signals, rings);
  launch_windows<any, any>(gpu, recipe, window, signals, rings);
}

/// Which levels the windows take.
struct Division {
  Recipe finer;
  std::optional<Window> window;
  /// For the other levels, if there are any.
  Index row_bytes = 0;

  Division(const Gpu& gpu, const Recipe& recipe, Index value_bytes)
      : finer(recipe), window(Window::of(gpu, recipe, value_bytes, 1)) {
    if (window) return;
    while (!window && --finer.levels > 0) window = Window::of(gpu, finer, value_bytes, 2);
    row_bytes = (1 + sweeping_arrays(recipe, finer.levels)) * Ring::of(recipe, recipe.samples).length * value_bytes;
  }

  Index batch_rows(Index rows) const {
    return std::min(rows, std::clamp<Index>(batch_bytes / row_bytes, 1, most_batch_rows));
  }
};

template <class Real>
void average_as(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  const Division division(gpu, recipe, sizeof(Real));
  const Window& window = division.window.value();
  if (division.row_bytes == 0) return launch_windows<Real>(gpu, recipe, window, signals, {});
  const Index most = division.batch_rows(signals.rows);
  const Rings<Real> rings{scratch.take<Real>(most * division.row_bytes / sizeof(Real)),
                          Ring::of(recipe, recipe.samples)};
  for (const Range rows : balanced_parts(signals.rows, ceil_div(signals.rows, std::max<Index>(most, 1)))) {
    const Findings& all = signals.findings;
    const Signals some{static_cast<const Real*>(signals.input) + rows.begin * recipe.samples,
                       signals.dtype,
                       rows.size(),
                       static_cast<Real*>(signals.output) + rows.begin * recipe.samples,
                       {all.rows + rows.begin, all.cutoffs + rows.begin * all.levels, all.levels}};
    launch(gpu, "the stationary transform",
           recipe.wavelet.taps() == usual_taps ? smooth_windows<usual_taps, Real> : smooth_windows<any, Real>,
           {ceil_div(rings.ring.length, window.reach + window.width), threads_for(division.finer, window),
            window.smooth_size * Index{sizeof(Real)}, some.rows},
           Stationary<Real>(division.finer), window, some, rings);
    sweep_levels(gpu, recipe, division.finer.levels, some, rings);
    launch_windows(gpu, division.finer, window, some, rings);
  }
}

}  // namespace

Index averaging_bytes(const Gpu& gpu, const Recipe& recipe, DType dtype, Index rows) {
  const Division division(gpu, recipe, size_of(dtype));
  return division.row_bytes == 0 ? 0 : round_up(division.batch_rows(rows) * division.row_bytes, device_alignment);
}

void average_shifts(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  (signals.dtype == DType::float32 ? average_as<float> : average_as<double>)(gpu, recipe, signals, scratch);
}

}  // namespace rankfold::denoise
