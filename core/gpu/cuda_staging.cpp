#include <algorithm>
#include <array>

#include "core/gpu/cuda.hpp"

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

  void mark(cudaStream_t stream) { check_cuda(cudaEventRecord(event_.get(), stream), "copying to or from the GPU"); }
  void wait() const { check_cuda(cudaEventSynchronize(event_.get()), "waiting for the GPU"); }
  void wait_quietly() const noexcept { cudaEventSynchronize(event_.get()); }

 private:
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

class PinnedChannel final : public StagingChannel {
 public:
  PinnedChannel(cudaStream_t uploads, cudaStream_t downloads, Index capacity)
      : uploads_(uploads), downloads_(downloads), capacity_(capacity) {}

  ~PinnedChannel() override {
    for (const CopyEnd& end : ends_) end.wait_quietly();
  }

  void fill(std::byte* destination, Index bytes, bool divisible, const Producer& produce) override {
    if (!divisible || capacity_ < 2 * slot_bytes) {
      std::byte* host = all_pinned(bytes);
      produce({0, bytes}, host);
      upload(destination, host, bytes, ends_[0]);
      return ends_[0].wait();
    }
    std::byte* slots = pinned(2 * slot_bytes);
    for (Index first = 0; first < bytes; first += slot_bytes) {
      const Range part{first, std::min(first + slot_bytes, bytes)};
      slot_ = 1 - slot_;
      ends_[slot_].wait();
      produce(part, slots + slot_ * slot_bytes);
      upload(destination + first, slots + slot_ * slot_bytes, part.size(), ends_[slot_]);
    }
  }

  void drain(const std::byte* source, Index bytes, const std::function<void(const std::byte*)>& consume) override {
    std::byte* host = all_pinned(bytes);
    check_cuda(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDeviceToHost, downloads_), "copying from the GPU");
    ends_[0].mark(downloads_);
    ends_[0].wait();
    consume(host);
  }

 private:
  void upload(std::byte* destination, const std::byte* host, Index bytes, CopyEnd& end) {
    check_cuda(cudaMemcpyAsync(destination, host, bytes, cudaMemcpyHostToDevice, uploads_), "copying to the GPU");
    end.mark(uploads_);
  }

  /// Pinned memory that no copy is still reading.
  std::byte* all_pinned(Index bytes) {
    for (const CopyEnd& end : ends_) end.wait();
    return pinned(bytes);
  }

  /// Pinning is slow, so a channel takes no more than the two slots until it has to.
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
  Index slot_ = 0;
};

}  // namespace

std::unique_ptr<StagingChannel> open_pinned_channel(int ordinal, cudaStream_t uploads, cudaStream_t downloads,
                                                    Index capacity) {
  check_cuda(cudaSetDevice(ordinal), "starting the GPU");
  return std::make_unique<PinnedChannel>(uploads, downloads, capacity);
}

void wait_for_queued(cudaStream_t stream) {
  CopyEnd end;
  end.mark(stream);
  end.wait();
}

}  // namespace rankfold
