#pragma once

// NumPy's a + b, for arrays of any element types.
//
// Method: an elementwise map, with NumPy's promotion of types.

#include <type_traits>

#include "core/device.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::add {

using exact::Operand;

/// Writes `count` values of the type promoted(a.dtype, b.dtype) to `sums`, which overlaps neither operand.
void add(const Cpu& cpu, Operand a, Operand b, Index count, void* sums);
void add(const Gpu& gpu, Operand a, Operand b, Index count, void* sums);

/// Integers wrap, and any NaN comes out positive and quiet.
template <class T>
RANKFOLD_HD T sum_of(T a, T b) {
  if constexpr (std::is_same_v<T, Half>) {
    return Half::from(static_cast<float>(a) + static_cast<float>(b));
  } else if constexpr (std::is_floating_point_v<T>) {
    return with_quiet_nan(a + b);
  } else {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + static_cast<std::make_unsigned_t<T>>(b));
  }
}

}  // namespace rankfold::add
