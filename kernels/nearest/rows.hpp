#pragma once

#include "core/dtype.hpp"
#include "kernels/nearest/geometry.hpp"

namespace rankfold::nearest {

/// Points as a file holds them: a packed table of two or three columns of any type, read as T.
template <class T>
struct Rows {
  const void* values = nullptr;
  DType dtype = dtype_of<T>;
  Index count = 0;
  int columns = 3;
  T z_scale = 1;

  RANKFOLD_HD Vector<T> stored(Index row) const {
    const Index first = row * columns;
    return {value(first), value(first + 1), columns == 3 ? value(first + 2) : T{0}};
  }

  /// The point that is measured.
  RANKFOLD_HD Vector<T> scaled(Index row) const {
    const Vector<T> point = stored(row);
    return {point.x, point.y, point.z * z_scale};
  }

 private:
  template <class Stored>
  RANKFOLD_HD T as(Index element) const {
    return static_cast<T>(static_cast<const Stored*>(values)[element]);
  }

  RANKFOLD_HD T value(Index element) const {
    if (dtype == DType::float32) return as<float>(element);
    if constexpr (sizeof(T) == sizeof(double)) {
      // clang-format off
      switch (dtype) {
        case DType::float64: return as<double>(element);
        case DType::int8: return as<std::int8_t>(element);
        case DType::uint8: return as<std::uint8_t>(element);
        case DType::int16: return as<std::int16_t>(element);
        case DType::uint16: return as<std::uint16_t>(element);
        case DType::int32: return as<std::int32_t>(element);
        case DType::uint32: return as<std::uint32_t>(element);
        case DType::int64: return as<std::int64_t>(element);
        case DType::uint64: return as<std::uint64_t>(element);
        default: break;
      }
      // clang-format on
    }
    return as<Half>(element);
  }
};

/// Whether Rows<float> can read this type. Rows<double> reads any.
constexpr bool fits_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

}  // namespace rankfold::nearest
