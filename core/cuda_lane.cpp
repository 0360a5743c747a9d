#include "core/cuda_lane.hpp"

#include <algorithm>
#include <array>

namespace rankfold {
namespace {

/// A divisible fill takes turns between two slots of this size. They stay in the core's cache, and one is copied while
/// the other is written.
constexpr Index slot_bytes = mebibyte;

/// Marks the end of a copy.
class CopyEnd {
 public:
  CopyEnd() {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "starting the GPU");
    event_.reset(event);
  }

  void follow_copy(void* destination, const void* source, Index bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    check_cuda(cudaMemcpyAsync(destination, source, bytes, kind, stream), "copying to or from the GPU");
    check_cuda(cudaEventRecord(event_.get(), stream), "copying to or from the GPU");
  }

  void wait() const { check_cuda(cudaEventSynchronize(event_.get()), "waiting for the GPU"); }

 private:
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

class PinnedLane final : public Lane {
 public:
  PinnedLane(cudaStream_t uploads, cudaStream_t downloads, Index capacity)
      : uploads_(uploads), downloads_(downloads), capacity_(capacity) {}

  void fill(std::byte* destination, Index bytes, bool divisible, const Producer& produce) override {
    const Index step = divisible ? slot_bytes : bytes;
    std::byte* slots = pinned(std::min(bytes, 2 * step));
    try {
      for (Index first = 0, slot = 0; first < bytes; first += step, slot = 1 - slot) {
        const Range part{first, std::min(first + step, bytes)};
        ends_[slot].wait();
        produce(part, slots + slot * step);
        ends_[slot].follow_copy(destination + first, slots + slot * step, part.size(), cudaMemcpyHostToDevice,
                                uploads_);
      }
    } catch (...) {
      wait_for_copies();
      throw;
    }
    wait_for_copies();
  }

  void drain(const std::byte* source, Index bytes, const std::function<void(const std::byte*)>& consume) override {
    std::byte* host = pinned(bytes);
    ends_[0].follow_copy(host, source, bytes, cudaMemcpyDeviceToHost, downloads_);
    ends_[0].wait();
    consume(host);
  }

 private:
  void wait_for_copies() const {
    for (const CopyEnd& end : ends_) end.wait();
  }

  /// Pinning is slow, so a lane takes no more than the two slots until it has to.
  std::byte* pinned(Index bytes) {
    if (bytes > pinned_bytes_) {
      const Index size = bytes <= 2 * slot_bytes ? std::min(capacity_, 2 * slot_bytes) : capacity_;
      void* memory = nullptr;
      check_cuda(cudaHostAlloc(&memory, size, cudaHostAllocDefault), "pinning host memory");
      pinned_.reset(memory);
      pinned_bytes_ = size;
    }
    return static_cast<std::byte*>(pinned_.get());
  }

  cudaStream_t uploads_;
  cudaStream_t downloads_;
  Index capacity_;
  std::array<CopyEnd, 2> ends_;
  std::unique_ptr<void, decltype(&cudaFreeHost)> pinned_{nullptr, cudaFreeHost};
  Index pinned_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Lane> open_pinned_lane(int ordinal, cudaStream_t uploads, cudaStream_t downloads, Index capacity) {
  check_cuda(cudaSetDevice(ordinal), "starting the GPU");
  return std::make_unique<PinnedLane>(uploads, downloads, capacity);
}

}  // namespace rankfold
