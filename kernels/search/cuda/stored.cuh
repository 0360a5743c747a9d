#pragma once

// How kernels read stored rows: four values at a time, into a type that holds them exactly.

#include <cuda_pipeline.h>

#include "core/gpu/cuda_prefetch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {

inline constexpr int quad = 4;

template <class T>
struct alignas(sizeof(T) < 4 ? quad * sizeof(T) : 16) Quad {
  T at[quad];
};

/// Starts to copy up to so many values into shared memory, and fills up with zeros.
template <class T>
__device__ __forceinline__ void copy_values(const T* values, int count, Quad<T>& to) {
#pragma unroll
  for (int i = 0; i < quad; ++i)
    i < count ? __pipeline_memcpy_async(to.at + i, values + i, sizeof(T)) : void(to.at[i] = 0);
}

/// One row from the dimension `first` on, a multiple of 4. `read(type, dim)` is the quad so far beyond that, or zeros
/// if it is past the row's end or the row is negative. `with_type` gives the type, once for all the reads that should
/// be on their way together. This one is for the usual types.
template <class T, bool whole_quads = true>
class RowReader {
 public:
  using Held = float;
  using Loaded = Quad<T>;
  static constexpr bool has_whole_quads = whole_quads;

  RowReader() = default;
  __device__ RowReader(const Stored& rows, int row, int first)
      : values_(static_cast<const T*>(rows.values) + (Index{row} * static_cast<int>(rows.dims) + first)),
        end_(row < 0 ? 0 : static_cast<int>(rows.dims) - first) {}

  template <class Body>
  static __device__ __forceinline__ void with_type(const Stored& /*rows*/, const Body& body) {
    body(T{});
  }

  __device__ __forceinline__ Loaded read(T /*type*/, int dim) const {
    if constexpr (whole_quads) {
      using Word = std::conditional_t<sizeof(T) == 4, uint4, uint2>;
      return bits_as<Loaded>(dim < end_ ? __ldg(reinterpret_cast<const Word*>(values_ + dim)) : Word{});
    } else {
      Loaded loaded;
#pragma unroll
      for (int i = 0; i < quad; ++i) loaded.at[i] = dim + i < end_ ? values_[dim + i] : T{};
      return loaded;
    }
  }

  __device__ __forceinline__ void prefetch(int dim) const {
    if (dim < end_) prefetch_line(values_ + dim);
  }

  /// Starts a copy into shared memory. Of a quad that is all past the end, it may copy nothing.
  __device__ __forceinline__ void copy(T type, int dim, Loaded& to) const {
    if constexpr (whole_quads) {
      if (dim < end_) __pipeline_memcpy_async(&to, values_ + dim, sizeof to);
    } else if constexpr (sizeof(T) >= 4) {
      copy_values(values_ + dim, end_ - dim, to);
    } else {
      to = read(type, dim);
    }
  }

 private:
  const T* values_;
  int end_;
};

/// For any other rows.
template <>
class RowReader<void> {
 public:
  using Held = double;
  using Loaded = Quad<double>;
  static constexpr bool has_whole_quads = false;

  RowReader() = default;
  __device__ RowReader(const Stored& rows, int row, int first)
      : values_(static_cast<const std::byte*>(rows.values) + (row * rows.dims + first) * size_of(rows.dtype)),
        unit_(row < 0 ? 1 : rows.unit(row)),
        end_(row < 0 ? 0 : static_cast<int>(rows.dims) - first),
        value_bytes_(static_cast<int>(size_of(rows.dtype))) {}

  template <class Body>
  static __device__ __forceinline__ void with_type(const Stored& rows, const Body& body) {
    visit(rows.dtype, body);
  }

  template <class T>
  __device__ __forceinline__ Loaded read(T /*type*/, int dim) const {
    Loaded loaded;
#pragma unroll
    for (int i = 0; i < quad; ++i) {
      loaded.at[i] = static_cast<double>(dim + i < end_ ? reinterpret_cast<const T*>(values_)[dim + i] : T{});
      if constexpr (std::is_same_v<T, double>) loaded.at[i] *= unit_;
    }
    return loaded;
  }

  __device__ __forceinline__ void prefetch(int dim) const {
    if (dim < end_) prefetch_line(values_ + Index{dim} * value_bytes_);
  }

  /// It leaves the unit out.
  template <class T>
  __device__ __forceinline__ void copy(T type, int dim, Loaded& to) const {
    if constexpr (std::is_same_v<T, double>) {
      copy_values(reinterpret_cast<const T*>(values_) + dim, end_ - dim, to);
    } else {
      to = read(type, dim);
    }
  }

 private:
  const std::byte* values_;
  double unit_;
  int end_, value_bytes_;
};

/// Calls `body` with a RowReader of the kind that suits the rows.
template <class Body>
auto with_reader(const Stored& rows, const Body& body) {
  const auto as = [&]<class T>(T) {
    return rows.dims % quad == 0 ? body(RowReader<T>()) : body(RowReader<T, false>());
  };
  if (rows.dtype == DType::float16) return as(Half{});
  return rows.dtype == DType::float32 ? as(float{}) : body(RowReader<void>());
}

/// Of a centre, with zeros beyond its end.
template <class Reader>
__device__ __forceinline__ Quad<double> centre_quad(const double* centre, int dims, int dim) {
  Quad<double> values{};
  if constexpr (!Reader::has_whole_quads) {
#pragma unroll
    for (int i = 0; i < quad; ++i) values.at[i] = dim + i < dims ? __ldg(centre + dim + i) : 0;
  } else if (dim < dims) {
    const auto* pairs = reinterpret_cast<const double2*>(centre + dim);
    const double2 low = __ldg(pairs), high = __ldg(pairs + 1);
    values = {{low.x, low.y, high.x, high.y}};
  }
  return values;
}

/// Lowers `bad_row` to this row if it is not finite.
inline __device__ __noinline__ void check_values(const Stored& rows, int row, unsigned long long* bad_row) {
  bool is_finite = true;
  visit(rows.dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.dims;
    for (Index dim = 0; !std::is_integral_v<T> && dim < rows.dims; ++dim)
      is_finite &= isfinite(static_cast<double>(values[dim]));
  });
  if (!is_finite) atomicMin(bad_row, row);
}

/// For a key that is `overflowed`. A row that is not finite spoils all its pairs, so the first of those checks it.
__device__ inline void explain_overflow(const DenseTask& task, Index line, Index column) {
  task.report->are_all_finite = false;
  if (line == 0) check_values(task.gallery, static_cast<int>(task.rows[column]), &task.report->bad_row);
  if (column == 0) check_values(task.probes, static_cast<int>(task.chosen[line]), &task.report->bad_probe);
}

}  // namespace rankfold::search
