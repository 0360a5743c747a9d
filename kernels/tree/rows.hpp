#pragma once

#include "core/dtype.hpp"
#include "kernels/tree/period.hpp"

namespace rankfold::tree {

/// All that is within some squared distance of a box.
template <class T>
struct Window {
  Box<T> box{};
  T reach = infinity<T>;
};

inline constexpr Index least_cloud_rows = 128;

/// Points as a file holds them: a packed table of two or three columns of any type, read as T. Or triangles: a
/// table of T whose rows each start with three corners.
template <class T>
struct Rows {
  const void* values = nullptr;
  DType dtype = dtype_of<T>;
  Index count = 0;
  int columns = 3;
  T z_scale = 1;
  int corners = 1;
  Period<T> period{};
  /// Rows outside it count as not finite.
  Window<T> window{};
  /// If they are a batch, the rows in each cloud, at least `least_cloud_rows`. A GPU keeps the clouds apart.
  Index cloud_rows = 0;

  RANKFOLD_HD Index clouds() const { return cloud_rows > 0 ? count / cloud_rows : 1; }

  RANKFOLD_HD Vector<T> stored(Index row) const {
    const Index first = row * columns;
    return {value(first), value(first + 1), columns > 2 ? value(first + 2) : T{0}};
  }

  /// The point that is measured.
  RANKFOLD_HD Vector<T> scaled(Index row) const {
    const Vector<T> point = stored(row);
    return period.reduced({point.x, point.y, point.z * z_scale});
  }

  /// A row of triangles, three columns at a time.
  RANKFOLD_HD const Vector<T>* vectors(Index row) const {
    return reinterpret_cast<const Vector<T>*>(static_cast<const T*>(values) + row * columns);
  }

  RANKFOLD_HD Box<T> box(Index row) const {
    if (corners == 1) return {scaled(row), scaled(row)};
    Box<T> box = Box<T>::empty();
    for (int corner = 0; corner < corners; ++corner) box.include(vectors(row)[corner]);
    return box;
  }

  /// Where the row is filed. It is finite only if all of the row's corners are.
  RANKFOLD_HD Vector<T> centre(Index row) const {
    if (window.reach < infinity<T> && period.least_squared(box(row), window.box) > window.reach)
      return {infinity<T>, 0, 0};
    if (corners == 1) return scaled(row);
    for (int corner = 0; corner < corners; ++corner) {
      if (!vectors(row)[corner].finite()) return vectors(row)[corner];
    }
    return box(row).centre();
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

/// Writes the corners of the row whose centre is at `place`, where a tree keeps them.
template <class T>
RANKFOLD_HD void put_corners(const Rows<T>& rows, const Point<T>* centres, Index place, Point<T>* corners) {
  const Place row = centres[place].row;
  for (int corner = 0; corner < rows.corners; ++corner) {
    corners[place * rows.corners + corner] = {rows.vectors(row)[corner], row};
  }
}

/// Whether Rows<float> can read this type. Rows<double> reads any.
constexpr bool fits_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

}  // namespace rankfold::tree
