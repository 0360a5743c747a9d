#pragma once

// Columns as the part of a file: FILE:E,N,H, FILE:1,2,3 and FILE:1-384.

#include <span>

#include "io/formats.hpp"

namespace rankfold::io {

/// The columns that a file offers.
struct ColumnList {
  Index count = 0;
  /// One for each, or none.
  std::vector<std::string> names;

  /// The positions that `part` asks for, in its order. Digits are always a position, and a name may be in another case
  /// if that leaves no doubt. Anything else is an InputError about `path`.
  std::vector<Index> choose(std::string_view part, const std::string& path) const;
  std::vector<Index> all() const;
  /// The `chosen` ones in the order of `options.like`, if that has the same names, or just `options.only_column`. Their
  /// names go into `meaning`.
  std::vector<Index> arranged(std::vector<Index> chosen, const ReadOptions& options, Meaning& meaning) const;
  /// Whether `part` mentions any of the names.
  bool is_named_in(std::string_view part) const;
  /// For a message: "1 (E), 2 (N)". A long list is cut short.
  std::string describe(std::span<const Index> columns) const;
  std::string describe_all() const;
};

/// How many columns `part` asks for, in a file that has no rows or names to check it against.
Index count_columns_in(std::string_view part);

/// A single column is an array of one axis.
Shape table_shape(Index rows, Index columns);

/// A table of the `columns` of `array`'s last axis, with a row for each place along the others.
std::unique_ptr<Source> columns_of(std::unique_ptr<Source> array, std::vector<Index> columns);

}  // namespace rankfold::io
