#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "core/index.hpp"

namespace rankfold {

/// std::bit_cast, for the device too.
template <class To, class From>
RANKFOLD_HD To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// The only NaN that rankfold writes: positive and quiet. CPUs and GPUs make different ones.
template <class Real>
RANKFOLD_HD Real quiet_nan() {
  if constexpr (sizeof(Real) == 4) {
    return bits_as<float>(std::uint32_t{0x7fc00000});
  } else {
    return bits_as<double>(std::uint64_t{0x7ff8000000000000});
  }
}

template <class Real>
RANKFOLD_HD Real with_quiet_nan(Real value) {
  return value == value ? value : quiet_nan<Real>();  // NOLINT(misc-redundant-expression): the test for NaN
}

/// An IEEE 754 binary16 value as it is stored. The conversions have no branches, so that loops over them vectorise.
struct Half {
  std::uint16_t bits;

  RANKFOLD_HD explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t rebias = magnitude >= 0x7c00U ? 224U << 23 : 112U << 23;
    const std::uint32_t normal = (magnitude << 13) + rebias;
    const auto subnormal = bits_as<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
    const std::uint32_t is_subnormal = magnitude < 0x400U ? ~0U : 0U;
    return bits_as<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (bits & 0x8000U) << 16);
#endif
  }
  RANKFOLD_HD explicit operator double() const { return static_cast<float>(*this); }

  /// Rounds to nearest, ties to even. Any NaN becomes the positive quiet one.
  RANKFOLD_HD static Half from(float value) {
    const auto word = bits_as<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7fffffffU;
    // Adding 0.5 leaves a float whose last place is the smallest subnormal half.
    const std::uint32_t subnormal = bits_as<std::uint32_t>(bits_as<float>(magnitude) + 0.5F) - 0x3f000000U;
    const std::uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    const std::uint32_t is_subnormal = magnitude < 113U << 23 ? ~0U : 0U;
    const std::uint32_t rounded = (subnormal & is_subnormal) | (normal & ~is_subnormal);
    const std::uint32_t result = (rounded < 0x7c00U ? rounded : 0x7c00U) | (word >> 16 & 0x8000U);
    const std::uint32_t is_nan = magnitude > 0x7f800000U ? ~0U : 0U;
    return {static_cast<std::uint16_t>((0x7e00U & is_nan) | (result & ~is_nan))};
  }
};

/// Turns a float's bits into a signed integer that orders as the float does, with -0 below +0. Twice gives the bits
/// back.
template <class Word>
RANKFOLD_HD Word reordered(Word word) {
  return word < 0 ? word ^ std::numeric_limits<Word>::max() : word;
}

/// So that integer minima and maxima merge doubles.
RANKFOLD_HD std::int64_t ordered_key(double value) { return reordered(bits_as<std::int64_t>(value)); }
RANKFOLD_HD double from_ordered_key(std::int64_t key) { return bits_as<double>(reordered(key)); }

}  // namespace rankfold
