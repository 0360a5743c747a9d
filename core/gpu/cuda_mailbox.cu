#include <atomic>
#include <cstring>

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_mailbox.hpp"
#include "core/gpu/cuda_warp.cuh"
#include "core/stopwatch.hpp"

namespace rankfold {
namespace {

using Word = std::uint64_t;

/// The word after these holds the ticket of the last delivery.
constexpr int most_words = warp_size;
/// After this the wait is left to CUDA, which also learns of failures.
constexpr double spin_seconds = 500e-6;

__global__ void deliver(const Word* source, int count, volatile Word* mailbox, Word ticket) {
  if (lane_number() < count) mailbox[lane_number()] = source[lane_number()];
  __threadfence_system();
  __syncwarp();
  if (lane_number() == 0) mailbox[most_words] = ticket;
}

}  // namespace

Mailbox::Mailbox() {
  void* memory = nullptr;
  check_cuda(cudaHostAlloc(&memory, (most_words + 1) * sizeof(Word), cudaHostAllocMapped), "pinning host memory");
  words_.reset(memory);
  static_cast<Word*>(memory)[most_words] = ticket_;
}

bool Mailbox::takes(const void* source, Index bytes) {
  constexpr Index width = sizeof(Word);
  return bytes > 0 && bytes <= most_words * width && (reinterpret_cast<Index>(source) | bytes) % width == 0;
}

void Mailbox::fetch(const Gpu& gpu, void* destination, const void* source, Index bytes) {
  auto* words = static_cast<Word*>(words_.get());
  launch(gpu, "copying from the GPU", deliver, {1, warp_size}, static_cast<const Word*>(source),
         static_cast<int>(bytes / sizeof(Word)), words, ++ticket_);
  const std::atomic_ref<Word> delivered(words[most_words]);
  for (const Stopwatch waiting; delivered.load(std::memory_order_acquire) != ticket_;) {
    if (waiting.seconds() > spin_seconds) gpu.synchronize();
  }
  std::memcpy(destination, words, bytes);
}

}  // namespace rankfold
