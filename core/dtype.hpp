#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/floats.hpp"
#include "core/index.hpp"

namespace rankfold {

enum class DType { int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, float32, float64 };

inline constexpr std::array all_dtypes{DType::int8,    DType::uint8,   DType::int16,  DType::uint16,
                                       DType::int32,   DType::uint32,  DType::int64,  DType::uint64,
                                       DType::float16, DType::float32, DType::float64};

/// Calls `body` with a zero of the element type: `visit(dtype, [&]<class T>(T) { ... })`.
template <class Body>
decltype(auto) visit(DType dtype, Body&& body) {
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

constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_unsigned(DType dtype) { return !is_float(dtype) && static_cast<int>(dtype) % 2 == 1; }

constexpr Index size_of(DType dtype) {
  const int position = static_cast<int>(dtype);
  return is_float(dtype) ? 2 << (position - static_cast<int>(DType::float16)) : 1 << position / 2;
}

template <class T>
constexpr DType find_dtype() {
  for (int position = 0;; ++position) {
    const auto dtype = static_cast<DType>(position);
    if (size_of(dtype) == sizeof(T) && is_float(dtype) != std::is_integral_v<T> &&
        is_unsigned(dtype) == std::is_unsigned_v<T>) {
      return dtype;
    }
  }
}

template <class T>
inline constexpr DType dtype_of = find_dtype<T>();

/// NumPy's name, such as "float32".
std::string_view name_of(DType dtype);

/// The type that `--dtype` names; any other name is an InputError.
DType parse_dtype(std::string_view name);

}  // namespace rankfold
