#pragma once

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// One line for each row, with digits enough to read back the same value. A header names the columns if they have
/// names, and the input's kept columns are copied from it.
std::unique_ptr<OutputFormat> text_output(OutputSpec spec, char separator);

}  // namespace rankfold::io
