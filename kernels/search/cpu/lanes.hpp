#pragma once

// The sums of a few probes with sixteen rows, held in each instruction set's registers.

#include <span>

#include "core/simd.hpp"
#include "kernels/search/arithmetic.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rankfold::search {

struct alignas(64) Lanes {
  static constexpr int count = 16;
  double at[count];
};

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
