#pragma once

// The quick way to exact moments, and the warp that takes the slow one.

#include "core/gpu/cuda_warp.cuh"
#include "kernels/exact/cuda_sums.cuh"
#include "kernels/stats/estimated_moments.hpp"

namespace rankfold::stats {

/// A float64 sum of float32 values seldom rounds, nor does that of the errors of the sum of their squares. So both are
/// added up twice, rounding down and rounding up, which costs a third of keeping their errors.
class Float32Moments {
 public:
  /// Afterwards `is_exact` says if they can be kept, which they never can after a value that is not finite.
  __device__ __forceinline__ void try_adding(double value) {
    sum_.add({value, value});
    add_square(value * value);
  }
  __device__ __forceinline__ void include(const Float32Moments& other) {
    sum_.add(other.sum_);
    errors_.add(other.errors_);
    add_square(other.squares_);
  }
  __device__ __forceinline__ bool is_exact() const { return sum_.low == sum_.high && errors_.low == errors_.high; }

  /// Of so many values, at least one, if they are exact.
  __device__ __forceinline__ std::optional<Moments> estimate(double count, bool are_equal) const {
    if (are_equal) return Moments{sum_.high, sum_.high / count, 0, 0};
    return estimate_moments({count, 0}, {sum_.high, 0}, DoubleDouble::sum_of(squares_, errors_.low));
  }

  /// Calls `add(power, term)` for the terms of both sums.
  template <class Add>
  __device__ __forceinline__ void flush(const Add& add) const {
    add(1, sum_.low);
    add(2, squares_);
    add(2, errors_.low);
  }

 private:
  struct Bounds {
    double low = 0;
    double high = 0;

    __device__ __forceinline__ void add(Bounds other) {
      low = __dadd_rd(low, other.low);
      high = __dadd_ru(high, other.high);
    }
  };

  __device__ __forceinline__ void add_square(double square) {
    const double error = exact::add_with_error(squares_, square);
    errors_.add({error, error});
  }

  Bounds sum_;
  double squares_ = 0;
  Bounds errors_;
};

/// A team for exact::drain.
struct Warp {
  static constexpr int size = warp_size;

  __device__ int lane() const { return lane_number(); }
  template <class T>
  __device__ T sum(T own) const {
    return warp_sum(own);
  }
  __device__ Index max(Index own) const { return warp_max(own); }
  __device__ std::int32_t max(std::int32_t own) const { return warp_max(static_cast<unsigned>(own)); }
};

}  // namespace rankfold::stats
