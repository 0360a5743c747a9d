#pragma once

// Steps on whole vector registers that a compiler does not find in a plain loop. They are for use within `vectorised`.

#include <algorithm>
#include <utility>

#include "core/cpu/simd.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rankfold {

namespace detail {

template <class T, int width>
struct Register {
  using Type [[gnu::vector_size(width * sizeof(T))]] = T;
};

template <int step, class Vector, int... j>
void trade_blocks(Vector (&rows)[sizeof...(j)], std::integer_sequence<int, j...> lanes) {
  constexpr int width = sizeof...(j);
  if constexpr (step < width) {
#pragma GCC unroll 16
    for (int i = 0; i < width; ++i) {
      if ((i & step) != 0) continue;
      const Vector a = rows[i], b = rows[i + step];
      rows[i] = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j - step : j)...);
      rows[i + step] = __builtin_shufflevector(a, b, ((j & step) != 0 ? width + j : j + step)...);
    }
    trade_blocks<2 * step>(rows, lanes);
  }
}

template <int block, class Vector, int... j>
void interleave_within_blocks(Vector (&rows)[sizeof...(j)], std::integer_sequence<int, j...> /*lanes*/) {
  constexpr int width = sizeof...(j), half = block / 2;
  Vector mixed[width];
#pragma GCC unroll 16
  for (int i = 0; i < width; i += 2) {
    const int from = i / block * block + i % block / 2;
    const Vector a = rows[from], b = rows[from + half];
    mixed[i] = __builtin_shufflevector(a, b, (j % 2 * width + j / block * block + j % block / 2)...);
    mixed[i + 1] = __builtin_shufflevector(a, b, (j % 2 * width + j / block * block + j % block / 2 + half)...);
  }
#pragma GCC unroll 16
  for (int i = 0; i < width; ++i) rows[i] = mixed[i];
}

/// The sums of neighbouring lanes, of `a` and then of `b`.
template <class Vector, int... j>
void add_neighbours(const Vector& a, const Vector& b, Vector& sums, std::integer_sequence<int, j...> /*lanes*/) {
  sums = __builtin_shufflevector(a, b, 2 * j...) + __builtin_shufflevector(a, b, (2 * j + 1)...);
}

}  // namespace detail

template <class T, int width>
using Register = typename detail::Register<T, width>::Type;

/// How many values of the type fill a register.
template <class T, Isa isa>
inline constexpr int width_of = IsaTag<isa>::vector_bytes / sizeof(T);

/// Of a square of values of 4 or 8 bytes. Shuffles within 16 bytes are the cheapest, and do all that they can.
template <class Vector, int width>
void transpose(Vector (&rows)[width]) {
  constexpr int block = std::min<int>(16 * width / sizeof(Vector), width);
  constexpr auto lanes = std::make_integer_sequence<int, width>();
  detail::interleave_within_blocks<block>(rows, lanes);
  if constexpr (block == 4) detail::interleave_within_blocks<block>(rows, lanes);
  detail::trade_blocks<block>(rows, lanes);
}

/// In any order.
template <class T, int width>
T sum_of_lanes(const Register<T, width>& values) {
  if constexpr (width == 2) {
    return values[0] + values[1];
  } else {
    return [&]<int... j>(std::integer_sequence<int, j...>) {
      return sum_of_lanes<T, width / 2>(__builtin_shufflevector(values, values, j...) +
                                        __builtin_shufflevector(values, values, (width / 2 + j)...));
    }
    (std::make_integer_sequence<int, width / 2>());
  }
}

/// The same for each of a power of two of registers, at a third of the cost. The sums take the place of the first
/// values.
template <int width, int count, int lanes = width, class Vector>
void add_up_each(Vector* values) {
#pragma GCC unroll 8
  for (int i = 0; i < count; i += 2)
    detail::add_neighbours(values[i], values[std::min(i + 1, count - 1)], values[i / 2],
                           std::make_integer_sequence<int, width>());
  if constexpr (lanes > 2) add_up_each<width, std::max(count / 2, 1), lanes / 2>(values);
}

/// A bit for each of a register's worth of values that is at least its counterpart.
inline unsigned lanes_reaching(IsaTag<Isa::baseline> /*tag*/, const float* values, const float* least) {
  unsigned bits = 0;
  for (int lane = 0; lane < width_of<float, Isa::baseline>; ++lane)
    bits |= unsigned{values[lane] >= least[lane]} << lane;
  return bits;
}

#ifdef __x86_64__
[[RANKFOLD_AVX2]] inline unsigned lanes_reaching(IsaTag<Isa::avx2> /*tag*/, const float* values, const float* least) {
  return _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(values), _mm256_loadu_ps(least), _CMP_GE_OQ));
}

[[RANKFOLD_AVX512]] inline unsigned lanes_reaching(IsaTag<Isa::avx512> /*tag*/, const float* values,
                                                   const float* least) {
  return _mm512_cmp_ps_mask(_mm512_loadu_ps(values), _mm512_loadu_ps(least), _CMP_GE_OQ);
}
#endif

/// The same for up to 32 values, in whole registers.
template <Isa isa, int count>
unsigned lanes_reaching(const float (&values)[count], const float (&least)[count]) {
  unsigned bits = 0;
#pragma GCC unroll 8
  for (int lane = 0; lane < count; lane += width_of<float, isa>)
    bits |= lanes_reaching(IsaTag<isa>{}, values + lane, least + lane) << lane;
  return bits;
}

}  // namespace rankfold
