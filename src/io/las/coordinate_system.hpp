#pragma once

// The coordinate system that a file declares.

#include <string_view>

#include "io/meaning.hpp"

namespace rankfold::io {

/// From well-known text, version 1 or 2.
CoordinateSystem system_from_wkt(std::string_view text);

/// From GeoTIFF's directory of keys, and the text that some of them point into.
CoordinateSystem system_from_geo_keys(std::string_view directory, std::string_view text);

}  // namespace rankfold::io
