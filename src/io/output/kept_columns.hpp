#pragma once

// The columns of a table that a job passes on untouched, such as time stamps. They travel through it as floats, which
// may not hold them, so a text output copies them from the input.

#include <functional>

#include "io/sets/file_set.hpp"

namespace rankfold::io {

/// The cells of some rows of a kept column, with any quotes doubled; or none, if the column is stored as floats.
/// Threads may share it.
using KeptCells = std::function<std::vector<std::string>(Index column, Range rows)>;

KeptCells kept_cells_of(const Member& member, const ReadOptions& options);

/// Whether floats would lose some of their text or digits.
bool keeps_more_than_floats(const Member& member, const ReadOptions& options);

/// The same of some values.
bool are_more_than_floats(DType dtype, std::span<const std::byte> values);

/// Throws the InputError for an output that is not text.
[[noreturn]] void reject_loss_of_kept_cells(const std::string& input);

}  // namespace rankfold::io
