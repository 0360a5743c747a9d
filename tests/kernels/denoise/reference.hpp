#pragma once

// Denoising as plainly as it can be written: one value at a time, with sorting for the medians.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/math/portable_math.hpp"
#include "kernels/denoise/denoise.hpp"

namespace rankfold::denoise::reference {

inline Index modulo(Index index, Index period) { return (index % period + period) % period; }

inline bool wraps(const Recipe& recipe) {
  return recipe.boundary == Boundary::circular || recipe.boundary == Boundary::periodization;
}

inline int shift(const Recipe& recipe) {
  if (recipe.boundary == Boundary::circular) return 0;
  return wraps(recipe) ? recipe.wavelet.taps() / 2 - 1 : recipe.wavelet.taps() - 2;
}

inline Index extended(const Recipe& recipe, Index t, Index n) {
  if (wraps(recipe)) return std::min(modulo(t, n + n % 2), n - 1);
  const int repeats_end = recipe.boundary == Boundary::symmetric;
  while (t < 0 || t >= n) t = t < 0 ? -t - repeats_end : 2 * (n - 1) + repeats_end - t;
  return t;
}

inline std::vector<double> high_pass(std::vector<double> other_low_pass) {
  std::reverse(other_low_pass.begin(), other_low_pass.end());
  for (std::size_t k = 1; k < other_low_pass.size(); k += 2) other_low_pass[k] *= -1;
  return other_low_pass;
}

template <class Real>
std::vector<Real> analyse(const Recipe& recipe, const std::vector<Real>& x, const std::vector<double>& filter) {
  const Index n = std::ssize(x);
  std::vector<Real> band((n + (wraps(recipe) ? 1 : std::ssize(filter) - 1)) / 2);
  for (Index i = 0; i < std::ssize(band); ++i) {
    for (Index k = 0; k < std::ssize(filter); ++k) {
      band[i] = std::fma(static_cast<Real>(filter[k]), x[extended(recipe, 2 * i + k - shift(recipe), n)], band[i]);
    }
  }
  return band;
}

template <class Real>
void add_band(const Recipe& recipe, std::vector<Real>& x, const std::vector<Real>& band,
              const std::vector<double>& filter) {
  for (Index t = 0; t < std::ssize(x); ++t) {
    for (Index k = (t + shift(recipe)) % 2; k < std::ssize(filter); k += 2) {
      const Index i = modulo((t + shift(recipe) - k) / 2, std::ssize(band));
      x[t] = std::fma(static_cast<Real>(filter[k]), band[i], x[t]);
    }
  }
}

template <class Real>
std::vector<double> sizes_above(const std::vector<Real>& band, double floor) {
  std::vector<double> sizes;
  for (const Real detail : band) {
    if (std::abs(detail) > floor) sizes.push_back(std::abs(detail));
  }
  std::sort(sizes.begin(), sizes.end());
  return sizes;
}

template <class Real>
double noise(const std::vector<Real>& band, Real peak) {
  const std::vector<double> sizes = sizes_above(band, std::ldexp(peak, sizeof(Real) == 4 ? -20 : -36));
  if (sizes.empty()) return 0;
  return (sizes[(sizes.size() - 1) / 2] + sizes[sizes.size() / 2]) / 2 / 0.6744897501960817;
}

template <class T>
T fold(std::vector<T> lanes) {
  for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
    for (std::size_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

template <class Real>
double bayes(const std::vector<Real>& band, double sigma, Real peak) {
  const Real unit = std::ldexp(Real{1}, -std::max(std::ilogb(peak), std::numeric_limits<Real>::min_exponent - 2));
  std::vector<double> leaves(32);
  for (std::size_t first = 0; first < band.size(); first += 1024) {
    std::vector<Real> lanes(32);
    for (std::size_t i = first; i < std::min(band.size(), first + 1024); ++i) {
      lanes[i % 32] = std::fma(band[i] * unit, band[i] * unit, lanes[i % 32]);
    }
    leaves[first / 1024 % 32] += fold(lanes);
  }
  const double excess = fold(leaves) / (static_cast<double>(band.size()) * (sigma * unit) * (sigma * unit)) - 1;
  return excess > 0 ? sigma / std::sqrt(excess) : std::numeric_limits<double>::infinity();
}

inline double sure(const std::vector<double>& sizes, double sigma) {
  const auto n = static_cast<double>(sizes.size());
  std::vector<double> risks;
  double earlier_runs = 0;
  double this_run = 0;
  for (const double size : sizes) {
    if (risks.size() % 32 == 0) earlier_runs += std::exchange(this_run, 0);
    const double square = (size / sigma) * (size / sigma);
    const auto k = static_cast<double>(risks.size() + 1);
    this_run += square;
    risks.push_back(n - 2 * k + std::fma(n - k, square, earlier_runs + this_run));
  }
  return sizes[std::min_element(risks.begin(), risks.end()) - risks.begin()];
}

template <class Real>
double cutoff(const Recipe& recipe, const std::vector<Real>& band, const std::vector<Real>& finest, Real peak,
              Real gain) {
  const Thresholding& how = recipe.thresholding;
  if (how.rule == Rule::none) return 0;
  if (how.rule == Rule::fixed) return how.cutoff * gain;
  const double sigma =
      how.noise == Noise::given ? how.sigma * gain : noise(how.noise == Noise::level ? band : finest, peak);
  const double log_n = portable::log(static_cast<double>(recipe.samples));
  if (sigma == 0) return 0;
  if (how.rule == Rule::universal) return sigma * std::sqrt(2 * log_n);
  if (how.rule == Rule::minimax) return recipe.samples > 32 ? sigma * (0.3936 + 0.1829 * (log_n / portable::ln2)) : 0;
  return how.rule == Rule::bayes ? bayes(band, sigma, peak) : sure(sizes_above(band, -1), sigma);
}

template <class Real>
std::vector<Real> shrink(std::vector<Real> band, Real cutoff, Shrink how) {
  for (Real& detail : band) {
    const Real soft = std::copysign(std::max<Real>(std::abs(detail) - cutoff, 0), detail);
    detail = how == Shrink::soft ? soft : std::abs(detail) >= cutoff ? detail : 0;
  }
  return band;
}

/// Over one period of the continued signal.
template <class Real>
std::vector<Real> average_shifts(const Recipe& recipe, const std::vector<Real>& x, const std::vector<Real>& cutoffs) {
  const Index n = std::ssize(x);
  const Index period = wraps(recipe) ? n + n % 2 : recipe.boundary == Boundary::reflect ? 2 * n - 2 : 2 * n;
  const auto add = [&](std::vector<Real> sums, const std::vector<Real>& band, const std::vector<double>& taps,
                       Index step) {
    for (Index t = 0; t < period; ++t) {
      for (Index k = 0; k < std::ssize(taps); ++k) {
        sums[t] =
            std::fma(static_cast<Real>(taps[k] / (step < 0 ? 2 : 1)), band[modulo(t + k * step, period)], sums[t]);
      }
    }
    return sums;
  };
  const std::vector<Real> zeros(period);
  std::vector<Real> smooth(period);
  for (Index t = 0; t < period; ++t) smooth[t] = x[extended(recipe, t, n)];
  std::vector<std::vector<Real>> details;
  for (int level = 0; level < recipe.levels; ++level) {
    details.push_back(add(zeros, smooth, high_pass(recipe.wavelet.synthesis), 1 << level));
    smooth = add(zeros, smooth, recipe.wavelet.analysis, 1 << level);
  }
  if (recipe.drops_approximation) smooth = zeros;
  for (int level = recipe.levels; level-- > 0;) {
    smooth = add(zeros, smooth, recipe.wavelet.synthesis, -(1 << level));
    if (recipe.dropped_details.has(level + 1)) continue;
    smooth = add(smooth, shrink(details[level], cutoffs[level], recipe.thresholding.shrink),
                 high_pass(recipe.wavelet.analysis), -(1 << level));
  }
  smooth.resize(n);
  return smooth;
}

template <class Real>
std::vector<Real> denoise(const Recipe& recipe, std::vector<Real> x) {
  if (!std::all_of(x.begin(), x.end(), [](Real value) { return std::isfinite(value); })) {
    return std::vector<Real>(x.size(), quiet_nan<Real>());
  }
  const Real first = x[0];
  const auto peak_at = [&](Real gain) {
    Real peak = 0;
    for (const Real value : x) peak = std::max(peak, std::abs(std::fma(value, gain, -(first * gain))));
    return peak;
  };
  const bool huge = peak_at(1) > (sizeof(Real) == 4 ? 0x1p80 : 0x1p960);
  const Real gain = !huge ? 1 : sizeof(Real) == 4 ? 0x1p-50 : 0x1p-66;
  const Real peak = peak_at(gain);
  for (Real& value : x) value = std::fma(value, gain, -(first * gain));

  const std::vector<Real> centred = x;
  std::vector<std::vector<Real>> details;
  std::vector<Real> cutoffs;
  std::vector<std::size_t> lengths;
  for (int level = 0; level < recipe.levels; ++level) {
    lengths.push_back(x.size());
    details.push_back(analyse(recipe, x, high_pass(recipe.wavelet.synthesis)));
    cutoffs.push_back(static_cast<Real>(cutoff(recipe, details.back(), details[0], peak, gain)));
    x = analyse(recipe, x, recipe.wavelet.analysis);
  }
  if (recipe.drops_approximation) std::fill(x.begin(), x.end(), 0);
  for (int level = recipe.levels; level-- > 0;) {
    std::vector<Real> finer(lengths[level]);
    add_band(recipe, finer, x, recipe.wavelet.synthesis);
    if (!recipe.dropped_details.has(level + 1)) {
      add_band(recipe, finer, shrink(details[level], cutoffs[level], recipe.thresholding.shrink),
               high_pass(recipe.wavelet.analysis));
    }
    x = finer;
  }
  if (recipe.stationary) x = average_shifts(recipe, centred, cutoffs);
  for (Real& value : x) value = std::fma(value, 1 / gain, recipe.drops_approximation ? 0 : first) + Real{0};
  return x;
}

}  // namespace rankfold::denoise::reference
