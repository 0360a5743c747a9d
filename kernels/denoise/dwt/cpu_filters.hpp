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
/// A band of more bytes than this has left the near caches by the time that it is read again.
inline constexpr Index cached_band_bytes = 128 * kibibyte;

/// Two weighted sums of the same arrays. Forming them together halves the loads, which bind the loop.
template <class Real>
class Terms {
 public:
  void add(Real first_weight, Real second_weight, const Real* values) {
    terms_[count_++] = {{first_weight, second_weight}, values};
  }

  /// Writes whole blocks of the first sum, or of both.
  template <int Sums>
  void sum_into(std::array<Real*, Sums> outputs, int length) const {
    constexpr int block = sum_block_bytes / sizeof(Real);
    const int padded = (length + block - 1) / block * block;
    int k = count_ >= 6 ? add_terms<6, true>(outputs, padded, 0) : add_terms<0, true>(outputs, padded, 0);
    while (count_ - k >= 6) k = add_terms<6>(outputs, padded, k);
    while (count_ - k >= 2) k = add_terms<2>(outputs, padded, k);
    if (k < count_) add_terms<1>(outputs, padded, k);
  }

 private:
  /// Adds some terms in one sweep, and returns the number of the next.
  template <int Count, bool FromZero = false, std::size_t Sums>
  int add_terms(std::array<Real*, Sums> outputs, Index length, int first) const {
    std::array<std::array<Real, Count>, Sums> weights;
    std::array<const Real*, Count> values;
    for (int k = 0; k < Count; ++k) {
      weights.front()[k] = terms_[first + k].weights[0];
      weights.back()[k] = terms_[first + k].weights[Sums - 1];
      values[k] = terms_[first + k].values;
    }
#pragma omp simd
    for (Index i = 0; i < length; ++i) {
      Real first_sum = FromZero ? 0 : outputs.front()[i];
      Real last_sum = FromZero ? 0 : outputs.back()[i];
      for (int k = 0; k < Count; ++k) {
        first_sum = std::fma(weights.front()[k], values[k][i], first_sum);
        last_sum = std::fma(weights.back()[k], values[k][i], last_sum);
      }
      outputs.front()[i] = first_sum;
      outputs.back()[i] = last_sum;
    }
    return first + Count;
  }

  struct Term {
    Real weights[2];
    const Real* values;
  };

  int count_ = 0;
  Term terms_[max_taps];
};

template <class Real, int Lanes>
class LevelFilter : NonCopyable {
 public:
  using Cutoffs = std::array<Real, Lanes>;
  /// Threads may share a level out, in parts of its bands that start at multiples of 1024.
  static constexpr Range all{0, 2 * max_samples};

  explicit LevelFilter(const Recipe& recipe)
      : boundary_(recipe.boundary),
        shrink_(recipe.thresholding.shrink),
        pairs_(recipe.wavelet.taps() / 2),
        shift_(shift_of(recipe)),
        filters_(Filters<Real>::of(recipe.wavelet)) {
    for (int k = 0; k < 2 * pairs_; ++k) {
      bands_.add(filters_.analysis.low[k], filters_.analysis.high[k], inputs_[k % 2] + k / 2 * Lanes);
    }
  }

  /// `detail` may be null. `prepare(values, count)` may change copies of the samples before they are filtered; it sees
  /// every sample, some more than once.
  template <class Prepare>
  void analyse(const Real* signal, Index length, Real* approximation, Real* detail, Index band_length,
               Prepare&& prepare, Range part = all) {
    for (Index first = part.begin; first < std::min(band_length, part.end); first += strip) {
      const auto count = static_cast<int>(std::min<Index>(strip, band_length - first));
      split_phases(signal, length, 2 * first - shift_, count + pairs_ - 1);
      prefetch<2 * strip>(signal, length, 2 * first);
      for (Real* phase : inputs_) prepare(phase, (count + pairs_ - 1) * Lanes);
      if (detail) {
        bands_.template sum_into<2>({approximation + first * Lanes, detail + first * Lanes}, count * Lanes);
      } else {
        bands_.template sum_into<1>({approximation + first * Lanes}, count * Lanes);
      }
    }
  }

  /// Either band may be null, and so may `cutoffs`. Each value of the signal goes through `finish`.
  template <class Finish>
  void synthesise(const Real* approximation, const Real* detail, const Cutoffs* cutoffs, Index band_length,
                  Real* signal, Index length, Finish finish, Range part = all) {
    const auto& [low, high] = filters_.synthesis;
    for (Index t = 2 * part.begin - shift_ % 2; t < length && t < 2 * part.end - 1; t += 2 * strip) {
      const auto count = static_cast<int>(std::min<Index>(strip, (length - t + 1) / 2));
      const Index start = (t + shift_) / 2 - (pairs_ - 1);
      const int reach = count + pairs_ - 1;
      Terms<Real> phases;
      if (approximation) add_band(phases, low, window(approximation, band_length, start, reach, inputs_[0]));
      if (detail) {
        const Real* details = window(detail, band_length, start, reach, inputs_[1]);
        add_band(phases, high, cutoffs ? shrink(details, reach, *cutoffs, inputs_[1]) : details);
      }
      phases.template sum_into<2>({outputs_[0], outputs_[1]}, count * Lanes);
      join_phases(signal, length, t, count, finish);
    }
  }

 private:
  /// A level is done in strips of this many samples of each band, which stay in the nearest cache. A lone signal's are
  /// short enough for a core to ask for all their lines at once.
  static constexpr int strip = (Lanes == 1 ? 1024 : 4096) / sizeof(Real) / Lanes;
  static constexpr int capacity = static_cast<int>(round_up((strip + max_taps / 2) * Lanes, 64));

  static void copy_sample(Real* __restrict to, const Real* __restrict from) {
    for (int lane = 0; lane < Lanes; ++lane) to[lane] = from[lane];
  }

  /// Asks for the values that the strip after next will read, so that memory works while this one is filtered.
  template <int Count>
  static void prefetch(const Real* values, Index length, Index first) {
    if (Lanes > 1 || length * Index{sizeof(Real)} <= cached_band_bytes || first + 3 * Count > length) return;
    for (int i = 2 * Count; i < 3 * Count; i += 64 / sizeof(Real)) __builtin_prefetch(values + (first + i), 0, 2);
  }

  /// The even taps make the even samples, and the odd taps the odd ones.
  void add_band(Terms<Real>& phases, const Real* taps, const Real* values) const {
    for (int pair = 0; pair < pairs_; ++pair) {
      phases.add(taps[2 * pair], taps[2 * pair + 1], values + (pairs_ - 1 - pair) * Lanes);
    }
  }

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

  /// Puts `count` pairs from the two outputs into the signal, from `start` on. Half a pair may lie past either end.
  template <class Finish>
  void join_phases(Real* __restrict signal, Index length, Index start, int count, Finish finish) const {
    const auto put = [&](Index pair, int odd) {
      for (int lane = 0; lane < Lanes; ++lane) {
        signal[(start + 2 * pair + odd) * Lanes + lane] = finish(outputs_[odd][pair * Lanes + lane]);
      }
    };
    const int begin = start < 0 ? 1 : 0;
    const int end = start + 2 * count > length ? count - 1 : count;
    if (begin > 0) put(0, 1);
    for (Index pair = begin; pair < end; ++pair) {
      put(pair, 0);
      put(pair, 1);
    }
    if (end < count) put(end, 0);
  }

  /// `count` values of a band from `start` on: where they are, or in `room` if they wrap around its end.
  static const Real* window(const Real* band, Index length, Index start, Index count, Real* room) {
    prefetch<strip>(band, length, start);
    if (start >= 0 && start + count <= length) return band + start * Lanes;
    Real* to = room;
    for (Index from = wrapped(start, length); count > 0; from = 0) {
      const Index run = std::min(count, length - from);
      to = std::copy_n(band + from * Lanes, run * Lanes, to);
      count -= run;
    }
    return room;
  }

  /// `room` may be `details`.
  const Real* shrink(const Real* details, int count, Cutoffs cutoffs, Real* room) const {
    const Shrink how = shrink_;
    for (Index i = 0; i < count; ++i) {
#pragma omp simd
      for (int lane = 0; lane < Lanes; ++lane) {
        room[i * Lanes + lane] = shrunk(details[i * Lanes + lane], cutoffs[lane], how);
      }
    }
    return room;
  }

  Boundary boundary_;
  Shrink shrink_;
  int pairs_;
  int shift_;
  Filters<Real> filters_;
  Terms<Real> bands_;
  alignas(64) Real inputs_[2][capacity] = {};
  alignas(64) Real outputs_[2][strip * Lanes];
};

}  // namespace rankfold::denoise
