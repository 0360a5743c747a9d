// A long row is transformed in stages of a few levels, and in each stage by blocks that take overlapping windows of it.
// A block treats its window as a short signal of its own, and keeps only the results that the false ends cannot reach.
// The true ends share one window, which is the row with its middle cut out, so every boundary comes out right as well.

#include <vector>

#include "kernels/denoise/cuda_paths.hpp"
#include "kernels/denoise/dwt/cuda_bands.hpp"
#include "kernels/denoise/dwt/cuda_chain.cuh"
#include "kernels/denoise/dwt/cuda_transform.cuh"

namespace rankfold::denoise {
namespace {

constexpr Index window_bytes = 16 * kibibyte;
/// A stage takes as many levels as keep each halo within this part of the window.
constexpr int window_per_halo = 32;
/// Bands start at multiples of this many values.
constexpr Index band_alignment = 32;
constexpr int retry_blocks_per_multiprocessor = 4;

/// How a stage cuts up its signal. `cut`, `seam`, `halo` and `step` are multiples of 2^levels, so that at each level
/// a window's coefficients are some of the row's.
struct Stage {
  static constexpr Index ends = -1;

  int done;  ///< levels before it
  int levels;
  int window;
  Index cut;  ///< the signal's length less the window's
  int seam;   ///< where the ends' window jumps over the cut
  int halo;
  int step;  ///< how much a window in the middle keeps
  unsigned tiles;
  /// Of its signal, unless that is the row itself, and of its bands, among a row's coefficients.
  Index signal_offset;
  Index approximation_offset;
  Index detail_offset[max_levels_on_chip + 1];

  /// Where a tile's window starts in the signal, or `ends` for the one that has them. The last window is moved back to
  /// fit, and then stores some of the same values as the one before it.
  __device__ __forceinline__ Index start_of(unsigned tile) const {
    return tile == 0 ? ends : min(seam - 2 * halo + Index{tile - 1} * step, cut);
  }

  /// Has `move` transfer a window's `length` values at level `j` from or to their places in the `whole` band. All are
  /// loaded, but only those that the window keeps are stored.
  template <class Real, class Global, class Move>
  __device__ __forceinline__ void transfer_window(Index start, int j, int length, Place<Real> shared, Global* whole,
                                                  Move move) const {
    constexpr bool loads = std::is_const_v<Global>;
    const int trim = loads ? 0 : halo >> j;
    int begin = start == ends ? 0 : trim;
    int end = start == ends ? (seam >> j) - trim : loads ? length : trim + (step >> j);
#pragma unroll 1
    for (;; start = cut, begin = (seam >> j) + trim, end = length) {
      move(shared + begin, whole + (max(start, Index{0}) >> j) + begin, end - begin);
      if (start != ends) return;
    }
  }

  /// By a block.
  template <class Real, class Global>
  __device__ __forceinline__ void transfer_samples(Index start, Place<Real> shared, Global* signal) const {
    transfer_window(start, 0, window, shared, signal, [](auto... run) { transfer_signal(run...); });
  }
};

Stage plan_stage(const Recipe& recipe, int done, int longest_window) {
  const Index length = band_length(recipe, recipe.samples, done);
  Stage stage{.done = done, .levels = recipe.levels - done, .window = static_cast<int>(length), .tiles = 1};
  if (length <= longest_window) return stage;

  const auto halo = [&](int levels) { return (recipe.wavelet.taps() - 1) << levels; };
  int levels = 1;
  while (levels < stage.levels && halo(levels + 1) * window_per_halo <= longest_window) ++levels;
  // Twice what is needed, so that all but the smallest bands can be copied as vectors.
  const int granule = 2 << levels;
  const auto round_down = [&](int count) { return count / granule * granule; };
  stage.levels = levels;
  stage.cut = round_up(length - longest_window, granule);
  stage.window = static_cast<int>(length - stage.cut);
  stage.seam = round_down(stage.window / 2);
  stage.halo = static_cast<int>(round_up(halo(levels), granule));
  stage.step = round_down(stage.window - 2 * stage.halo);
  stage.tiles += ceil_div(stage.cut + 2 * stage.halo, stage.step);
  return stage;
}

template <class Real>
struct Plan {
  Bands<Real> bands;
  std::vector<Stage> stages;

  Plan(const Recipe& recipe, Index rows, Scratch& scratch) : bands{.rows = rows, .levels = recipe.levels} {
    const auto place = [&](Index length) {
      return std::exchange(bands.pitch, bands.pitch + round_up(length, band_alignment));
    };
    const LevelSet needed = needed_details(recipe);
    for (int j = 1; j <= recipe.levels; ++j) {
      bands.length[j] = band_length(recipe, recipe.samples, j);
      bands.offset[j] = place(needed.has(j) ? bands.length[j] : 0);
    }
    for (int done = 0; done < recipe.levels; done += stages.back().levels) {
      Stage stage = plan_stage(recipe, done, window_bytes / sizeof(Real));
      stage.signal_offset = stages.empty() ? 0 : stages.back().approximation_offset;
      stage.approximation_offset = place(bands.length[done + stage.levels]);
      std::copy_n(bands.offset + done, stage.levels + 1, stage.detail_offset);
      stages.push_back(stage);
    }
    bands.coefficients = scratch.take<Real>(rows * bands.pitch);
    bands.states = scratch.take<RowState<Real>>(rows);
    bands.cutoffs = scratch.take<Real>(rows * recipe.levels);
    bands.sigmas = scratch.take<double>(rows * recipe.levels);
  }
};

/// A stage's arrays, each with a row every so many values.
template <class Real, class Sample>
struct Arrays {
  Sample* signals;
  Index signal_pitch;
  Real* coefficients;
  Index pitch;
  RowState<Real>* states;
};

template <class Real>
__device__ __forceinline__ Share<Real> share_of_window() {
  return {Place<Real>::of(shared_at<Real>(0)), static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), true};
}

/// By a block, with a warp for each band: transfers the `details`, and the last approximation if it is kept.
template <class Real, class Global>
__device__ __forceinline__ void transfer_bands(const Transform<Real>& transform, const Stage& stage, Index start,
                                               LevelSet details, Place<Real> shared, Global* row) {
#pragma unroll 1
  for (int band = stage.levels + 1 - warp_number(); band > 0; band -= warp_count()) {
    const int j = min(band, stage.levels);
    if (band == j ? !details.has(j) : !transform.keeps_approximation) continue;
    const Level& level = transform.level[j];
    stage.transfer_window(start, j, level.length, shared + (band == j ? level.detail : level.approximation),
                          row + (band == j ? stage.detail_offset[j] : stage.approximation_offset),
                          [](auto... run) { transfer_run(run...); });
  }
}

/// With `retry`, does only the rows that the first attempt found out of range, damped.
template <int Taps, class Real>
__global__ void __launch_bounds__(max_block_threads, 1)
    analyse_windows(const __grid_constant__ Transform<Real> transform, const __grid_constant__ Stage stage,
                    const Arrays<Real, const Real> arrays, unsigned blocks_per_row, bool retry) {
  follow_previous_kernel();
  const Index row = blockIdx.x / blocks_per_row;
  RowState<Real>& state = arrays.states[row];
  if (retry && Centring<Real>::fits(state.plain_peak)) return;
  const Real* signal = arrays.signals + row * arrays.signal_pitch;
  const Centring<Real> centring{stage.done == 0 ? signal[0] : Real{0}, retry};
  const Share<Real> share = share_of_window<Real>();

#pragma unroll 1
  for (unsigned tile = blockIdx.x % blocks_per_row; tile < stage.tiles; tile += blocks_per_row) {
    const Index start = stage.start_of(tile);
    stage.transfer_samples(start, share.row + transform.level[0].approximation, signal);
    // Most warps find the row's peak already higher than theirs, and need not queue up to say so.
    Key<Real>* row_peak = retry ? &state.damped_peak : &state.plain_peak;
    const Key<Real> known_peak = __ldcg(row_peak);
    finish_loading();
    const Key<Real> peak = warp_max(analyse_signal<Taps>(transform, share, centring));
    if (stage.done == 0 && lane_number() == 0 && peak > known_peak) atomicMax(row_peak, peak);
    if (stage.done == 0 && tile == 0 && threadIdx.x == 0) state.first = centring.first;
    __syncthreads();
    analyse_coarser<Taps>(transform, share);
    transfer_bands(transform, stage, start, transform.needed, share.row, arrays.coefficients + row * arrays.pitch);
    if (retry) __syncthreads();
  }
}

/// What only the inverse needs.
template <class Real>
struct Finishing {
  const Real* cutoffs;
  int levels;
  bool with_offset;
  unsigned long long* invalid;
};

template <int Taps, class Real>
__global__ void __launch_bounds__(max_block_threads, 1)
    synthesise_windows(const __grid_constant__ Transform<Real> transform, const __grid_constant__ Stage stage,
                       const Arrays<Real, Real> arrays, const Finishing<Real> finishing) {
  follow_previous_kernel();
  // Backwards, to start with what is still in the cache.
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const Index row = block / stage.tiles;
  const unsigned tile = block % stage.tiles;
  const Share<Real> share = share_of_window<Real>();
  const Index start = stage.start_of(tile);
  const Real* coefficients = arrays.coefficients + row * arrays.pitch;
  transfer_bands(transform, stage, start, transform.kept, share.row, coefficients);
  Real* cutoffs = shared_at<Real>(0) + transform.size;
  if (const int j = 1 + threadIdx.x; j <= stage.levels && transform.shrinks && transform.kept.has(j)) {
    transfer(Place<Real>::of(cutoffs + j - 1), finishing.cutoffs + row * finishing.levels + stage.done + j - 1);
  }
  const RowState<Real> state = stage.done == 0 ? arrays.states[row] : RowState<Real>{};
  finish_loading();

  if (!state.valid() && tile == 0 && threadIdx.x == 0) atomicAdd(finishing.invalid, 1ULL);
  synthesise_signal<Taps>(transform, share, cutoffs, state.centring(), finishing.with_offset, state.valid());
  stage.transfer_samples(start, share.row + transform.level[0].approximation,
                         arrays.signals + row * arrays.signal_pitch);
}

/// A warp for each row.
template <class Real>
__global__ void report_findings(const __grid_constant__ CutoffRule rule, const __grid_constant__ Bands<Real> bands,
                                const Rows<Real> rows) {
  follow_previous_kernel();
  const Index row = blockIdx.x;
  const int j = 1 + threadIdx.x;
  if (j <= bands.levels && rule.shrunk.has(j)) rows.findings.cutoff(row, j) = bands.cutoffs[row * bands.levels + j - 1];
  if (j > 1) return;
  const RowState<Real> state = bands.states[row];
  const double sigma = rule.estimated.has(1) ? bands.sigmas[row * bands.levels] : 0;
  rows.findings.rows[row] = state.centring().facts(magnitude_key(state.peak()), sigma);
  if (!state.valid()) atomicAdd(rows.invalid, 1ULL);
}

/// The first stage's signals are the rows themselves.
template <class Real, class Sample>
Arrays<Real, Sample> arrays_of(const Recipe& recipe, const Bands<Real>& bands, const Stage& stage, Sample* rows) {
  if (stage.done == 0) return {rows, recipe.samples, bands.coefficients, bands.pitch, bands.states};
  return {bands.coefficients + stage.signal_offset, bands.pitch, bands.coefficients, bands.pitch, bands.states};
}

template <class Real, class Kernel, class... Arguments>
void launch_stage(const Gpu& gpu, const Recipe& recipe, const Stage& stage, Kernel kernel, Index blocks,
                  const Arguments&... arguments) {
  const auto transform = Transform<Real>::of(recipe, stage.window, stage.done, stage.levels);
  const Index threads = ceil_div(stage.window * sizeof(Real), signal_bytes_per_warp) * warp_size;
  launch_in_chain(gpu, kernel, blocks, threads, (transform.size + stage.levels) * sizeof(Real), transform, stage,
                  arguments...);
}

template <int Taps, class Real>
void analyse_stage(const Gpu& gpu, const Recipe& recipe, const Bands<Real>& bands, const Stage& stage,
                   const Real* input) {
  const auto attempt = [&](unsigned blocks_per_row, bool retry) {
    launch_stage<Real>(gpu, recipe, stage, analyse_windows<Taps, Real>, bands.rows * blocks_per_row,
                       arrays_of(recipe, bands, stage, input), blocks_per_row, retry);
  };
  attempt(stage.tiles, false);
  if (stage.done > 0) return;
  // Few blocks, since nearly always they have nothing to do.
  const Index retry_blocks = gpu.info().multiprocessors * retry_blocks_per_multiprocessor;
  attempt(std::min<Index>(stage.tiles, ceil_div(retry_blocks, bands.rows)), true);
}

}  // namespace

template <class Real>
Index LongRows<Real>::scratch_bytes(const Recipe& recipe, Index rows) {
  Scratch scratch;
  const Plan<Real> plan(recipe, rows, scratch);
  return scratch.used() + LongCutoffs<Real>::scratch_bytes(CutoffRule::of(recipe), plan.bands);
}

template <class Real>
void LongRows<Real>::apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows, Scratch scratch) {
  const Plan<Real> plan(recipe, rows.count, scratch);
  const Bands<Real>& bands = plan.bands;
  const Finishing<Real> finishing{bands.cutoffs, recipe.levels, !recipe.drops_approximation, rows.invalid};
  gpu.set_bytes(bands.states, 0, rows.count * sizeof(RowState<Real>));
  const auto rule = CutoffRule::of(recipe);
  LongCutoffs<Real>::clear(gpu, rule, bands, scratch);
  with_taps(recipe.wavelet.taps(), [&](auto taps) {
    constexpr int unrolled_taps = decltype(taps)::value;
    for (const Stage& stage : plan.stages) analyse_stage<unrolled_taps>(gpu, recipe, bands, stage, rows.input);
    LongCutoffs<Real>::choose(gpu, rule, bands, scratch);
    if (rows.findings.rows)
      return launch_in_chain(gpu, report_findings<Real>, rows.count, max_levels, 0, rule, bands, rows);
    for (auto stage = plan.stages.rbegin(); stage != plan.stages.rend(); ++stage) {
      launch_stage<Real>(gpu, recipe, *stage, synthesise_windows<unrolled_taps, Real>, rows.count * stage->tiles,
                         arrays_of(recipe, bands, *stage, rows.output), finishing);
    }
  });
}

template struct LongRows<float>;
template struct LongRows<double>;

}  // namespace rankfold::denoise
