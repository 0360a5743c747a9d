#pragma once

// What PLY, PCD and .npy records share: points as records of named, typed fields, in binary or as a line each.

#include <span>

#include "io/formats.hpp"
#include "io/rows.hpp"

namespace rankfold::io {

struct Field {
  std::string name;
  DType dtype = DType::float32;
  Index count = 1;
  /// Makes the field a list, whose length comes first in each record, in this type.
  std::optional<DType> length_dtype;
  std::endian order = std::endian::little;
  /// If not, it is `count` bytes that can only be passed over.
  bool is_number = true;
};

using Fields = std::vector<Field>;

inline constexpr Index longest_record = mebibyte;

/// The size of a binary record without lists.
Index record_bytes(std::span<const Field> fields);

/// The fields that are read: those of `options.part`, or else x, y and, if there is one, z.
struct ChosenFields {
  ChosenFields(const Fields& fields, const ReadOptions& options, const std::string& path);

  std::vector<Index> positions;
  /// A field of several values gives a column for each.
  Index columns = 0;
  /// For points, float32 if they all are, else float64. Otherwise their type, or if they differ, one of 64 bits.
  DType dtype = DType::float32;
  /// With the names of the columns, unless a field gives several.
  Meaning meaning;
};

/// Some rows, and the bytes from each to the next where they are read and where they are written.
struct Strides {
  Index count = 1;
  Index from = 0;
  Index to = 0;
};

/// Writes the values of `field`, which are at `bytes`, as the chosen `dtype`. Returns the place after them.
std::byte* convert_field(const char* bytes, const Field& field, DType dtype, std::byte* destination, Strides rows = {});

/// Collective. Cuts `count` binary records that hold lists into blocks. An error calls them `what`.
std::vector<BlockStart> index_records(const File& file, Index offset, Index count, const Fields& fields,
                                      std::string_view what, const Team& team);

/// The offset after `count` binary records at `offset`. If the file ends sooner, an InputError that calls them `what`.
Index skip_records(const File& file, Index offset, Index count, const Fields& fields, std::string_view what);

/// The chosen fields of `count` binary records at `offset`.
std::unique_ptr<Source> binary_points(File file, Index offset, Index count, const Fields& fields,
                                      const ReadOptions& options);

/// The chosen fields of `count` records of text at `offset`. Each is a line, or as many lines as the first.
std::unique_ptr<Source> text_points(File file, Index offset, Index count, const Fields& fields,
                                    const ReadOptions& options);

}  // namespace rankfold::io
