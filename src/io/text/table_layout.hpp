#pragma once

// Works out from the start of a text file how its table is laid out. Where two readings fit, it stops and says so.

#include "io/formats.hpp"
#include "io/text/lines.hpp"

namespace rankfold::io {

struct TableLayout {
  Index data_offset = 0;
  char separator = blanks;
  /// How many cells each row has, the first `margin` of which are empty.
  Index width = 0;
  Index margin = 0;
  /// The cells to read: those that the user or a header picks out, in that order, or else `columns`.
  std::vector<Index> chosen;
  Range columns;
  /// Whether a row may differ from `width`, so long as it reaches the chosen cells.
  bool allows_uneven_rows = false;
  /// What a count line above the table says.
  std::optional<Index> counted_rows;
  /// What a header calls the cells that are read, if the options say that there is one.
  std::vector<std::string> names;
  std::vector<std::string> notices;

  Index column_count() const { return chosen.empty() ? columns.size() : std::ssize(chosen); }
};

/// The columns are those of `options.part`, or else for points x, y and z, or else all.
TableLayout find_layout(const File& file, const ReadOptions& options);

}  // namespace rankfold::io
