#pragma once

// Tables of numbers as text.

#include "io/output/kept_columns.hpp"
#include "io/output/output_format.hpp"

namespace rankfold::io {

/// Points are float64. Other tables are int64, or uint64, if every cell is a whole number that fits, else float64.
/// A single column has one axis.
std::unique_ptr<Source> open_text(const std::string& path, const ReadOptions& options);

/// The meaning that it would give, from the file's first lines.
Meaning peek_at_text(const std::string& path, const ReadOptions& options);

/// The cells of `options.kept_columns`, as they stand in the file but for a decimal comma.
KeptCells kept_cells_of_text(const std::string& path, const ReadOptions& options);

/// One line for each row, with digits enough to read back the same value. A header names the columns if they have
/// names, and the input's kept columns are copied from it.
std::unique_ptr<OutputFormat> text_output(OutputSpec spec, char separator);

}  // namespace rankfold::io
