#pragma once

// The steps that are written once for both back ends. Each back end has its `for_each`, and adds the rest.

#include "kernels/denoise/steps/steps.hpp"
#include "kernels/denoise/swt/stationary.hpp"
#include "kernels/denoise/thresholds/cutoffs.hpp"

#ifdef __CUDACC__
#define RANKFOLD_STEP __device__
#define RANKFOLD_EACH_LANE
#else
#define RANKFOLD_STEP
// Unrolled, the loop over lanes would not be vectorised.
#define RANKFOLD_EACH_LANE _Pragma("GCC unroll 1")
#endif

namespace rankfold::denoise {

std::unique_ptr<Steps> make_steps(const Cpu& cpu, DType working);
std::unique_ptr<Steps> make_steps(const Gpu& gpu, DType working);

/// One thread outlines, or bridges, this many samples.
inline constexpr Index outline_length = 512;

/// How many of `length` samples leaf `leaf` has.
RANKFOLD_HD Index in_leaf(Index length, Index leaf, Index per_leaf) {
  return length - leaf * per_leaf < per_leaf ? length - leaf * per_leaf : per_leaf;
}

template <class Real>
RANKFOLD_HD Outline outline_of(const Real* samples, Index length, Index origin) {
  Index first = 0;
  while (first < length && !std::isfinite(samples[first])) ++first;
  if (first == length) return {.missing = length};
  Index last = length - 1;
  while (!std::isfinite(samples[last])) --last;
  Real least = samples[first];
  Real greatest = least;
  Index missing = 0;
  for (Index i = 0; i < length; ++i) {
    const bool finite = std::isfinite(samples[i]);
    const Real sample = finite ? samples[i] : samples[first];
    least = sample < least ? sample : least;
    greatest = sample > greatest ? sample : greatest;
    missing += !finite;
  }
  return {{origin + first + 1, samples[first]}, {origin + last + 1, samples[last]}, least, greatest, missing};
}

/// Never beyond either end, so that a bridged signal has the extent of its finite samples.
RANKFOLD_HD double on_line(Anchor from, Anchor to, Index place) {
  if (from.place == 0 || to.place == 0)
    return from.place != 0 ? from.value : to.place != 0 ? to.value : quiet_nan<double>();
  const double share = static_cast<double>(place - from.place) / static_cast<double>(to.place - from.place);
  const double value = std::fma(share, to.value, std::fma(-share, from.value, from.value));
  const double low = from.value < to.value ? from.value : to.value;
  const double high = from.value < to.value ? to.value : from.value;
  return value < low ? low : value > high ? high : value;
}

template <class Real>
RANKFOLD_HD void bridge_leaf(Real* samples, Index length, Index origin, Neighbours around) {
  for (Index i = 0; i < length; ++i) {
    if (std::isfinite(samples[i])) continue;
    Index end = i + 1;
    while (end < length && !std::isfinite(samples[end])) ++end;
    const Anchor from = i == 0 ? around.before : Anchor{origin + i, samples[i - 1]};
    const Anchor to = end == length ? around.after : Anchor{origin + end + 1, samples[end]};
    for (; i < end; ++i) samples[i] = static_cast<Real>(on_line(from, to, origin + i + 1));
  }
}

/// Lane l adds every eighth term from the l-th on, and the lanes are then folded in halves. Passing over NaN changes
/// nothing else, so it is left out until one has been met.
template <bool skips_nan = false, class Real>
RANKFOLD_HD Moments moments_of(const Real* original, const Real* result, Index length, double centre, double lost) {
  constexpr int lanes = 8;
  double sums[2][lanes] = {};
  double squares[2][lanes] = {};
  Index count = length;
  const auto add = [&](int lane, Index i) {
    if (skips_nan && std::isnan(result[i])) return void(--count);
    const double signal = original[i] - centre;
    const double removed = (original[i] - lost) - result[i];
    sums[0][lane] += signal;
    sums[1][lane] += removed;
    squares[0][lane] = std::fma(signal, signal, squares[0][lane]);
    squares[1][lane] = std::fma(removed, removed, squares[1][lane]);
  };
  Index first = 0;
  for (; first + lanes <= length; first += lanes) {
    RANKFOLD_EACH_LANE
    for (int lane = 0; lane < lanes; ++lane) add(lane, first + lane);
  }
  for (int lane = 0; first < length && lane < lanes; ++lane) {
    if (first + lane < length) add(lane, first + lane);
  }
  const auto fold = [](const double* own) {
    return ((own[0] + own[4]) + (own[2] + own[6])) + ((own[1] + own[5]) + (own[3] + own[7]));
  };
  const Moments moments{
      static_cast<double>(count), {fold(sums[0]), fold(sums[1])}, {fold(squares[0]), fold(squares[1])}};
  if constexpr (!skips_nan) {
    if (std::isnan(moments.sums[1])) return moments_of<true>(original, result, length, centre, lost);
  }
  return moments;
}

/// Adds a filter to the first `count` sums, each from its own place in `values`.
template <class Real, int Block>
RANKFOLD_HD void add_taps(Real (&sums)[Block], Index count, const Real* filter, int taps, const Real* values,
                          Index step) {
  for (int k = 0; k < taps; ++k) {
    for (int i = 0; i < count; ++i) sums[i] = std::fma(filter[k], values[k * step + i], sums[i]);
  }
}

template <class On, class Real>
class SharedSteps : public Steps {
 public:
  explicit SharedSteps(const On& on) : on_(on) {}

  void copy(const Stretch& from, const Stretch& to) const override {
    for_each(on_, from.rows, from.length,
             [=] RANKFOLD_STEP(Index row, Index t) { to.row<Real>(row)[t] = from.row<Real>(row)[t]; });
  }

  Outline* outline_leaves(const Stretch& signals, Index origin, Index leaves, Scratch& scratch) const {
    auto* all = scratch.take<Outline>(signals.rows * leaves);
    const auto step = [=] RANKFOLD_STEP(Index row, Index leaf) {
      const Index first = leaf * outline_length;
      all[row * leaves + leaf] =
          outline_of(signals.row<Real>(row) + first, in_leaf(signals.length, leaf, outline_length), origin + first);
    };
    for_each(on_, signals.rows, leaves, step, outline_length);
    return all;
  }

  void outline(const Stretch& signals, Index origin, Outline* outlines, Index pitch, Scratch scratch) const override {
    const Index leaves = ceil_div(signals.length, outline_length);
    const Outline* all = outline_leaves(signals, origin, leaves, scratch);
    for_each(on_, signals.rows, 1, [=] RANKFOLD_STEP(Index row, Index) {
      Outline whole;
      for (Index leaf = 0; leaf < leaves; ++leaf) whole.append(all[row * leaves + leaf]);
      outlines[row * pitch] = whole;
    });
  }

  void bridge(const Stretch& signals, Index origin, const Neighbours* around, Scratch scratch) const override {
    const Index leaves = ceil_div(signals.length, outline_length);
    Outline* all = outline_leaves(signals, origin, leaves, scratch);
    // Each leaf's last anchor becomes the one before it, and its first the one after it.
    for_each(on_, signals.rows, 2, [=] RANKFOLD_STEP(Index row, Index backwards) {
      Anchor nearest = around == nullptr ? Anchor{} : backwards ? around[row].after : around[row].before;
      for (Index i = 0; i < leaves; ++i) {
        Anchor& own = backwards ? all[(row + 1) * leaves - 1 - i].first : all[row * leaves + i].last;
        const Anchor next = own.place != 0 ? own : nearest;
        own = nearest;
        nearest = next;
      }
    });
    const auto step = [=] RANKFOLD_STEP(Index row, Index leaf) {
      const Outline& own = all[row * leaves + leaf];
      const Index first = leaf * outline_length;
      if (own.missing == 0) return;
      bridge_leaf(signals.row<Real>(row) + first, in_leaf(signals.length, leaf, outline_length), origin + first,
                  {own.last, own.first});
    };
    for_each(on_, signals.rows, leaves, step, outline_length);
  }

  template <class Stored>
  void reopen_gaps_of(const Stretch& original, const Stretch& result) const {
    for_each(on_, result.rows, result.length, [=] RANKFOLD_STEP(Index row, Index t) {
      if (!std::isfinite(static_cast<Real>(original.row<Stored>(row)[t]))) result.row<Real>(row)[t] = quiet_nan<Real>();
    });
  }

  void reopen_gaps(const Stretch& original, DType dtype, const Stretch& result) const override {
    visit(dtype, [&]<class Stored>(Stored) {
      if constexpr (!std::is_integral_v<Stored> && std::is_same_v<WorkingType<Stored>, Real>)
        reopen_gaps_of<Stored>(original, result);
    });
  }

  void moments(const Stretch& original, const Stretch& result, const Stretch& centres, bool keeps_offset,
               Moments* leaves, Index pitch) const override {
    const auto step = [=] RANKFOLD_STEP(Index row, Index leaf) {
      const Index first = leaf * Moments::leaf_length;
      const double centre = *centres.row<Real>(row);
      leaves[row * pitch + leaf] =
          moments_of(original.row<Real>(row) + first, result.row<Real>(row) + first,
                     in_leaf(result.length, leaf, Moments::leaf_length), centre, keeps_offset ? 0 : centre);
    };
    for_each(on_, result.rows, ceil_div(result.length, Moments::leaf_length), step,
             std::min(result.length, Moments::leaf_length));
  }

  void deviations(const Moments* leaves, Index rows, Index per_row, double* totals) const override {
    for_each(on_, 1, rows, [=] RANKFOLD_STEP(Index, Index row) {
      Moments whole;
      for (Index leaf = 0; leaf < per_row; ++leaf) whole.append(leaves[row * per_row + leaf]);
      for (int which = 0; which < 2; ++which) totals[which * rows + row] = whole.deviations(which);
    });
  }

  void sigmas(const RowFacts* facts, Index rows, double* sigmas) const override {
    for_each(on_, 1, rows, [=] RANKFOLD_STEP(Index, Index row) {
      sigmas[row] = facts[row].valid ? facts[row].sigma : quiet_nan<double>();
    });
  }

  void centre(const Stretch& signals, const RowFacts* facts) const override {
    for_each(on_, signals.rows, signals.length, [=] RANKFOLD_STEP(Index row, Index t) {
      Real& value = signals.row<Real>(row)[t];
      value = Centring<Real>::of(facts[row]).centre(value);
    });
  }

  void restore(const Stretch& signals, const RowFacts* facts, bool with_offset) const override {
    for_each(on_, signals.rows, signals.length, [=] RANKFOLD_STEP(Index row, Index t) {
      Real& value = signals.row<Real>(row)[t];
      value = facts[row].valid ? Centring<Real>::of(facts[row]).restore(value, with_offset) : quiet_nan<Real>();
    });
  }

  void filter_strided(const Recipe& recipe, Index step, const Stretch& smooth, const Stretch& sharp,
                      const Stretch& sums) const override {
    // A CPU keeps a few vectors of sums in registers.
    constexpr int block = std::is_same_v<On, Cpu> ? 256 / sizeof(Real) : 1;
    const Filters<Real> both = Stationary<Real>(recipe).filters;
    const FilterPair<Real> filters = step > 0 ? both.analysis : both.synthesis;
    const int taps = recipe.wavelet.taps();
    const auto sum_block = [=] RANKFOLD_STEP(Index, Index number) {
      const Index first = number * block;
      const auto sum = [&](Index count) {
        Real own[block] = {};
        if (smooth.values) add_taps(own, count, filters.low, taps, smooth.row<Real>(0) + first, step);
        if (sharp.values) add_taps(own, count, filters.high, taps, sharp.row<Real>(0) + first, step);
        for (int i = 0; i < count; ++i) sums.row<Real>(0)[first + i] = own[i];
      };
      block == 1 || first + block <= sums.length ? sum(block) : sum(sums.length - first);
    };
    for_each(on_, 1, ceil_div(sums.length, block), sum_block, block);
  }

  void shrink_interleaved(const Stretch& details, Index signals, const Findings& findings, int level,
                          Shrink how) const override {
    for_each(on_, details.length / signals, signals, [=] RANKFOLD_STEP(Index turn, Index signal) {
      Real& detail = details.row<Real>(0)[turn * signals + signal];
      detail = shrunk(detail, static_cast<Real>(findings.cutoff(signal, level)), how);
    });
  }

  void leaf_energies(const Stretch& band, const double* units, double* leaves, Index pitch) const override {
    const auto step = [=] RANKFOLD_STEP(Index row, Index leaf) {
      leaves[row * pitch + leaf] = leaf_energy(band.row<Real>(row) + leaf * leaf_length,
                                               in_leaf(band.length, leaf, leaf_length), static_cast<Real>(units[row]));
    };
    for_each(on_, band.rows, ceil_div(band.length, leaf_length), step, leaf_length);
  }

  void shortlist(const Stretch& band, const double* bounds, const Stretch& places) const override {
    const auto step = [=] RANKFOLD_STEP(Index row, Index leaf) {
      const Real* values = band.row<Real>(row) + leaf * leaf_length;
      Real* own = places.row<Real>(row) + leaf * places_per_leaf;
      const auto least = static_cast<Real>(bounds[2 * row]);
      const auto greatest = static_cast<Real>(bounds[2 * row + 1]);
      Index filled = 0;
      // With `&&`, half of the sizes would take each branch.
      for (Index i = 0; i < in_leaf(band.length, leaf, leaf_length) && filled < places_per_leaf; ++i) {
        const Real size = std::abs(values[i]);
        if ((size >= least) & (size <= greatest)) own[filled++] = size;
      }
      while (filled < places_per_leaf) own[filled++] = 0;
    };
    for_each(on_, band.rows, ceil_div(band.length, leaf_length), step, leaf_length);
  }

 protected:
  const On& on_;
};

}  // namespace rankfold::denoise
