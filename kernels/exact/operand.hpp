#pragma once

// Reading arrays of any element type as a wider one, so that a kernel on two arrays is compiled once for each type
// rather than once for each pair.

#include <algorithm>

#include "core/dtype.hpp"

namespace rankfold::exact {

/// An array in a device's memory. With no data, it is all ones.
struct Operand {
  const void* data;
  DType dtype;
};

/// NumPy's result_type. It holds every value of both, except that float64 rounds a 64-bit integer.
constexpr DType promoted(DType a, DType b) {
  const bool floating = is_float(a) || is_float(b);
  const bool unsigned_result = is_unsigned(a) && is_unsigned(b);
  const auto bytes_needed = [&](DType dtype) {
    const bool changes_kind = floating ? !is_float(dtype) : is_unsigned(dtype) != unsigned_result;
    return size_of(dtype) * (changes_kind ? 2 : 1);
  };
  const Index bytes = std::max(bytes_needed(a), bytes_needed(b));
  for (const DType dtype : all_dtypes) {
    if (size_of(dtype) == bytes && is_float(dtype) == floating && is_unsigned(dtype) == unsigned_result) return dtype;
  }
  return DType::float64;
}

template <class From, class To>
inline constexpr bool promotes_to = promoted(dtype_of<From>, dtype_of<To>) == dtype_of<To>;

template <class To, class From>
RANKFOLD_HD To widened(From value) {
  if constexpr (std::is_same_v<To, Half> && !std::is_same_v<From, Half>) {
    return Half::from(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Some elements of an operand on the host, as a type that its own promotes to: where they lie if it is that type
/// already, and otherwise in `room`.
const void* elements_as(DType dtype, Operand operand, Range elements, void* room);

template <class T>
const T* elements_as(Operand operand, Range elements, T* room) {
  return static_cast<const T*>(elements_as(dtype_of<T>, operand, elements, room));
}

}  // namespace rankfold::exact
