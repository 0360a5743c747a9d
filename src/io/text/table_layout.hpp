#pragma once

// Works out from the start of a text file how its table is laid out. Where two readings fit, it stops and says so.

#include "io/formats.hpp"
#include "io/lines/lines.hpp"
#include "io/text/table_sample.hpp"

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
  /// If the first column is text, a line that starts as a comment does may be a row: one with this many numbers.
  std::optional<Index> numbers_beside_text;
  /// The values of a row, if some of the cells that are read are lists.
  std::optional<Index> values_with_lists;
  Meaning meaning;
  std::vector<std::string> notices;

  Index column_count() const {
    return values_with_lists.value_or(chosen.empty() ? columns.size() : std::ssize(chosen));
  }
  /// Whether a line that `is_marked` fits the table. It splits the line into `cells`.
  bool could_be_row(std::string_view marked, Cells& cells) const;
  /// Leaves only those that are read, with the items of any lists in their place.
  void keep_values(Cells& cells) const;
};

/// The columns are those of `options.part`, or else for points x, y and z, or else all.
TableLayout find_layout(const File& file, const ReadOptions& options);

// Which columns of a text table are read, and what the user is told of that choice.

/// Where a table's rows start in its sample, and what stands above them.
struct TableHead {
  Index first_row = 0;
  /// The nearest line above that has cells and is no comment or count, or -1.
  Index header_line = -1;
  /// Whether that line has a cell for each column.
  bool header_fits = false;
  bool has_row_labels = false;
};

/// Fills in the columns of `layout`, whose width is known, and adds to its notices.
void choose_columns(const TableSample& sample, const TableHead& head, const ReadOptions& options, TableLayout& layout);

}  // namespace rankfold::io
