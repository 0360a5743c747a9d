// One sweep gives the sum, the squares and the extent.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/exact/cuda_sums.cuh"
#include "kernels/quantile/cuda_extent.cuh"
#include "kernels/stats/stats.hpp"

namespace rankfold::stats {
namespace {

constexpr int block_threads = 256;
constexpr int packets_in_flight = 4;
/// Few enough that no partial sum overflows, and that a block which meets the slow path does not end long after the
/// rest.
constexpr Index values_per_thread = 512;
static_assert(values_per_thread <= exact::partial_sum_terms / 2);

using Sum = exact::BlockSum<0>;
using Squares = exact::BlockSum<1>;

template <class T>
class AnyMoments {
 public:
  __device__ __forceinline__ void add(T value) {
    sum_.add(value, T{1}, sum_total_);
    squares_.add(value, value, squares_total_);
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
/// added up twice, rounding down and rounding up, which costs a third of keeping their errors.
class Float32Moments {
 public:
  /// Afterwards `is_exact` says if they can be kept, which they never can after a value that is not finite.
  __device__ __forceinline__ void try_adding(double value) {
    sum_.add(value);
    errors_.add(exact::add_with_error(squares_, value * value));
  }
  __device__ __forceinline__ bool is_exact() const { return sum_.low == sum_.high && errors_.low == errors_.high; }

  __device__ __forceinline__ void add(double value) {
    Float32Moments tried = *this;
    tried.try_adding(value);
    if (!tried.is_exact()) {
      flush();
      tried = {};
      tried.try_adding(value);
    }
    *this = tried;
  }

  __device__ __forceinline__ void flush() const {
    exact::spill<Sum>(sum_.low);
    exact::spill<Squares>(squares_);
    exact::spill<Squares>(errors_.low);
  }

 private:
  struct Bounds {
    double low = 0;
    double high = 0;

    __device__ __forceinline__ void add(double value) {
      low = __dadd_rd(low, value);
      high = __dadd_ru(high, value);
    }
  };

  Bounds sum_;
  double squares_ = 0;
  Bounds errors_;
};

/// What a thread has seen.
template <class T>
class Tally {
 public:
  __device__ __forceinline__ void add(T stored) {
    const auto value = static_cast<Value>(stored);
    extent_.add(value);
    if constexpr (!std::is_integral_v<T>) {
      nan_ += isnan(value);
      infinite_ += isinf(value);
      if (!isfinite(value)) return;
    }
    moments_.add(value);
  }

  /// Packets that are block_threads apart.
  __device__ __forceinline__ void add_packets(const Packet<T>* first) {
    Packet<T> packets[packets_in_flight];
#pragma unroll
    for (int p = 0; p < packets_in_flight; ++p) {
      packets[p] = bits_as<Packet<T>>(__ldcs(reinterpret_cast<const uint4*>(first + p * block_threads)));
    }
    Tally tried = *this;
#pragma unroll
    for (const auto& packet : packets) {
#pragma unroll
      for (const T value : packet.values) tried.try_adding(value);
    }
    if constexpr (tries) {
      if (!tried.moments_.is_exact()) return add_again(first);
    }
    *this = tried;
  }

  /// By a warp.
  __device__ void flush(std::int64_t* keys) {
    moments_.flush();
    if (nan_ != 0) Sum::add_to_limb(exact::nan_limb, nan_);
    if (infinite_ != 0) Sum::add_to_limb(exact::positive_infinity_limb, infinite_);
    quantile::publish(extent_, keys);
  }

 private:
  using Value = typename quantile::Extent<T>::Value;
  static constexpr bool tries = std::is_same_v<Value, float>;

  __device__ __forceinline__ void try_adding(T stored) {
    if constexpr (tries) {
      const auto value = static_cast<float>(stored);
      extent_.least = fminf(extent_.least, value);
      extent_.greatest = fmaxf(extent_.greatest, value);
      moments_.try_adding(value);
    } else {
      add(stored);
    }
  }

  /// Reads the values once more, so that the usual path need not keep them.
  __device__ __forceinline__ void add_again(const Packet<T>* first) {
    constexpr int size = Packet<T>::size;
#pragma unroll 1
    for (int i = 0; i < packets_in_flight * size; ++i) add(first[i / size * block_threads].values[i % size]);
  }

  std::conditional_t<tries, Float32Moments, AnyMoments<Value>> moments_;
  quantile::Extent<Value> extent_;
  int nan_ = 0;
  int infinite_ = 0;
};

template <class T>
__global__ void __launch_bounds__(block_threads)
    sum_powers(const T* values, Index size, std::int64_t* limbs, std::int64_t* keys) {
  Sum::clear();
  Squares::clear();
  __syncthreads();

  constexpr Index group_size = packets_in_flight * block_threads * Packet<T>::size;
  Tally<T> tally;
  for (Index group = blockIdx.x; group < size / group_size; group += gridDim.x) {
    tally.add_packets(reinterpret_cast<const Packet<T>*>(values + group * group_size) + threadIdx.x);
  }
#pragma unroll 1
  for (Index i = size - size % group_size + Index{blockIdx.x} * block_threads + threadIdx.x; i < size;
       i += Index{gridDim.x} * block_threads) {
    tally.add(values[i]);
  }
  tally.flush(keys);
  __syncthreads();
  Sum::add_to(limbs);
  Squares::add_to(limbs + exact::limb_count);
}

}  // namespace

void accumulate(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* limbs, std::int64_t* keys) {
  visit(dtype, [&]<class T>(T) {
    // Whole waves of blocks.
    const Index wave = resident_blocks(gpu, sum_powers<T>, block_threads);
    const Index waves = ceil_div(size, wave * block_threads * values_per_thread);
    const Index blocks = std::min(waves * wave, ceil_div(size, block_threads * packets_in_flight));
    launch(gpu, "summing", sum_powers<T>, {blocks, block_threads}, static_cast<const T*>(values), size, limbs, keys);
  });
  exact::carry(gpu, limbs, 2);
}

}  // namespace rankfold::stats
