#pragma once

#include "io/formats.hpp"

namespace rankfold::io {

/// `source` with its axes in the order of `options.like`, if it has the same ones, and its times counted as that
/// counts them. Columns are put in order by their readers: see ColumnList.
std::unique_ptr<Source> arranged(std::unique_ptr<Source> source, const ReadOptions& options);

}  // namespace rankfold::io
