#pragma once

// The transform as every back end computes it. With s the shift, and X the signal with its boundary extension,
//
//     analysis     a[i] = sum over k of low[k] X(2i + k - s), and the details d[i] likewise
//     synthesis    x[t] = sum over k of low[k] a((t + s - k) / 2) + sum over k of high[k] d((t + s - k) / 2),
//                  over the k that give whole indices, which wrap around
//
// Each sum is one chain of fused multiply-adds, in the order written and with k ascending. A back end may skip terms
// that are zero, or add more of them: that can change only the sign of a zero, and `restore` makes every zero +0.

#include <cmath>
#include <type_traits>

#include "core/math/magnitude.hpp"
#include "kernels/denoise/denoise.hpp"

namespace rankfold::denoise {

constexpr bool is_periodic(Boundary boundary) {
  return boundary == Boundary::circular || boundary == Boundary::periodization;
}

inline int shift_of(const Recipe& recipe) {
  const int taps = recipe.wavelet.taps();
  if (recipe.boundary == Boundary::circular) return 0;
  return recipe.boundary == Boundary::periodization ? taps / 2 - 1 : taps - 2;
}

/// The length of each band `levels` levels below a signal of `length` samples.
inline Index band_length(const Recipe& recipe, Index length, int levels) {
  const int growth = is_periodic(recipe.boundary) ? 1 : recipe.wavelet.taps() - 1;
  for (int level = 0; level < levels; ++level) length = (length + growth) / 2;
  return length;
}

inline LevelSet kept_details(const Recipe& recipe) {
  return {LevelSet::up_to(recipe.levels).bits & ~recipe.dropped_details.bits};
}

/// `index` modulo `period`, for one that is at most a few periods out.
template <class Int>
RANKFOLD_HD Int wrapped(Int index, Int period) {
  while (index < 0 || index >= period) index += index < 0 ? period : -period;
  return index;
}

/// Every boundary repeats with some period, in which the signal is followed by more or less of its mirror image.
template <class Int>
struct Extension {
  Int period;
  Int mirror;

  static Extension of(Boundary boundary, Int length) {
    if (boundary == Boundary::reflect) return {2 * length - 2, 2 * length - 2};
    return {is_periodic(boundary) ? length + length % 2 : 2 * length, 2 * length - 1};
  }

  /// The sample at a place in [0, period).
  RANKFOLD_HD Int sample_at(Int place) const { return place < mirror - place ? place : mirror - place; }
};

/// The longest filter has 102 taps; the rest are zeros.
inline constexpr int max_taps = 104;

template <class Real>
struct FilterPair {
  Real low[max_taps];
  Real high[max_taps];

  /// One direction's high-pass filter is the other's low-pass one, reversed and with alternating signs.
  static FilterPair of(const std::vector<double>& own, const std::vector<double>& other) {
    FilterPair pair{};
    for (std::size_t k = 0; k < own.size(); ++k) {
      pair.low[k] = static_cast<Real>(own[k]);
      pair.high[k] = static_cast<Real>(other[own.size() - 1 - k]) * (k % 2 == 0 ? 1 : -1);
    }
    return pair;
  }
};

template <class Real>
struct Filters {
  FilterPair<Real> analysis;
  FilterPair<Real> synthesis;

  static Filters of(const Wavelet& wavelet) {
    return {FilterPair<Real>::of(wavelet.analysis, wavelet.synthesis),
            FilterPair<Real>::of(wavelet.synthesis, wavelet.analysis)};
  }
};

template <class Real>
using Key = MagnitudeKey<Real>;

#ifdef __CUDACC__
/// The greater magnitude, or NaN if either is.
template <class Real>
__device__ __forceinline__ Real greater_size(Real peak, Real value) {
  return bits_as<Real>(max(magnitude_key(peak), magnitude_key(value)));
}

#if __CUDA_ARCH__ >= 800
/// The same in one instruction.
__device__ __forceinline__ float greater_size(float peak, float value) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(peak) : "f"(fabsf(value)));
  return peak;
}
#endif
#endif

/// How a signal is brought into range. Its first sample is subtracted, so that an offset costs no accuracy. If what is
/// left is so large that the coefficients might overflow, the signal is damped by a power of two and centred again.
template <class Real>
struct Centring {
  static constexpr Real largest_peak = sizeof(Real) == 4 ? 0x1p80 : 0x1p960;
  static constexpr Real damping = sizeof(Real) == 4 ? 0x1p-50 : 0x1p-66;

  Real first = 0;
  bool damped = false;

  /// Whether the greatest magnitude of a centred signal is in range. After damping, only a sample that is not finite
  /// makes this false.
  RANKFOLD_HD static bool fits(Key<Real> peak) { return peak <= magnitude_key(Real{largest_peak}); }

  RANKFOLD_HD static Centring of(const RowFacts& facts) { return {static_cast<Real>(facts.first), facts.damped}; }
  RANKFOLD_HD RowFacts facts(Key<Real> peak, double sigma) const { return {first, sigma / gain(), damped, fits(peak)}; }

  RANKFOLD_HD Real gain() const { return damped ? Real{damping} : Real{1}; }
  RANKFOLD_HD Real centre(Real sample) const { return std::fma(sample, gain(), -(first * gain())); }
  RANKFOLD_HD Real restore(Real value, bool with_offset) const {
    return std::fma(value, damped ? 1 / damping : Real{1}, with_offset ? first + Real{0} : Real{0});
  }
};

template <class Real>
RANKFOLD_HD Real shrunk(Real detail, Real cutoff, Shrink how) {
  const Real loss = how == Shrink::soft ? cutoff : Real{0};
  // A mask, since compilers do not vectorise a loop that does arithmetic on one side of a choice.
  const Key<Real> mask = std::fabs(detail) >= cutoff ? ~Key<Real>{0} : 0;
  return bits_as<Real>(bits_as<Key<Real>>(detail - std::copysign(loss, detail)) & mask);
}

/// A stored value in the working type.
template <class Real, class Stored>
RANKFOLD_HD Real converted(Stored value) {
  return with_quiet_nan(static_cast<Real>(value));
}

template <class Stored>
using WorkingType = std::conditional_t<working_type(dtype_of<Stored>) == DType::float32, float, double>;

}  // namespace rankfold::denoise
