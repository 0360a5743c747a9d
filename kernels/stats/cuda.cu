// One sweep gives the sum, the squares and the extent.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/exact/cuts.hpp"
#include "kernels/quantile/cuda_extent.cuh"
#include "kernels/stats/cuda_moments.cuh"
#include "kernels/stats/stats.hpp"

namespace rankfold::stats {
namespace {

constexpr int block_threads = 256;
constexpr int packets_in_flight = 4, most_lone_lanes = 2;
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

/// The quick way, and what follows where it fails.
class WideMoments : public Float32Moments {
 public:
  __device__ __forceinline__ void add(double value) {
    WideMoments tried = *this;
    tried.try_adding(value);
    if (!tried.is_exact()) {
      flush();
      tried = {};
      tried.try_adding(value);
    }
    *this = tried;
  }

  __device__ __forceinline__ void flush() const {
    Float32Moments::flush(
        [](int power, double term) { power == 1 ? exact::spill<Sum>(term) : exact::spill<Squares>(term); });
  }

  /// By a warp, of values that are finite.
  template <int count>
  static __device__ __forceinline__ void add_together(const float (&values)[count]) {
    add_terms<Sum>(values, [](double value) { return value; });
    add_terms<Squares>(values, [](double value) { return value * value; });
  }

 private:
  template <class Total, int count, class Term>
  static __device__ __forceinline__ void add_terms(const float (&values)[count], const Term& term) {
    double terms[count];
    std::int32_t peak = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) peak = max(peak, exact::high_word(terms[i] = term(values[i])));
    Total total;
    exact::drain(terms, count, Warp().max(peak), total, Warp());
  }
};

/// What a thread has seen.
template <class T>
class Tally {
 public:
  __device__ __forceinline__ void add(T stored) {
    const auto value = static_cast<Value>(stored);
    if (note(value)) moments_.add(value);
  }

  /// Packets that are block_threads apart.
  __device__ __forceinline__ void add_packets(const Packet<T>* first) {
    if (!tries || wide_turns_ == 0) add_quickly(first);
    if constexpr (tries) {
      if (wide_turns_ > 0) add_together(first);
    }
  }

  __device__ __forceinline__ void add_quickly(const Packet<T>* first) {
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
      // Where many lanes fail, the values lie decades apart, and each of them would fail again.
      const bool is_wide = __popc(__ballot_sync(whole_warp, !tried.moments_.is_exact())) > most_lone_lanes;
      if (is_wide) return static_cast<void>(wide_turns_ = 8);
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

  __device__ __forceinline__ void add_together(const Packet<T>* first) {
    --wide_turns_;
    constexpr int part = 16, size = Packet<T>::size;
#pragma unroll 1
    for (int start = 0; start < packets_in_flight; start += part / size) {
      Packet<T> packets[part / size];
      for (int p = 0; p < part / size; ++p) packets[p] = first[(start + p) * block_threads];
      float values[part];
#pragma unroll
      for (int i = 0; i < part; ++i) {
        const auto value = static_cast<float>(packets[i / size].values[i % size]);
        values[i] = note(value) ? value : 0;
      }
      WideMoments::add_together(values);
    }
  }

  /// Returns whether it is finite.
  __device__ __forceinline__ bool note(Value value) {
    extent_.add(value);
    if constexpr (std::is_integral_v<T>) {
      return true;
    } else {
      nan_ += isnan(value);
      infinite_ += isinf(value);
      return isfinite(value);
    }
  }

  std::conditional_t<tries, WideMoments, AnyMoments<Value>> moments_;
  quantile::Extent<Value> extent_;
  /// Those that will not try the quick way.
  int wide_turns_ = 0;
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
