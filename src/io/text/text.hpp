#pragma once

// Tables of numbers as text.

#include <functional>

#include "io/formats.hpp"
#include "io/text/cells.hpp"

namespace rankfold::io {

/// Points are float64. Other tables are int64, or uint64, if every cell is a whole number that fits, else float64.
/// A single column has one axis.
std::unique_ptr<Source> open_text(const std::string& path, const ReadOptions& options);

Description describe_text(const std::string& path, const ReadOptions& options);

/// Hands `visit` the cells that are read of each of `rows`, as they stand in the file. Threads may share it.
using RowCells = std::function<void(Range rows, const std::function<void(const Cells&)>& visit)>;
RowCells cells_of(const std::string& path, const ReadOptions& options);

}  // namespace rankfold::io
