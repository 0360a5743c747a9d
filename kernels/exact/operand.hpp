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

/// Some elements of an operand on the host, as a type that its own promotes to: where they lie if it is that type
/// already, and otherwise in `room`.
const void* elements_as(DType dtype, Operand operand, Range elements, void* room);

template <class T>
const T* elements_as(Operand operand, Range elements, T* room) {
  return static_cast<const T*>(elements_as(dtype_of<T>, operand, elements, room));
}

}  // namespace rankfold::exact
