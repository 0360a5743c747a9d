#pragma once

// One level of the transform on the CPU. `Lanes` signals lie interleaved, so that sample t of each is at t * Lanes.
// Once the even and the odd samples are apart, a filter is a weighted sum of shifted copies of them: a flat loop, which
// vectorises along one long signal as well as it does across several short ones.

#include <algorithm>
#include <array>

#include "kernels/denoise/arithmetic.hpp"

namespace rankfold::denoise {

/// Sums are formed this many bytes at a time, so arrays need as much slack at the end.
inline constexpr int sum_block_bytes = 64;
/// A level is done in strips of this many bytes of each band, which stay in the nearest cache.
inline constexpr int strip_bytes = 4096;

/// The weighted sum of some arrays.
template <class Real>
class Terms {
 public:
  void add(Real weight, const Real* values) {
    weights_[count_] = weight;
    values_[count_++] = values;
  }

  /// Writes whole blocks.
  void sum_into(Real* output, int length) const {
    constexpr int block = sum_block_bytes / sizeof(Real);
    const int padded = (length + block - 1) / block * block;
    int k = count_ >= 6 ? add_terms<6, true>(output, padded, 0) : add_terms<0, true>(output, padded, 0);
    while (count_ - k >= 6) k = add_terms<6>(output, padded, k);
    while (count_ - k >= 2) k = add_terms<2>(output, padded, k);
    if (k < count_) add_terms<1>(output, padded, k);
  }

 private:
  /// Adds some terms in one sweep, and returns the number of the next.
  template <int Count, bool FromZero = false>
  int add_terms(Real* output, Index length, int first) const {
    std::array<Real, Count> weights;
    std::array<const Real*, Count> values;
    std::copy_n(weights_ + first, Count, weights.begin());
    std::copy_n(values_ + first, Count, values.begin());
#pragma omp simd
    for (Index i = 0; i < length; ++i) {
      Real sum = FromZero ? 0 : output[i];
      for (int k = 0; k < Count; ++k) sum = std::fma(weights[k], values[k][i], sum);
      output[i] = sum;
    }
    return first + Count;
  }

  int count_ = 0;
  Real weights_[max_taps];
  const Real* values_[max_taps];
};

template <class Real, int Lanes>
class LevelFilter {
 public:
  using Cutoffs = std::array<Real, Lanes>;

  explicit LevelFilter(const Recipe& recipe)
      : boundary_(recipe.boundary),
        shrink_(recipe.thresholding.shrink),
        pairs_(recipe.wavelet.taps() / 2),
        shift_(shift_of(recipe)),
        filters_(Filters<Real>::of(recipe.wavelet)) {
    for (int k = 0; k < 2 * pairs_; ++k) {
      const Real* phase = inputs_[k % 2] + k / 2 * Lanes;
      low_.add(filters_.analysis.low[k], phase);
      high_.add(filters_.analysis.high[k], phase);
    }
  }
  LevelFilter(const LevelFilter&) = delete;
  LevelFilter& operator=(const LevelFilter&) = delete;

  /// `detail` may be null.
  void analyse(const Real* signal, Index length, Real* approximation, Real* detail, Index band_length) {
    for (Index first = 0; first < band_length; first += strip) {
      const auto count = static_cast<int>(std::min<Index>(strip, band_length - first));
      split_phases(signal, length, 2 * first - shift_, count + pairs_ - 1);
      low_.sum_into(approximation + first * Lanes, count * Lanes);
      if (detail) high_.sum_into(detail + first * Lanes, count * Lanes);
    }
  }

  /// Either band may be null, and so may `cutoffs`. One sample before the signal and one after it may be written too.
  void synthesise(const Real* approximation, const Real* detail, const Cutoffs* cutoffs, Index band_length,
                  Real* signal, Index length) {
    Terms<Real> phases[2];
    for (int k = 0; approximation && k < 2 * pairs_; ++k) phases[k % 2].add(filters_.synthesis.low[k], delayed(0, k));
    for (int k = 0; detail && k < 2 * pairs_; ++k) phases[k % 2].add(filters_.synthesis.high[k], delayed(1, k));

    for (Index t = -(shift_ % 2); t < length; t += 2 * strip) {
      const auto count = static_cast<int>(std::min<Index>(strip, (length - t + 1) / 2));
      const Index start = (t + shift_) / 2 - (pairs_ - 1);
      if (approximation) copy_wrapping(inputs_[0], approximation, band_length, start, count + pairs_ - 1);
      if (detail) copy_wrapping(inputs_[1], detail, band_length, start, count + pairs_ - 1);
      if (detail && cutoffs) shrink(inputs_[1], count + pairs_ - 1, *cutoffs);
      for (int odd = 0; odd < 2; ++odd) phases[odd].sum_into(outputs_[odd], count * Lanes);
      join_phases(signal + t * Lanes, count);
    }
  }

 private:
  static constexpr int strip = strip_bytes / sizeof(Real) / Lanes;
  static constexpr int capacity = static_cast<int>(round_up((strip + max_taps / 2) * Lanes, 64));

  static void copy_sample(Real* __restrict to, const Real* __restrict from) {
    for (int lane = 0; lane < Lanes; ++lane) to[lane] = from[lane];
  }

  const Real* delayed(int band, int tap) const { return inputs_[band] + (pairs_ - 1 - tap / 2) * Lanes; }

  /// Puts `count` pairs of the extended signal, from `start` on, into the two inputs.
  void split_phases(const Real* signal, Index length, Index start, int count) {
    const auto extension = Extension<Index>::of(boundary_, length);
    const auto copy_extended = [&](int from, int to) {
      for (int i = 2 * from; i < 2 * to; ++i) {
        const Index sample = extension.sample_at(wrapped(start + i, extension.period));
        copy_sample(inputs_[i % 2] + i / 2 * Lanes, signal + sample * Lanes);
      }
    };
    const auto begin = static_cast<int>(std::clamp<Index>((1 - start) / 2, 0, count));
    const auto end = static_cast<int>(std::clamp<Index>((length - start) / 2, begin, count));
    copy_extended(0, begin);
    for (Index i = begin; i < end; ++i) {
      copy_sample(inputs_[0] + i * Lanes, signal + (start + 2 * i) * Lanes);
      copy_sample(inputs_[1] + i * Lanes, signal + (start + 2 * i + 1) * Lanes);
    }
    copy_extended(end, count);
  }

  void join_phases(Real* signal, int count) const {
    for (Index i = 0; i < count; ++i) {
      copy_sample(signal + 2 * i * Lanes, outputs_[0] + i * Lanes);
      copy_sample(signal + (2 * i + 1) * Lanes, outputs_[1] + i * Lanes);
    }
  }

  static void copy_wrapping(Real* to, const Real* band, Index length, Index start, Index count) {
    for (Index from = wrapped(start, length); count > 0; from = 0) {
      const Index run = std::min(count, length - from);
      to = std::copy_n(band + from * Lanes, run * Lanes, to);
      count -= run;
    }
  }

  void shrink(Real* details, int count, Cutoffs cutoffs) const {
    const Shrink how = shrink_;
    for (Index i = 0; i < count; ++i) {
      for (int lane = 0; lane < Lanes; ++lane) {
        details[i * Lanes + lane] = shrunk(details[i * Lanes + lane], cutoffs[lane], how);
      }
    }
  }

  Boundary boundary_;
  Shrink shrink_;
  int pairs_;
  int shift_;
  Filters<Real> filters_;
  Terms<Real> low_;
  Terms<Real> high_;
  alignas(64) Real inputs_[2][capacity] = {};
  alignas(64) Real outputs_[2][strip * Lanes];
};

}  // namespace rankfold::denoise
