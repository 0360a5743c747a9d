#pragma once

// Reads rows as they are stored. It is for use within `vectorised`.

#include <tuple>
#include <vector>

#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/cpu/lanes.hpp"
#include "kernels/search/search.hpp"

namespace rankfold::search {

/// No vector has more values.
inline constexpr Index row_vector = 16;

/// Gives rows as float32 if that holds them exactly, and otherwise as float64. A vector may be read beyond their end.
class RowWidener {
 public:
  RowWidener(const Vectors& vectors, Index dims) : vectors_(&vectors), dims_(dims) {}

  template <class Body>
  void read(Range rows, const Body& body) {
    fits_float(vectors_->dtype) ? body(as<float>(rows)) : body(as<double>(rows));
  }

  template <class T>
  const T* as(Range rows) {
    auto& room = std::get<std::vector<T>>(rooms_);
    const Range elements{rows.begin * dims_, rows.end * dims_};
    if (vectors_->dtype == dtype_of<T> && elements.end + row_vector <= vectors_->rows.size() * dims_)
      return static_cast<const T*>(vectors_->values) + elements.begin;
    room.resize(std::max(std::ssize(room), elements.size() + row_vector));
    const T* values = exact::elements_as({vectors_->values, vectors_->dtype}, elements, room.data());
    if (values != room.data()) std::copy_n(values, elements.size(), room.data());
    return room.data();
  }

 private:
  const Vectors* vectors_;
  Index dims_;
  std::tuple<std::vector<float>, std::vector<double>> rooms_;
};

/// What a row is multiplied by.
inline double unit_of(Measure measure, Index dims, const Vectors& vectors, Index row) {
  if (!is_scaled(measure, vectors.dtype)) return 1;
  return unit_for(greatest_magnitude(static_cast<const double*>(vectors.values) + row * dims, dims));
}

/// Values that begin a cache line, and are followed by zeros to the end of a vector.
template <class Real>
class PaddedRows {
 public:
  PaddedRows(Index rows, Index dims) : pitch_(round_up(dims, row_vector)), lines_(rows * pitch_ / row_vector) {}

  Index pitch() const { return pitch_; }
  Real* operator[](Index row) { return reinterpret_cast<Real*>(lines_.data()) + row * pitch_; }
  const Real* operator[](Index row) const { return reinterpret_cast<const Real*>(lines_.data()) + row * pitch_; }

 private:
  struct alignas(64) Line {
    Real at[row_vector];
  };

  Index pitch_;
  std::vector<Line> lines_;
};

/// Makes zeros of all but so many lanes.
template <Isa isa, class Vector>
void keep_first_lanes(Vector& values, Index count) {
  static constexpr std::int64_t masks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  Register<std::int64_t, width_of<std::int64_t, isa>> is_own;
  std::memcpy(&is_own, reinterpret_cast<const std::byte*>(masks + 8) - count * sizeof(values[0]), sizeof is_own);
  values = bits_as<Vector>(bits_as<decltype(is_own)>(values) & is_own);
}

/// Calls `step(dim, values)` for each vector of a row that a RowWidener gave, padded with zeros.
template <Isa isa, class Real, class T, class Step>
void each_vector_of(const T* row, Index dims, const Step& step) {
  constexpr int width = width_of<Real, isa>;
  Register<Real, width> values;
  const auto load = [&](Index dim) {
    if constexpr (std::is_same_v<Real, T>) {
      std::memcpy(&values, row + dim, sizeof values);
    } else {
      Square<isa>::load_wide(row + dim, values);
    }
  };
  Index dim = 0;
  for (; dim + width < dims; dim += width) {
    load(dim);
    step(dim, values);
  }
  load(dim);
  keep_first_lanes<isa>(values, dims - dim);
  step(dim, values);
}

/// A sum in no set order. Of n terms, each passes at most `n / width + 5` additions.
template <Isa isa, class Real = double>
class LooseSum {
 public:
  static constexpr int width = width_of<Real, isa>;
  using Vector = Register<Real, width>;

  /// Two parts take turns, so that an addition need not wait for the last.
  void add(const Vector& terms) {
    const Vector sum = earlier_ + terms;
    earlier_ = later_;
    later_ = sum;
  }

  Real total() const { return sum_of_lanes<Real, width>(earlier_ + later_); }

 private:
  Vector earlier_{}, later_{};
};

}  // namespace rankfold::search
