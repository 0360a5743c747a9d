#pragma once

#include "core/buffer.hpp"
#include "kernels/topk/bound.hpp"

namespace rankfold::topk {

/// Rows in a narrow type, with their bounds, in device memory. How the values are ordered is up to the back end.
struct QuantisedCodes {
  /// Rows and their bytes are padded to multiples of these.
  static constexpr int row_multiple = 256;
  static constexpr int byte_multiple = 128;

  QuantisedCodes() = default;
  QuantisedCodes(Precision type, Index row_count, Index columns, Scratch& memory)
      : precision(type),
        rows(round_up(row_count, row_multiple)),
        row_bytes(round_up(columns * bytes_of(type), byte_multiple)),
        values(memory.take<std::byte>(rows * row_bytes)),
        bounds{memory.take<float>(rows), memory.take<float>(rows), memory.take<float>(rows)} {}

  /// Some of the rows, from a multiple of row_multiple on.
  QuantisedCodes part(Range range) const {
    QuantisedCodes some = *this;
    some.rows = round_up(range.size(), row_multiple);
    some.values += range.begin * row_bytes;
    some.bounds = bounds.from(range.begin);
    return some;
  }

  Precision precision = Precision::int8;
  Index rows = 0;
  Index row_bytes = 0;
  std::byte* values = nullptr;
  RowBounds bounds;
};

}  // namespace rankfold::topk
