#pragma once

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// A contiguous data set. The library only makes room for it, so ranks and threads write the values as in a flat file.
/// A file that exists is copied and extended.
std::unique_ptr<OutputFormat> hdf5_output(OutputSpec spec);

}  // namespace rankfold::io
