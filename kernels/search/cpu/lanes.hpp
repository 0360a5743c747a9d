#pragma once

// The sums of a few probes with sixteen rows, held in each instruction set's registers.

#include <cstring>
#include <span>

#include "core/cpu/registers.hpp"
#include "kernels/search/arithmetic.hpp"

namespace rankfold::search {

struct alignas(64) Lanes {
  static constexpr int count = 16;
  double at[count];
};

template <Isa isa>
struct Registers {
  static constexpr int probes_at_once = 1;

  /// The product is rounded, which a bound allows for: without the instruction, an fma is very slow.
  template <class Floats>
  static void add_product(Floats& sum, const Floats& values, float factor) {
    sum += values * factor;
  }

  template <class Vector>
  static void add_products(Vector& sum, const Vector& a, const Vector& b) {
    sum += a * b;
  }

  /// Each integer holds two values of 16 bits, whose products are both added.
  static void add_product(Register<int, 4>& sum, const Register<int, 4>& values, int factor) {
    sum += (values << 16 >> 16) * static_cast<std::int16_t>(factor) + (values >> 16) * (factor >> 16);
  }

  /// GCC would fill a wider vector lane by lane.
  template <class Vector, class T>
  static void fill(Vector& into, T value) {
    into = value - Vector{};
  }

  template <class Doubles>
  static void add_fused(Doubles& sum, const Doubles& values, double factor) {
    sum = Doubles{std::fma(values[0], factor, sum[0]), std::fma(values[1], factor, sum[1])};
  }

  /// GCC would take a wider vector's halves through memory.
  template <class Floats, class Doubles>
  static void widen(const Floats& values, Doubles& into) {
    into = Doubles{values[0], values[1]};
  }

  template <class Floats>
  static void widen(const Half* values, Floats& into) {
    into = Floats{static_cast<float>(values[0]), static_cast<float>(values[1])};
  }

  /// Adds to each probe's sums. `rows` are dimension by dimension.
  template <bool l2, int count>
  static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count], Lanes* sums) {
    for (int i = 0; i < count; ++i) {
      Lanes own = sums[i];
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
  static constexpr int probes_at_once = 2;

  [[RANKFOLD_AVX2]] static void add_product(__m256& sum, const __m256& values, float factor) {
    sum = _mm256_fmadd_ps(values, _mm256_set1_ps(factor), sum);
  }

  [[RANKFOLD_AVX2]] static void add_products(__m256& sum, const __m256& a, const __m256& b) {
    sum = _mm256_fmadd_ps(a, b, sum);
  }
  [[RANKFOLD_AVX2]] static void add_products(__m256d& sum, const __m256d& a, const __m256d& b) {
    sum = _mm256_fmadd_pd(a, b, sum);
  }

  [[RANKFOLD_AVX2]] static void fill(__m256& into, float value) { into = _mm256_set1_ps(value); }
  [[RANKFOLD_AVX2]] static void fill(Register<int, 8>& into, int value) {
    into = reinterpret_cast<Register<int, 8>>(_mm256_set1_epi32(value));
  }

  [[RANKFOLD_AVX2]] static void add_product(Register<int, 8>& sum, const Register<int, 8>& values, int factor) {
    sum += reinterpret_cast<Register<int, 8>>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(values), _mm256_set1_epi32(factor)));
  }

  [[RANKFOLD_AVX2]] static void add_fused(__m256d& sum, const __m256d& values, double factor) {
    sum = _mm256_fmadd_pd(values, _mm256_set1_pd(factor), sum);
  }

  [[RANKFOLD_AVX2]] static void widen(const __m128& values, __m256d& into) { into = _mm256_cvtps_pd(values); }
  [[RANKFOLD_AVX2]] static void widen(const Half* values, __m128& into) { into = _mm_cvtph_ps(_mm_loadu_si64(values)); }

  template <bool l2, int count>
  [[RANKFOLD_AVX2]] static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count], Lanes* sums) {
    __m256d own[4 * count];
#pragma GCC unroll 8
    for (int i = 0; i < 4 * count; ++i) own[i] = _mm256_load_pd(sums[i / 4].at + i % 4 * 4);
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
  static constexpr int probes_at_once = 4;

  [[RANKFOLD_AVX512]] static void add_product(__m512& sum, const __m512& values, float factor) {
    sum = _mm512_fmadd_ps(values, _mm512_set1_ps(factor), sum);
  }

  [[RANKFOLD_AVX512]] static void add_products(__m512& sum, const __m512& a, const __m512& b) {
    sum = _mm512_fmadd_ps(a, b, sum);
  }
  [[RANKFOLD_AVX512]] static void add_products(__m512d& sum, const __m512d& a, const __m512d& b) {
    sum = _mm512_fmadd_pd(a, b, sum);
  }

  [[RANKFOLD_AVX512]] static void fill(__m512& into, float value) { into = _mm512_set1_ps(value); }
  [[RANKFOLD_AVX512]] static void fill(Register<int, 16>& into, int value) {
    into = reinterpret_cast<Register<int, 16>>(_mm512_set1_epi32(value));
  }

  [[RANKFOLD_AVX512]] static void add_product(Register<int, 16>& sum, const Register<int, 16>& values, int factor) {
    sum += reinterpret_cast<Register<int, 16>>(
        _mm512_madd_epi16(reinterpret_cast<__m512i>(values), _mm512_set1_epi32(factor)));
  }

  [[RANKFOLD_AVX512]] static void add_fused(__m512d& sum, const __m512d& values, double factor) {
    sum = _mm512_fmadd_pd(values, _mm512_set1_pd(factor), sum);
  }

  [[RANKFOLD_AVX512]] static void widen(const __m256& values, __m512d& into) {
    into = _mm512_maskz_cvtps_pd(0xFF, values);
  }

  [[RANKFOLD_AVX512]] static void widen(const Half* values, __m256& into) {
    into = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(values)));
  }

  template <bool l2, int count>
  [[RANKFOLD_AVX512]] static void add_up(std::span<const Lanes> rows, const double* const (&probes)[count],
                                         Lanes* sums) {
    __m512d own[2 * count];
#pragma GCC unroll 8
    for (int i = 0; i < 2 * count; ++i) own[i] = _mm512_load_pd(sums[i / 2].at + i % 2 * 8);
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

/// A vector's worth of values from as many rows, turned in registers so that each row has a lane.
template <Isa isa>
struct Square {
  static constexpr int width = width_of<double, isa>;
  using Vector = Register<double, width>;
  using Floats = Register<float, width>;

  /// Narrow values are turned before they are widened, which takes cheaper shuffles.
  template <class T>
  using Turned = std::conditional_t<sizeof(T) == sizeof(double), Vector, Floats>[width];

  template <class RowAt, class Row>
  static void turn(const RowAt& row_at, Row (&dims)[width]) {
#pragma GCC unroll 8
    for (int i = 0; i < width; ++i) load(row_at(i), dims[i]);
    transpose(dims);
  }

  /// Of one row.
  template <class T>
  static void load_wide(const T* values, Vector& into) {
    std::conditional_t<sizeof(T) == sizeof(double), Vector, Floats> row;
    load(values, row);
    widen(row, into);
  }

  static void load(const double* values, Vector& into) { std::memcpy(&into, values, sizeof into); }
  static void load(const float* values, Floats& into) { std::memcpy(&into, values, sizeof into); }
  static void load(const Half* values, Floats& into) { Registers<isa>::widen(values, into); }
  static void widen(const Floats& values, Vector& into) { Registers<isa>::widen(values, into); }
  static void widen(const Vector& values, Vector& into) { into = values; }
};

/// Gives each of sixteen packed rows a lane.
template <Isa isa, class T>
void turn_into_lanes(const T* rows, std::span<Lanes> into) {
  constexpr int width = Square<isa>::width;
  const std::size_t dims = into.size();
  for (std::size_t next = 0; dims >= width && next < dims; next += width) {
    const std::size_t dim = std::min(next, dims - width);
    for (int lane = 0; lane < Lanes::count; lane += width) {
      // Sixteen short streams are more than the CPU foresees, so the next rows are fetched in order meanwhile.
      for (std::size_t i = 0; i < width * width; i += 64 / sizeof(T))
        __builtin_prefetch(rows + (dims + dim) * Lanes::count + lane * width + i, 0, 2);
      typename Square<isa>::template Turned<T> square;
      Square<isa>::turn([&](int i) { return rows + (lane + i) * dims + dim; }, square);
#pragma GCC unroll 8
      for (int i = 0; i < width; ++i) {
        typename Square<isa>::Vector wide;
        Square<isa>::widen(square[i], wide);
        std::memcpy(into[dim + i].at + lane, &wide, sizeof wide);
      }
    }
  }
  for (std::size_t dim = 0; dims < width && dim < dims; ++dim) {
    for (int lane = 0; lane < Lanes::count; ++lane) into[dim].at[lane] = rows[lane * dims + dim];
  }
}

}  // namespace rankfold::search
