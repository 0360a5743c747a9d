#include "io/lines/held_text.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>

namespace rankfold::io {
namespace {

constexpr Index longest_short_text = 256 * kibibyte;

/// Counts the bytes of the long stretches that are held.
class Allowance {
 public:
  void take(std::size_t bytes) {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return taken_ == 0 || taken_ + bytes <= HeldText::shared_bytes; });
    taken_ += bytes;
  }

  void give_back(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    taken_ -= bytes;
    returned_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::size_t taken_ = 0;
};

Allowance& allowance() {
  static Allowance& never_destroyed = *new Allowance;  // a host may exit while a thread still waits on it
  return never_destroyed;
}

// A forked child has none of the threads that held text.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { std::construct_at(&allowance()); });

}  // namespace

HeldText::HeldText(const File& file, Range bytes) : offset_(bytes.begin), size_(bytes.size()) {
  if (bytes.size() <= longest_short_text) {
    short_text_.resize(size_);
    file.read(offset_, short_text_.data(), bytes.size());
    return;
  }
  // Not from malloc, which would keep what is freed, once for each thread.
  void* mapping = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<char*>(mapping);
  allowance().take(size_);
  try {
    file.read(offset_, mapping_, bytes.size());
  } catch (...) {
    release();
    throw;
  }
}

void HeldText::release() {
  if (!mapping_) return;
  munmap(mapping_, size_);
  allowance().give_back(size_);
}

}  // namespace rankfold::io
