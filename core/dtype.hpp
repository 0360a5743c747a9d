#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/floats.hpp"
#include "core/index.hpp"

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

/// NumPy's name, such as "float32".
std::string_view name_of(DType dtype);

/// The type with this name; any other name is an InputError.
DType parse_dtype(std::string_view name);

}  // namespace rankfold
