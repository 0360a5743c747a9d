#pragma once

// NumPy's .npy, versions 1 to 3.

#include "io/output/output_format.hpp"

namespace rankfold::io {

std::unique_ptr<Source> open_npy(const std::string& path, const ReadOptions& options);

/// The header is the one that numpy.save writes, to the byte.
std::unique_ptr<OutputFormat> npy_output(OutputSpec spec);

}  // namespace rankfold::io
