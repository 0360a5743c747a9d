#pragma once

#include <span>
#include <string>

#include "core/index.hpp"

namespace rankfold::io::laz {

/// The table by which a reader finds chunks of these sizes. LASzip writes one only for chunks that it has compressed in
/// one stream.
std::string chunk_table(std::span<const Index> sizes);

}  // namespace rankfold::io::laz
