#pragma once

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/device.hpp"

namespace rankfold {

/// Owns an array in a device's memory, which counts against the job's memory. It must not outlive the device, and only
/// the thread that runs the job may make or destroy one.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  /// The values are not initialised.
  Buffer(const Device& device, Index size) : device_(&device), size_(size) {
    if (size > 0) data_ = static_cast<T*>(device.allocate(bytes()));
    device.most_allocated_ = std::max(device.most_allocated_.load(), device.allocated_ += bytes());
  }

  Buffer(const Device& device, const std::vector<T>& values) : Buffer(device, static_cast<Index>(values.size())) {
    device.upload(data_, values.data(), bytes());
  }

  static Buffer zeros(const Device& device, Index size) {
    Buffer buffer(device, size);
    device.set_bytes(buffer.data(), 0, buffer.bytes());
    return buffer;
  }

  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }

  ~Buffer() {
    if (!data_) return;
    device_->release(data_, bytes());
    device_->allocated_ -= bytes();
  }

  T* data() { return data_; }
  const T* data() const { return data_; }
  Index size() const { return size_; }
  Index bytes() const { return size_ * Index{sizeof(T)}; }

  std::vector<T> download() const { return data_ ? device_->fetch(data(), size_) : std::vector<T>(); }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  const Device* device_ = nullptr;
  T* data_ = nullptr;
  Index size_ = 0;
};

/// Cuts a kernel's working arrays out of one block of device memory; pass it by value. With no block it only
/// measures, so one function can both size and lay out the arrays.
class Scratch {
 public:
  Scratch() = default;
  Scratch(std::byte* block, Index bytes) : base_(block), capacity_(bytes) {}
  explicit Scratch(Buffer<std::byte>& block) : Scratch(block.data(), block.size()) {}

  /// Room for `count` values, aligned to device_alignment and not initialised.
  template <class T>
  T* take(Index count) {
    const Index offset = round_up(used_, device_alignment);
    used_ = offset + count * Index{sizeof(T)};
    if (capacity_ == measuring) return nullptr;
    if (used_ > capacity_) throw std::logic_error("a kernel took more scratch memory than it asked for");
    return reinterpret_cast<T*>(base_ + offset);
  }

  /// A multiple of device_alignment, so that the needs of several kernels add up.
  Index used() const { return round_up(used_, device_alignment); }

 private:
  static constexpr Index measuring = -1;

  std::byte* base_ = nullptr;
  Index capacity_ = measuring;
  Index used_ = 0;
};

/// Cuts a block of `bytes` off the front of `scratch`.
inline Scratch carve(Scratch& scratch, Index bytes) {
  const Scratch block = scratch;
  scratch.take<std::byte>(bytes);
  return block;
}

}  // namespace rankfold
