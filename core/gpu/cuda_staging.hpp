#pragma once

#include "core/gpu/cuda.hpp"

namespace rankfold {

/// A channel through pinned memory. Makes the GPU current for the calling thread. The streams must outlive the channel.
std::unique_ptr<StagingChannel> open_pinned_channel(int ordinal, cudaStream_t uploads, cudaStream_t downloads,
                                                    Index capacity);

/// Waits for what is in the stream now, and not for what other threads go on to add.
void wait_for_queued(cudaStream_t stream);

}  // namespace rankfold
