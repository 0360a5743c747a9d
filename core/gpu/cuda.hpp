#pragma once

// For code that calls CUDA itself.

#include <cuda_runtime_api.h>

#include <memory>

#include "core/device.hpp"

namespace rankfold {

/// Turns a CUDA failure into a RunError that says what was being done.
void check_cuda(cudaError_t result, const char* doing);
/// For an allocation's result: false if the GPU was full, and a RunError for any other failure.
bool found_room(cudaError_t result);

/// A channel through pinned memory. Makes the GPU current for the calling thread. The streams must outlive the channel.
std::unique_ptr<StagingChannel> open_pinned_channel(int ordinal, cudaStream_t uploads, cudaStream_t downloads,
                                                    Index capacity);

/// Waits for what is in the stream now, and not for what other threads go on to add.
void wait_for_queued(cudaStream_t stream);

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

/// One that never waits for the default stream. Also makes the GPU current for the calling thread.
Stream open_stream(int ordinal);

}  // namespace rankfold
