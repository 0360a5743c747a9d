#pragma once

// The sums of a few probes with sixteen rows, held in each instruction set's registers.

#include <cstring>
#include <span>
#include <utility>

#include "core/cpu/simd.hpp"
#include "kernels/search/arithmetic.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rankfold::search {

struct alignas(64) Lanes {
  static constexpr int count = 16;
  double at[count];
};

/// Gives each of sixteen packed rows a lane. Squares of `width` values are turned in registers.
template <int width, class T>
void turn_into_lanes(const T* rows, std::span<Lanes> into) {
  using Vector [[gnu::vector_size(width * sizeof(double))]] = double;
  const auto trade = []<int step, int... j>(Vector & a, Vector & b, std::integer_sequence<int, j...>) {
    const Vector first = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j - step : j)...);
    b = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j : j + step)...);
    a = first;
  };
  const std::size_t dims = into.size(), in_squares = dims / width * width;
  for (std::size_t dim = 0; dim < in_squares; dim += width) {
    for (int lane = 0; lane < Lanes::count; lane += width) {
      // Sixteen short streams are more than the CPU foresees, so the next rows are fetched in order meanwhile.
      for (std::size_t i = 0; i < width * width; i += 64 / sizeof(T))
        __builtin_prefetch(rows + (dims + dim) * Lanes::count + lane * width + i, 0, 2);
      Vector square[width];
#pragma GCC unroll 8
      for (int i = 0; i < width; ++i) {
        double row[width];
#pragma omp simd
        for (int j = 0; j < width; ++j) row[j] = rows[(lane + i) * dims + dim + j];
        std::memcpy(&square[i], row, sizeof row);
      }
      const auto round = [&]<int step>() {
#pragma GCC unroll 8
        for (int i = 0; i < width; ++i) {
          if ((i & step) == 0)
            trade.template operator()<step>(square[i], square[i + step], std::make_integer_sequence<int, width>());
        }
      };
      round.template operator()<1>();
      if constexpr (width > 2) round.template operator()<2>();
      if constexpr (width > 4) round.template operator()<4>();
#pragma GCC unroll 8
      for (int i = 0; i < width; ++i) std::memcpy(into[dim + i].at + lane, &square[i], sizeof(Vector));
    }
  }
  for (std::size_t dim = in_squares; dim < dims; ++dim) {
    for (int lane = 0; lane < Lanes::count; ++lane) into[dim].at[lane] = rows[lane * dims + dim];
  }
}

template <Isa isa>
struct Registers {
  /// `rows` are dimension by dimension.
  template <bool l2, int count>
  static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count], Lanes (&sums)[count]) {
    for (int i = 0; i < count; ++i) {
      Lanes own{};
      for (std::size_t dim = 0; dim < rows.size(); ++dim) {
        for (int lane = 0; lane < Lanes::count; ++lane)
          own.at[lane] = add_term<l2>(own.at[lane], rows[dim].at[lane], probes[i][dim]);
      }
      sums[i] = own;
    }
  }

  /// A bit for each lane whose product is at least `least`.
  static unsigned reaching(const Lanes& sums, const Lanes& factors, double least) {
    unsigned bits = 0;
    for (int lane = 0; lane < Lanes::count; ++lane) bits |= unsigned{sums.at[lane] * factors.at[lane] >= least} << lane;
    return bits;
  }
};

#ifdef __x86_64__
template <>
struct Registers<Isa::avx2> {
  template <bool l2, int count>
  [[RANKFOLD_AVX2]] static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count],
                                       Lanes (&sums)[count]) {
    __m256d own[4 * count] = {};
    for (std::size_t dim = 0; dim < rows.size(); ++dim) {
#pragma GCC unroll 8
      for (int i = 0; i < 4 * count; ++i) {
        const __m256d row = _mm256_load_pd(rows[dim].at + i % 4 * 4), probe = _mm256_set1_pd(probes[i / 4][dim]);
        own[i] = l2 ? _mm256_fmadd_pd(row - probe, row - probe, own[i]) : _mm256_fmadd_pd(row, probe, own[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 4 * count; ++i) _mm256_store_pd(sums[i / 4].at + i % 4 * 4, own[i]);
  }

  [[RANKFOLD_AVX2]] static unsigned reaching(const Lanes& sums, const Lanes& factors, double least) {
    unsigned bits = 0;
    for (int lane = 0; lane < Lanes::count; lane += 4) {
      const __m256d scores = _mm256_load_pd(sums.at + lane) * _mm256_load_pd(factors.at + lane);
      bits |= _mm256_movemask_pd(_mm256_cmp_pd(scores, _mm256_set1_pd(least), _CMP_GE_OQ)) << lane;
    }
    return bits;
  }
};

template <>
struct Registers<Isa::avx512> {
  template <bool l2, int count>
  [[RANKFOLD_AVX512]] static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count],
                                         Lanes (&sums)[count]) {
    __m512d own[2 * count] = {};
    for (std::size_t dim = 0; dim < rows.size(); ++dim) {
#pragma GCC unroll 8
      for (int i = 0; i < 2 * count; ++i) {
        const __m512d row = _mm512_load_pd(rows[dim].at + i % 2 * 8), probe = _mm512_set1_pd(probes[i / 2][dim]);
        own[i] = l2 ? _mm512_fmadd_pd(row - probe, row - probe, own[i]) : _mm512_fmadd_pd(row, probe, own[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 2 * count; ++i) _mm512_store_pd(sums[i / 2].at + i % 2 * 8, own[i]);
  }

  [[RANKFOLD_AVX512]] static unsigned reaching(const Lanes& sums, const Lanes& factors, double least) {
    unsigned bits = 0;
    for (int lane = 0; lane < Lanes::count; lane += 8) {
      const __m512d scores = _mm512_load_pd(sums.at + lane) * _mm512_load_pd(factors.at + lane);
      bits |= _mm512_cmp_pd_mask(scores, _mm512_set1_pd(least), _CMP_GE_OQ) << lane;
    }
    return bits;
  }
};
#endif

}  // namespace rankfold::search
