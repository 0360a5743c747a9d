#pragma once

// For the formats whose columns have names and types of their own: text and Parquet.

#include <functional>

#include "io/source.hpp"

namespace rankfold::io {

/// Some rows of a column.
struct TableColumn {
  std::string name;
  /// None for text.
  std::optional<DType> dtype;
  /// The length of each row's list, if it has lists.
  std::optional<Index> length;
  /// Packed.
  std::string numbers;
  std::vector<std::string> texts;

  template <class T>
  void add(T number) {
    numbers.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
};

/// What an output is to show in place of its array.
struct Tabulation {
  /// Each gives a row of the table, or none.
  Index items = 0;
  /// Several threads call it at once. With no items it gives the names and types.
  std::function<std::vector<TableColumn>(const Source& values, Range items)> columns_of;
};

}  // namespace rankfold::io
