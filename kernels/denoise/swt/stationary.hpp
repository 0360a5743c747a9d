#pragma once

// The stationary transform: no level halves the signal, but each spreads its filter twice as wide. With s = 2^(j - 1),
// and a_0 the centred signal as its boundary continues it without end,
//
//     analysis     a_j(t) = sum over k of low[k] a_{j-1}(t + k s), and the details d_j(t) likewise
//     synthesis    a_{j-1}(t) = sum over k of low[k] / 2 a_j(t - k s) + sum over k of high[k] / 2 d_j(t - k s)
//
// The sums round as those of arithmetic.hpp do, and the cutoffs are those of the decimated transform.

#include "kernels/denoise/arithmetic.hpp"

namespace rankfold::denoise {

/// How far the first `levels` levels reach, each way.
RANKFOLD_HD Index reach_of(int taps, int levels) { return (taps - 1) * ((Index{1} << levels) - 1); }

/// The decimated recipe that gives a stationary one its cutoffs, with one level if all have the same.
Recipe surveyed(const Recipe& recipe);

/// As `scratch_bytes` and `apply`, for an input of the working type.
Index stationary_bytes(const Device& device, const Recipe& recipe, DType dtype, Index rows);
void apply_stationary(const Device& device, const Recipe& recipe, const Signals& signals, std::int64_t* invalid,
                      Scratch scratch);

/// The same when `signals.findings` are known.
Index averaging_bytes(const Cpu& cpu, const Recipe& recipe, DType dtype, Index rows);
Index averaging_bytes(const Gpu& gpu, const Recipe& recipe, DType dtype, Index rows);
void average_shifts(const Cpu& cpu, const Recipe& recipe, const Signals& signals, Scratch scratch);
void average_shifts(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch);

/// A recipe, as the kernels take it.
template <class Real>
struct Stationary {
  Index samples;
  Extension<Index> extension;
  int taps;
  int levels;
  LevelSet kept;
  bool keeps_approximation;
  bool shrinks;
  Shrink shrink;
  Filters<Real> filters;

  explicit Stationary(const Recipe& recipe)
      : samples(recipe.samples),
        extension(Extension<Index>::of(recipe.boundary, samples)),
        taps(recipe.wavelet.taps()),
        levels(recipe.levels),
        kept(kept_details(recipe)),
        keeps_approximation(!recipe.drops_approximation),
        shrinks(recipe.thresholding.rule != Rule::none),
        shrink(recipe.thresholding.shrink),
        filters(Filters<Real>::of(recipe.wavelet)) {
    for (Real& tap : filters.synthesis.low) tap /= 2;
    for (Real& tap : filters.synthesis.high) tap /= 2;
  }

  RANKFOLD_HD Index reach(int level) const { return reach_of(taps, level); }
  RANKFOLD_HD Index sample_at(Index t) const { return extension.sample_at(wrapped(t, extension.period)); }
  RANKFOLD_HD Real cutoff(const Findings& findings, Index row, int level) const {
    return shrinks && kept.has(level) ? static_cast<Real>(findings.cutoff(row, level)) : Real{0};
  }
  RANKFOLD_HD Real restore(Real value, const RowFacts& facts) const {
    return facts.valid ? Centring<Real>::of(facts).restore(value, keeps_approximation) : quiet_nan<Real>();
  }
};

/// The places that each level needs for `width` outputs, as a ring: the outputs with a halo on each side or, if that
/// is no shorter, one whole period of the continued signal.
struct Ring {
  Index length;
  /// The place of the first output.
  Index halo;

  static Ring of(const Recipe& recipe, Index width) {
    const Index reach = reach_of(recipe.wavelet.taps(), recipe.levels);
    const Index period = Extension<Index>::of(recipe.boundary, recipe.samples).period;
    return width + 2 * reach < period ? Ring{width + 2 * reach, reach} : Ring{period, 0};
  }
};

}  // namespace rankfold::denoise
