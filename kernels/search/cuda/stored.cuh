#pragma once

// How kernels read stored rows: four values at a time, into a type that holds them exactly.

#include <cuda_pipeline.h>

#include "core/gpu/cuda_prefetch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {

inline constexpr int quad = 4;

inline bool fits_float(DType dtype) { return promoted(dtype, DType::float32) == DType::float32; }

template <class T>
struct alignas(sizeof(T) < 4 ? quad * sizeof(T) : 16) Quad {
  T at[quad];
};

/// One row from the dimension `first` on, a multiple of 4. `[dim]` is the quad so far beyond that, or zeros if it is
/// past the row's end or the row is negative. This one is for the usual types.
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

  __device__ __forceinline__ Loaded operator[](int dim) const {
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
  __device__ __forceinline__ void copy(int dim, Loaded& to) const {
    if constexpr (whole_quads) {
      if (dim < end_) __pipeline_memcpy_async(&to, values_ + dim, sizeof to);
    } else {
      to = (*this)[dim];
    }
  }

 private:
  const T* values_;
  int end_;
};

inline __device__ __noinline__ Quad<double> any_quad(const Stored& rows, int row, int dim) {
  Quad<double> values;
  visit(rows.dtype, [&]<class T>(T) {
    const T* stored = static_cast<const T*>(rows.values) + row * rows.dims + dim;
#pragma unroll
    for (int i = 0; i < quad; ++i) values.at[i] = static_cast<double>(dim + i < rows.dims ? stored[i] : T{});
  });
  for (double& value : values.at) value *= rows.unit(row);
  return values;
}

/// For any other rows, which must be a kernel's `__grid_constant__` parameter.
template <>
class RowReader<void> {
 public:
  using Held = double;
  using Loaded = Quad<double>;
  static constexpr bool has_whole_quads = false;

  RowReader() = default;
  __device__ RowReader(const Stored& rows, int row, int first) : rows_(&rows), row_(row), first_(first) {}

  __device__ __forceinline__ Loaded operator[](int dim) const {
    return row_ >= 0 && first_ + dim < rows_->dims ? any_quad(*rows_, row_, first_ + dim) : Loaded{};
  }

  __device__ __forceinline__ void prefetch(int dim) const {
    if (row_ < 0 || first_ + dim >= rows_->dims) return;
    visit(rows_->dtype,
          [&]<class T>(T) { prefetch_line(static_cast<const T*>(rows_->values) + row_ * rows_->dims + first_ + dim); });
  }

  __device__ __forceinline__ void copy(int dim, Loaded& to) const { to = (*this)[dim]; }

 private:
  const Stored* rows_;
  int row_, first_;
};

/// Calls `body` with a RowReader of the kind that suits the rows.
template <class Body>
auto with_reader(const Stored& rows, const Body& body) {
  if (!has_fast_reader(rows)) return body(RowReader<void>());
  if (rows.dtype == DType::float16) return body(RowReader<Half>());
  return rows.dims % quad == 0 ? body(RowReader<float>()) : body(RowReader<float, false>());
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
  for (int dim = 0; dim < rows.dims; dim += quad) {
    for (const double value : any_quad(rows, row, dim).at) {
      if (!isfinite(value)) return static_cast<void>(atomicMin(bad_row, row));
    }
  }
}

/// For a key that is `overflowed`. A row that is not finite spoils all its pairs, so the first of those checks it.
__device__ inline void explain_overflow(const DenseTask& task, Index line, Index column) {
  task.report->are_all_finite = false;
  if (line == 0) check_values(task.gallery, static_cast<int>(task.rows[column]), &task.report->bad_row);
  if (column == 0) check_values(task.probes, static_cast<int>(task.chosen[line]), &task.report->bad_probe);
}

}  // namespace rankfold::search
