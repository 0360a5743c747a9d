#pragma once

#include <bit>
#include <memory>
#include <optional>

#include "io/file/file.hpp"
#include "io/source.hpp"

namespace rankfold::io {

/// Elements that lie packed in `file` from byte `offset` on. A file too short for them is an InputError.
std::unique_ptr<Source> packed_source(File file, Index offset, DType dtype, const Shape& shape,
                                      std::endian order = std::endian::little);

/// bfloat16 values, which `bits` gives as uint16, as the float32 values whose upper halves they are.
std::unique_ptr<Source> widened_bfloat16(std::unique_ptr<Source> bits);

/// For writing such a file: calls `write(offset, run, bytes)` for each run of `part`, which is packed at `source`.
template <class Write>
void for_each_run(const Rectangle& part, Index width, const std::byte* source, const Write& write) {
  if (part.contiguous()) return write(part.first * width, source, part.size() * width);
  for (Index row = 0; row < part.rows; ++row) {
    write(part.run(row).begin * width, source + row * part.columns * width, part.columns * width);
  }
}

/// A whole file as little-endian elements. One extent of `shape` may be -1, for whatever the size leaves; with no
/// shape the array is flat.
std::unique_ptr<Source> open_raw(const std::string& path, DType dtype, const std::optional<Shape>& shape);
/// The same for bfloat16, which reads as float32.
std::unique_ptr<Source> open_raw_bfloat16(const std::string& path, const std::optional<Shape>& shape);

}  // namespace rankfold::io
