#pragma once

// Lines of numbers as an array. They are all checked and indexed once, in parallel, and parsed again when they are
// read.

#include <functional>
#include <limits>

#include "io/formats.hpp"
#include "io/lines/lines.hpp"
#include "io/rows.hpp"

namespace rankfold::io {

enum class LineKind {
  row,
  uneven_row,   ///< a row too, though its length is not the usual one
  nothing,      ///< blank, or a comment
  empty_cells,  ///< separators alone
  count,        ///< says how many rows follow
};

inline bool is_row(LineKind kind) { return kind == LineKind::row || kind == LineKind::uneven_row; }

struct TextRows {
  Range bytes;
  char separator = blanks;
  /// Splits a line, and leaves in `cells` just those of its row, in order. A faulty line is a CellError.
  std::function<LineKind(std::string_view line, Cells& cells)> pick;
  /// If this is more than 1, `pick` is given that many lines at once, not counting blank ones, and `block_offsets`
  /// must say where each block of rows starts and the last ends.
  Index lines_per_row = 1;
  std::vector<Index> block_offsets;
  /// Whether a cell may be missing, and is then NaN.
  bool allows_gaps = false;
  /// Positions in a row where any cell that is no number is NaN.
  std::vector<Index> kept_columns;
};

/// What the rows hold.
struct Findings {
  static constexpr Index nowhere = std::numeric_limits<Index>::max();

  std::optional<Whole> counted_rows;  ///< the sum of the count lines, if there are any
  bool all_whole = true;
  Whole least = 0;                  ///< of the whole numbers
  Whole greatest = 0;               ///< of the whole numbers
  double float32_error = 0;         ///< the most that rounding to float32 would move a value
  bool decimal_mark_shown = false;  ///< some mark cannot be a thousands separator
  bool keeps_text = false;          ///< some kept cell does not fit a float64
  // Offsets in the file.
  Index first_point = nowhere;
  Index first_comma = nowhere;
  Index first_rounded_whole = nowhere;
  Index first_gap = nowhere;
  Index first_empty_cells = nowhere;
  Index first_uneven_row = nowhere;
  Index last_row = 0;
};

struct Survey : Findings {
  std::vector<BlockStart> blocks;

  Index rows() const { return blocks.back().row; }
  /// int64, or uint64, if every cell is a whole number that fits, else float64.
  DType narrowest_exact_type() const;
};

/// The first faulty line is an InputError that gives its line and column. The ranks of a team share the work.
Survey survey_rows(const File& file, const TextRows& rows, const ReadOptions& options);

/// `dtype` is float32 or float64 or, if the survey allows it, int64 or uint64.
std::unique_ptr<Source> text_source(File file, TextRows rows, Survey survey, DType dtype, Shape shape,
                                    std::vector<std::string> notices);

/// Says what is wrong with a row of `found` cells where there should be `expected`.
CellError wrong_length(Index found, Index expected);

}  // namespace rankfold::io
