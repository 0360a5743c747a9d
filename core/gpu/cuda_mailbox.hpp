#pragma once

#include "core/gpu/cuda.hpp"

namespace rankfold {

/// Brings a few words to the host through a kernel and mapped memory. Behind other work that takes about 4 microseconds
/// less than a copy and a wait, which is a tenth of all that a short job costs the host.
class Mailbox {
 public:
  Mailbox();

  static bool takes(const void* source, Index bytes);
  /// Returns once all the earlier work on the GPU's stream is done.
  void fetch(const Gpu& gpu, void* destination, const void* source, Index bytes);

 private:
  std::unique_ptr<void, decltype(&cudaFreeHost)> words_{nullptr, cudaFreeHost};
  std::uint64_t ticket_ = 0;
};

}  // namespace rankfold
