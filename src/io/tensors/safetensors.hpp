#pragma once

#include "io/formats.hpp"

namespace rankfold::io {

/// The part names the tensor, unless the file holds only one.
std::unique_ptr<Source> open_safetensors(const std::string& path, const ReadOptions& options);

}  // namespace rankfold::io
