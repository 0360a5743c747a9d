#pragma once

#include "io/sink.hpp"

namespace rankfold::io {

/// A sink with the axes of `destination` in reverse order. Every rank collects all of it, in memory if that is where
/// the destination is and otherwise in a temporary file, and turns its own rows into the destination at the end.
std::unique_ptr<Sink> transposed_sink(std::unique_ptr<Sink> destination, int rank, int ranks);

}  // namespace rankfold::io
