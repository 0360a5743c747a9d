#pragma once

#include <memory>

#include "core/gpu/cuda.hpp"

namespace rankfold {

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

/// One that never waits for the default stream. Also makes the GPU current for the calling thread.
Stream open_stream(int ordinal);

}  // namespace rankfold
