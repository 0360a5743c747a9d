#pragma once

// The Stanford polygon format, for its vertices.

#include "io/formats.hpp"

namespace rankfold::io {

std::unique_ptr<Source> open_ply(const std::string& path, const ReadOptions& options);

}  // namespace rankfold::io
