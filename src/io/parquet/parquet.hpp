#pragma once

// Parquet columns of numbers, or of lists of numbers that are all as long.

#include "io/output/kept_columns.hpp"
#include "io/output/output_format.hpp"

namespace rankfold::io {

bool is_parquet(const File& file);

/// The part names a column, unless only one holds numbers; or several, with commas between, to lie side by side.
std::unique_ptr<Source> open_parquet(const std::string& path, const ReadOptions& options);

/// An array of one axis is a column that is named for its role. One of two is a column of lists, unless its columns
/// have names.
std::unique_ptr<OutputFormat> parquet_output(OutputSpec spec);

/// As Arrow prints them. A null is empty.
KeptCells kept_cells_of_parquet(const std::string& path, const ReadOptions& options);

}  // namespace rankfold::io
