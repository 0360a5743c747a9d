// One sweep gives the sum, the squares and the extent.

#include "core/cuda_launch.cuh"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/exact/cuda_sums.cuh"
#include "kernels/order/cuda_extent.cuh"
#include "kernels/stats/stats.hpp"

namespace rankfold::stats {
namespace {

constexpr int block_threads = 256;
constexpr int packets_in_flight = 4;

using Sum = exact::BlockSum<0>;
using Squares = exact::BlockSum<1>;

template <class T>
class AnyMoments {
 public:
  template <int count>
  __device__ __forceinline__ void add(const T (&values)[count]) {
#pragma unroll
    for (const T value : values) {
      sum_.add(value, T{1}, sum_total_);
      squares_.add(value, value, squares_total_);
    }
  }

  __device__ void flush() {
    sum_.flush(sum_total_);
    squares_.flush(squares_total_);
  }

 private:
  exact::ThreadSum<T, T> sum_;
  exact::ThreadSum<T, T> squares_;
  Sum sum_total_;
  Squares squares_total_;
};

/// A float64 sum of float32 values seldom rounds, nor does that of the errors of the sum of their squares. So both are
/// added up twice, rounding down and rounding up, which costs a third of keeping their errors. Where the two differ,
/// the values go to the long accumulators instead.
class Float32Moments {
 public:
  template <int count>
  __device__ __forceinline__ void add(const float (&values)[count]) {
    double squares = squares_;
    Bounds sum{sum_, sum_};
    Bounds errors{errors_, errors_};
#pragma unroll
    for (const double value : values) {
      sum.add(value);
      errors.add(exact::add_with_error(squares, value * value));
    }
    if (sum.low == sum.high && errors.low == errors.high) {
      sum_ = sum.low;
      squares_ = squares;
      errors_ = errors.low;
      return;
    }
    flush();
#pragma unroll
    for (const double value : values) {
      exact::spill<Sum>(value);
      exact::spill<Squares>(value * value);
    }
  }

  __device__ __forceinline__ void flush() {
    exact::spill<Sum>(sum_);
    exact::spill<Squares>(squares_);
    exact::spill<Squares>(errors_);
    sum_ = squares_ = errors_ = 0;
  }

 private:
  struct Bounds {
    double low;
    double high;

    __device__ __forceinline__ void add(double value) {
      low = __dadd_rd(low, value);
      high = __dadd_ru(high, value);
    }
  };

  double sum_ = 0;
  double squares_ = 0;
  double errors_ = 0;
};

/// What a thread has seen.
template <class T>
class Tally {
 public:
  template <int count>
  __device__ __forceinline__ void add(const T (&values)[count]) {
    Value finite[count];
#pragma unroll
    for (int i = 0; i < count; ++i) finite[i] = static_cast<Value>(values[i]);
    if constexpr (std::is_integral_v<T>) {
#pragma unroll
      for (const T value : values) extent_.add(value);
    } else {
      take_floats(finite);
    }
    moments_.add(finite);
  }

  /// By a warp.
  __device__ void flush(std::int64_t* keys) {
    moments_.flush();
    if (nan_ != 0) Sum::add_to_limb(exact::nan_limb, nan_);
    if (infinite_ != 0) Sum::add_to_limb(exact::positive_infinity_limb, infinite_);
    order::publish(extent_, keys);
  }

 private:
  using Value = typename order::Extent<T>::Value;

  /// Counts the values that are not finite, and leaves zeros in their place.
  template <int count>
  __device__ __forceinline__ void take_floats(Value (&values)[count]) {
    bool all_finite = true;
#pragma unroll
    for (const Value value : values) all_finite &= isfinite(value);
    if (all_finite) {
#pragma unroll
      for (const Value value : values) {
        extent_.least = fmin(extent_.least, value);
        extent_.greatest = fmax(extent_.greatest, value);
      }
      return;
    }
#pragma unroll
    for (Value& value : values) {
      extent_.add(value);
      nan_ += isnan(value);
      infinite_ += isinf(value);
      value = isfinite(value) ? value : 0;
    }
  }

  std::conditional_t<std::is_same_v<Value, float>, Float32Moments, AnyMoments<Value>> moments_;
  order::Extent<Value> extent_;
  int nan_ = 0;
  int infinite_ = 0;
};

template <class T>
__global__ void __launch_bounds__(block_threads)
    sum_powers(const T* values, Index size, std::int64_t* limbs, std::int64_t* keys) {
  Sum::clear();
  Squares::clear();
  __syncthreads();

  constexpr Index group_size = packets_in_flight * block_threads * exact::Packet<T>::size;
  Tally<T> tally;
  for (Index group = blockIdx.x; group < size / group_size; group += gridDim.x) {
    exact::Packet<T> packets[packets_in_flight];
#pragma unroll
    for (int p = 0; p < packets_in_flight; ++p) {
      packets[p] = exact::load_packet<T>({values}, (group * packets_in_flight + p) * block_threads + threadIdx.x);
    }
#pragma unroll
    for (const auto& packet : packets) tally.add(packet.values);
  }
#pragma unroll 1
  for (Index i = size - size % group_size + Index{blockIdx.x} * block_threads + threadIdx.x; i < size;
       i += Index{gridDim.x} * block_threads) {
    const T one[] = {values[i]};
    tally.add(one);
  }
  tally.flush(keys);
  __syncthreads();
  Sum::add_to(limbs);
  Squares::add_to(limbs + exact::limb_count);
}

}  // namespace

void accumulate(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* limbs, std::int64_t* keys) {
  visit(dtype, [&]<class T>(T) {
    // Whole waves of blocks, and enough of them that no thread's partial sum can overflow.
    const Index wave = resident_blocks(gpu, sum_powers<T>, block_threads);
    const Index waves = ceil_div(size, wave * block_threads * (exact::partial_sum_terms / 2));
    const Index blocks = std::min(waves * wave, ceil_div(size, block_threads * packets_in_flight));
    launch(gpu, "summing", sum_powers<T>, {blocks, block_threads}, static_cast<const T*>(values), size, limbs, keys);
  });
  exact::carry(gpu, limbs, 2);
}

}  // namespace rankfold::stats
