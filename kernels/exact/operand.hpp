#pragma once

// Reading arrays of any element type as a wider one, so that a kernel on two arrays is compiled once for each type
// rather than once for each pair.

#include <type_traits>

#include "core/dtype.hpp"

namespace rankfold::exact {

/// An array in a device's memory. With no data, it is all ones.
struct Operand {
  const void* data;
  DType dtype;
};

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

template <class T, class From>
RANKFOLD_HD T load_as(Operand operand, Index i) {
  if constexpr (promotes_to<From, T>) {
    return widened<T>(static_cast<const From*>(operand.data)[i]);
  } else {
    __builtin_unreachable();
  }
}

/// One element of an operand whose type promotes to T.
template <class T>
RANKFOLD_HD T element_as(Operand operand, Index i) {
  if (operand.data == nullptr) return widened<T>(1);
  // clang-format off
  switch (operand.dtype) {
    case DType::int8: return load_as<T, std::int8_t>(operand, i);
    case DType::uint8: return load_as<T, std::uint8_t>(operand, i);
    case DType::int16: return load_as<T, std::int16_t>(operand, i);
    case DType::uint16: return load_as<T, std::uint16_t>(operand, i);
    case DType::int32: return load_as<T, std::int32_t>(operand, i);
    case DType::uint32: return load_as<T, std::uint32_t>(operand, i);
    case DType::int64: return load_as<T, std::int64_t>(operand, i);
    case DType::uint64: return load_as<T, std::uint64_t>(operand, i);
    case DType::float16: return load_as<T, Half>(operand, i);
    case DType::float32: return load_as<T, float>(operand, i);
    default: return load_as<T, double>(operand, i);
  }
  // clang-format on
}

/// Some elements of an operand on the host, as a type that its own promotes to: where they lie if it is that type
/// already, and otherwise in `room`.
const void* elements_as(DType dtype, Operand operand, Range elements, void* room);

template <class T>
const T* elements_as(Operand operand, Range elements, T* room) {
  return static_cast<const T*>(elements_as(dtype_of<T>, operand, elements, room));
}

}  // namespace rankfold::exact
