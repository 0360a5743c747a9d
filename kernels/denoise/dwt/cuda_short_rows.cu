// A block loads some rows into shared memory, does every level, the cutoffs and the inverse there, and stores them.

#include <bit>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/cuda_paths.hpp"
#include "kernels/denoise/dwt/cuda_transform.cuh"
#include "kernels/denoise/thresholds/cuda_statistics.cuh"

namespace rankfold::denoise {
namespace {

/// A block takes about this much of the input, so that several are in different phases on each multiprocessor.
constexpr Index block_input_bytes = 16 * kibibyte;
/// Fewer rows than this would leave warps idle while each row's median is found, so a block then takes just one.
constexpr int fewest_rows_together = 4;
/// A warp finds the medians of its rows one after another, so it should have few.
constexpr int most_medians_per_warp = 4;

/// A block's shape, and where its arrays are in shared memory, in bytes. The rows come first.
struct Block {
  int row_bits;
  int threads;
  int rows_per_warp;
  int pitch;
  int peaks;
  int damped;
  int sigmas;
  int cutoffs;
  int medians;
  int bytes;

  RANKFOLD_HD int rows() const { return 1 << row_bits; }
};

template <class Real>
Block plan_block(const Layout& layout, const CutoffRule& rule) {
  const int samples = layout.level[0].length;
  const auto fitting =
      static_cast<unsigned>(std::clamp<Index>(block_input_bytes / sizeof(Real) / samples, 1, warp_size));
  Block block{.row_bits = fitting < fewest_rows_together ? 0 : static_cast<int>(std::bit_width(fitting)) - 1};
  const int rows = block.rows();
  const Index median_warps = rule.estimated.bits == 0 ? 0 : rows / most_medians_per_warp;
  const Index warps = std::max(ceil_div(rows * samples * sizeof(Real), signal_bytes_per_warp), median_warps);
  block.threads = static_cast<int>(std::min<Index>(warps * warp_size, max_block_threads));
  block.rows_per_warp = static_cast<int>(ceil_div(rows, block.threads / warp_size));
  // A warp covers warp_size / rows chunks of each row. An odd multiple of that as the pitch gives each its own bank.
  const int spread = warp_size / rows;
  block.pitch = static_cast<int>(round_up(layout.size + spread, 2 * spread)) - spread;

  const auto take = [&](Index bytes) { return std::exchange(block.bytes, block.bytes + round_up(bytes, 16)); };
  const int bands = rule.rule == Rule::none ? 0 : rows * layout.levels;
  const int teams = rule.estimated.bits == 0 ? 0 : rows == 1 ? 1 : block.threads / warp_size;
  take(rows * block.pitch * sizeof(Real));
  block.peaks = take(rows * sizeof(Key<Real>));
  block.damped = take(rows * sizeof(bool));
  block.sigmas = take(bands * sizeof(double));
  block.cutoffs = take(bands * sizeof(Real));
  block.medians = take(teams * sizeof(typename MedianTeam<Real>::Memory));
  return block;
}

template <class Real, class Global>
__device__ __forceinline__ void transfer_rows(const Block& block, const Level& signal, int rows, Global* global) {
  const auto shared = Place<Real>::of(shared_at<Real>(0)) + signal.approximation;
  if (rows == 1) return transfer_signal(shared, global, signal.length);
  const int first = warp_number() * block.rows_per_warp;
#pragma unroll 1
  for (int t = 0; t < signal.length; t += piece_length) {
    transfer_pieces(shared + (first * block.pitch + t), block.pitch, global + (first * signal.length + t),
                    signal.length, min(rows - first, block.rows_per_warp), signal.length - t);
  }
}

/// Collective: level 1, and once more with damping if any row is out of range. Leaves each row's peak in shared memory.
template <int Taps, class Real>
__device__ __forceinline__ void analyse_in_range(const Transform<Real>& transform, const Block& block, int row,
                                                 Share<Real> share, Centring<Real>& centring) {
  Key<Real>& row_peak = shared_at<Key<Real>>(block.peaks)[row];
#pragma unroll 1
  for (bool retried = false;; retried = true) {
    Key<Real> peak = analyse_signal<Taps>(transform, share, centring);
#pragma unroll 1
    for (int apart = block.rows(); apart < warp_size; apart *= 2) {
      peak = max(peak, from_partner(peak, apart));
    }
    if (lane_number() == row) atomicMax(&row_peak, peak);
    if (!__syncthreads_or(!Centring<Real>::fits(peak)) || retried) return;

    centring.damped = !Centring<Real>::fits(row_peak);
    __syncthreads();
    if (threadIdx.x == row) {
      row_peak = 0;
      shared_at<bool>(block.damped)[row] = centring.damped;
    }
    __syncthreads();
  }
}

/// Collective. One row has the whole block as its team; several have a warp each.
template <class Real>
__device__ __forceinline__ void estimate_noise(const Layout& layout, const CutoffRule& rule, const Block& block,
                                               int rows) {
  const bool alone = block.row_bits == 0;
  const int team_number = alone ? 0 : warp_number();
  const MedianTeam<Real> team{shared_at<typename MedianTeam<Real>::Memory>(block.medians)[team_number],
                              alone ? static_cast<int>(threadIdx.x) : lane_number(), alone ? block.threads : warp_size};
#pragma unroll 1
  for (int row = team_number; row < rows; row += warp_count()) {
    const Real peak = shared_at<Real>(block.peaks)[row];
#pragma unroll 1
    for (int j = 1; rule.estimated.bits >> j != 0; ++j) {
      if (!rule.estimated.has(j)) continue;
      const double sigma = team.sigma(shared_at<Real>(0) + row * block.pitch + layout.level[j].detail,
                                      layout.level[j].length, {KeyRange<Real>::above_rounding(peak, j)});
      if (team.member == 0) shared_at<double>(block.sigmas)[row * layout.levels + j - 1] = sigma;
    }
  }
  __syncthreads();
}

/// Collective. A warp takes each band's energy, and then a thread its cutoff.
template <class Real>
__device__ __forceinline__ void choose_cutoffs(const Layout& layout, const CutoffRule& rule, const Block& block,
                                               int rows) {
  const int bands = layout.levels << block.row_bits;
  const auto row_of = [&](int band) { return band & (block.rows() - 1); };
  const auto level_of = [&](int band) { return 1 + (band >> block.row_bits); };
  const auto is_shrunk = [&](int band) {
    return band < bands && row_of(band) < rows && rule.shrunk.has(level_of(band));
  };
#pragma unroll 1
  for (int first = warp_number(); first < bands; first += block.threads) {
    double energy = 0;
#pragma unroll 1
    for (int lane = 0, band = first; rule.rule == Rule::bayes && lane < warp_size && band < bands;
         ++lane, band += warp_count()) {
      if (!is_shrunk(band)) continue;
      const Level& level = layout.level[level_of(band)];
      const double sum = band_energy(shared_at<Real>(0) + row_of(band) * block.pitch + level.detail, level.length,
                                     energy_unit(shared_at<Real>(block.peaks)[row_of(band)]));
      if (lane == lane_number()) energy = sum;
    }
    const int band = first + lane_number() * warp_count();
    if (!is_shrunk(band)) continue;
    const int row = row_of(band);
    const int j = level_of(band);
    const Real gain = Centring<Real>{.damped = shared_at<bool>(block.damped)[row]}.gain();
    const double sigma = rule.sigma_for(j, shared_at<double>(block.sigmas) + row * layout.levels, gain);
    shared_at<Real>(block.cutoffs)[row * layout.levels + j - 1] = rule.cutoff_for(
        BandFacts<Real>{layout.level[j].length, gain, shared_at<Real>(block.peaks)[row], sigma, energy});
  }
  __syncthreads();
}

template <int Taps, class Real>
__global__ void __launch_bounds__(max_block_threads, 1)
    denoise_short_rows(const __grid_constant__ Transform<Real> transform, const __grid_constant__ CutoffRule rule,
                       const __grid_constant__ Block block, const Rows<Real> all) {
  const Level& signal = transform.level[0];
  const Index first_row = Index{blockIdx.x} << block.row_bits;
  const auto rows = static_cast<int>(min(all.count - first_row, Index{block.rows()}));
  transfer_rows<Real>(block, signal, rows, all.input + first_row * signal.length);
  const int row = threadIdx.x & (block.rows() - 1);
  if (threadIdx.x == row) {
    shared_at<Key<Real>>(block.peaks)[row] = 0;
    shared_at<bool>(block.damped)[row] = false;
  }
  finish_loading();

  // The threads of rows past the last get a chunk past the end.
  const int worker = row < rows ? static_cast<int>(threadIdx.x) >> block.row_bits : signal.length + max_taps;
  const Share<Real> share{Place<Real>::of(shared_at<Real>(0)) + row * block.pitch, worker,
                          block.threads >> block.row_bits, block.rows() < warp_size};
  Centring<Real> centring{(share.row + signal.approximation).load()};
  analyse_in_range<Taps>(transform, block, row, share, centring);
  analyse_coarser<Taps>(transform, share);
  if (rule.estimated.bits != 0) estimate_noise<Real>(transform, rule, block, rows);
  if (rule.shrunk.bits != 0) choose_cutoffs<Real>(transform, rule, block, rows);

  const bool valid = Centring<Real>::fits(shared_at<Key<Real>>(block.peaks)[row]);
  if (!valid && worker == 0) atomicAdd(all.invalid, 1ULL);
  if (all.findings.rows != nullptr) {
    if (worker != 0) return;
    const double sigma = rule.estimated.has(1) ? shared_at<double>(block.sigmas)[row * transform.levels] : 0;
    all.findings.rows[first_row + row] = centring.facts(shared_at<Key<Real>>(block.peaks)[row], sigma);
#pragma unroll 1
    for (int j = 1; j <= transform.levels; ++j) {
      if (rule.shrunk.has(j))
        all.findings.cutoff(first_row + row, j) = shared_at<Real>(block.cutoffs)[row * transform.levels + j - 1];
    }
    return;
  }
  synthesise_signal<Taps>(transform, share, shared_at<Real>(block.cutoffs) + row * transform.levels, centring,
                          transform.keeps_approximation, valid);
  transfer_rows<Real>(block, signal, rows, all.output + first_row * signal.length);
}

}  // namespace

template <class Real>
bool ShortRows<Real>::suit(const Gpu& gpu, const Recipe& recipe) {
  if (recipe.thresholding.rule == Rule::sure || recipe.samples >= 2 << max_levels_on_chip) return false;
  const Layout layout = Layout::of(recipe, static_cast<int>(recipe.samples), recipe.levels, needed_details(recipe));
  return plan_block<Real>(layout, CutoffRule::of(recipe)).bytes <= gpu.info().shared_bytes_per_block;
}

template <class Real>
void ShortRows<Real>::apply(const Gpu& gpu, const Recipe& recipe, const Rows<Real>& rows) {
  const auto transform = Transform<Real>::of(recipe, static_cast<int>(recipe.samples), 0, recipe.levels);
  const auto rule = CutoffRule::of(recipe);
  const Block block = plan_block<Real>(transform, rule);
  const Grid grid{ceil_div(rows.count, block.rows()), block.threads, block.bytes};
  with_taps(transform.taps, [&](auto taps) {
    launch(gpu, "denoising short rows", denoise_short_rows<decltype(taps)::value, Real>, grid, transform, rule, block,
           rows);
  });
}

template struct ShortRows<float>;
template struct ShortRows<double>;

}  // namespace rankfold::denoise
