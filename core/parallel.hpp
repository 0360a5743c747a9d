#pragma once

#include <functional>

#include "core/index.hpp"

namespace rankfold {

/// Cuts [0, count) into chunks of `chunk` items and shares them out as threads come free. `body` gets a chunk and the
/// thread's number, which is below `threads`. If it throws, the exception of the earliest such chunk is rethrown.
void parallel_for(int threads, Index count, Index chunk, const std::function<void(Range items, int thread)>& body);

}  // namespace rankfold
