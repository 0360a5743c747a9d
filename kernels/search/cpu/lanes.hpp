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

template <Isa isa>
struct Registers {
  /// The product is rounded, which a bound allows for: without the instruction, an fma is very slow.
  template <class Floats>
  static void add_product(Floats& sum, const Floats& values, float factor) {
    sum += values * factor;
  }

  /// GCC would take a wider vector's halves through memory.
  template <class Doubles>
  static void widen(const float* values, Doubles& into) {
    into = Doubles{values[0], values[1]};
  }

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

  /// The same for one vector of float32.
  static unsigned reaching(const float* values, const float* least) {
    unsigned bits = 0;
    for (int lane = 0; lane < IsaTag<isa>::vector_bytes / 4; ++lane)
      bits |= unsigned{values[lane] >= least[lane]} << lane;
    return bits;
  }
};

#ifdef __x86_64__
template <>
struct Registers<Isa::avx2> {
  [[RANKFOLD_AVX2]] static void add_product(__m256& sum, const __m256& values, float factor) {
    sum = _mm256_fmadd_ps(values, _mm256_set1_ps(factor), sum);
  }

  [[RANKFOLD_AVX2]] static void widen(const float* values, __m256d& into) {
    into = _mm256_cvtps_pd(_mm_loadu_ps(values));
  }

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

  [[RANKFOLD_AVX2]] static unsigned reaching(const float* values, const float* least) {
    return _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(values), _mm256_loadu_ps(least), _CMP_GE_OQ));
  }
};

template <>
struct Registers<Isa::avx512> {
  [[RANKFOLD_AVX512]] static void add_product(__m512& sum, const __m512& values, float factor) {
    sum = _mm512_fmadd_ps(values, _mm512_set1_ps(factor), sum);
  }

  [[RANKFOLD_AVX512]] static void widen(const float* values, __m512d& into) {
    into = _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(values));
  }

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

  [[RANKFOLD_AVX512]] static unsigned reaching(const float* values, const float* least) {
    return _mm512_cmp_ps_mask(_mm512_loadu_ps(values), _mm512_loadu_ps(least), _CMP_GE_OQ);
  }
};
#endif

/// A vector's worth of values from as many rows, turned in registers so that each row has a lane.
template <Isa isa>
struct Square {
  static constexpr int width = IsaTag<isa>::vector_bytes / sizeof(double);
  using Vector [[gnu::vector_size(width * sizeof(double))]] = double;

  template <class RowAt>
  explicit Square(const RowAt& row_at) {
#pragma GCC unroll 8
    for (int i = 0; i < width; ++i) load(row_at(i), dims[i]);
    trade<1>(std::make_integer_sequence<int, width>());
  }

  static void load(const double* values, Vector& into) { std::memcpy(&into, values, sizeof into); }
  static void load(const float* values, Vector& into) { Registers<isa>::widen(values, into); }

  template <int step, int... j>
  void trade(std::integer_sequence<int, j...> lanes) {
#pragma GCC unroll 8
    for (int i = 0; i < width; ++i) {
      if ((i & step) != 0) continue;
      const Vector a = dims[i], b = dims[i + step];
      dims[i] = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j - step : j)...);
      dims[i + step] = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j : j + step)...);
    }
    if constexpr (2 * step < width) trade<2 * step>(lanes);
  }

  Vector dims[width];
};

/// Gives each of sixteen packed rows a lane.
template <Isa isa, class T>
void turn_into_lanes(const T* rows, std::span<Lanes> into) {
  constexpr int width = Square<isa>::width;
  const std::size_t dims = into.size(), in_squares = dims / width * width;
  for (std::size_t dim = 0; dim < in_squares; dim += width) {
    for (int lane = 0; lane < Lanes::count; lane += width) {
      // Sixteen short streams are more than the CPU foresees, so the next rows are fetched in order meanwhile.
      for (std::size_t i = 0; i < width * width; i += 64 / sizeof(T))
        __builtin_prefetch(rows + (dims + dim) * Lanes::count + lane * width + i, 0, 2);
      const Square<isa> square([&](int i) { return rows + (lane + i) * dims + dim; });
#pragma GCC unroll 8
      for (int i = 0; i < width; ++i) std::memcpy(into[dim + i].at + lane, &square.dims[i], sizeof square.dims[i]);
    }
  }
  for (std::size_t dim = in_squares; dim < dims; ++dim) {
    for (int lane = 0; lane < Lanes::count; ++lane) into[dim].at[lane] = rows[lane * dims + dim];
  }
}

}  // namespace rankfold::search
