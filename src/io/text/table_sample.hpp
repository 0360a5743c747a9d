#pragma once

// The first lines of a table, split into cells.

#include "io/lines/held_text.hpp"
#include "io/lines/lines.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold::io {

/// Whether a line is blank or a comment.
bool is_remark(std::string_view line);

/// Whether it is the second.
bool is_marked(std::string_view line);

/// Whether a cell is a number or a list of them, or may be meant as one: 12abc, 1.2.3, NA.
bool is_numeric(std::string_view cell);

struct SampleLine {
  Cells cells;
  Index width = 0;    ///< the filled length
  Index filled = 0;   ///< cells that are not empty
  Index numbers = 0;  ///< cells that are numbers, or lists of them
  Index numeric = 0;  ///< those, and cells that may be meant as numbers
};

class TableSample {
 public:
  /// A file that is not UTF-8 text, or whose numbers start too late, is an InputError.
  TableSample(const File& file, std::optional<Comments> comments, bool needs_numbers);
  TableSample(const TableSample&) = delete;

  const std::string& path() const { return file_.name(); }
  /// The lines, without any that sets the separator.
  Index size() const { return std::ssize(lines_); }
  std::string_view text(Index line) const { return lines_[line]; }
  /// Where a line starts, or for size(), where the sample ends.
  Index offset(Index line) const { return line < size() ? head_.offset_of(lines_[line]) : head_.end(); }

  /// Whether a line is blank or a comment, in a table that has other lines of numbers.
  bool is_remark(Index line) const { return is_passed_over(lines_[line]); }
  /// A line, even a comment, as cells. In a header, `names` drops comment marks, and units that stand alone.
  SampleLine split_line(Index line, bool names = false) const;
  /// The line that is most like the rest of the table, if any has numbers.
  std::optional<SampleLine> typical_row() const;
  /// For a notice: the file and the line, followed by `text`.
  std::string about(Index line, std::string_view text) const;
  [[noreturn]] void reject(Index line, const CellError& error) const { reject_line(file_, offset(line), error); }

  char separator = blanks;
  /// Whether the file starts with a line such as "sep=;", as spreadsheets understand it.
  bool separator_is_stated = false;

 private:
  bool is_passed_over(std::string_view line) const;
  char vote_on_separator() const;

  const File& file_;
  HeldText head_;
  std::vector<std::string_view> lines_;
  /// Every row starts as a comment does, as where the first column is colours such as #ff0000.
  bool rows_are_marked_ = false;
};

}  // namespace rankfold::io
