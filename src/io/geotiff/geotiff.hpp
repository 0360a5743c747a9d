#pragma once

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// For float64 (rows, columns, bands) that has a placement, with NaN for no data. The names are those of the bands.
std::unique_ptr<OutputFormat> geotiff_output(OutputSpec spec);

}  // namespace rankfold::io
