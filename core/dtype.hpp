#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/index.hpp"
#include "core/math/floats.hpp"

namespace rankfold {

inline constexpr std::array all_dtypes{DType::int8,    DType::uint8,   DType::int16,  DType::uint16,
                                       DType::int32,   DType::uint32,  DType::int64,  DType::uint64,
                                       DType::float16, DType::float32, DType::float64};

/// Calls `body` with a zero of the element type: `visit(dtype, [&]<class T>(T) { ... })`. Kernels may call it too.
template <class Body>
constexpr decltype(auto) visit(DType dtype, Body&& body) {
  // clang-format off
  switch (dtype) {  // NOLINTBEGIN(bugprone-branch-clone): the argument's type differs
    case DType::int8: return body(std::int8_t{});
    case DType::uint8: return body(std::uint8_t{});
    case DType::int16: return body(std::int16_t{});
    case DType::uint16: return body(std::uint16_t{});
    case DType::int32: return body(std::int32_t{});
    case DType::uint32: return body(std::uint32_t{});
    case DType::int64: return body(std::int64_t{});
    case DType::uint64: return body(std::uint64_t{});
    case DType::float16: return body(Half{});
    case DType::float32: return body(float{});
    default: return body(double{});
  }  // NOLINTEND(bugprone-branch-clone)
  // clang-format on
}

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

/// NumPy's name, such as "float32".
std::string_view name_of(DType dtype);

/// The type with this name; any other name is an InputError.
DType parse_dtype(std::string_view name);

}  // namespace rankfold
