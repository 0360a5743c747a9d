#pragma once

#include "core/gpu/cuda.hpp"

namespace rankfold {

/// A lane through pinned memory. Makes the GPU current for the calling thread. The streams must outlive the lane.
std::unique_ptr<Lane> open_pinned_lane(int ordinal, cudaStream_t uploads, cudaStream_t downloads, Index capacity);

/// Waits for what is in the stream now, and not for what other threads go on to add.
void wait_for_queued(cudaStream_t stream);

}  // namespace rankfold
