#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "comm/cores.hpp"
#include "core/device.hpp"
#include "core/shape.hpp"
#include "io/sink.hpp"
#include "io/source.hpp"

namespace rankfold {

/// Reads or writes under way. Destroying it waits for them, since they use their owner's buffers.
class Transfer : NonCopyable {
 public:
  ~Transfer();

  /// Waits for all of them, and throws the failure of the earliest that failed.
  void wait();

 private:
  friend class Workers;
  std::vector<std::future<void>> pieces_;
  /// Where reads are going, if any are.
  const Device* filling_ = nullptr;
};

/// Threads that move rectangles between files or host memory and a device, in pieces. Each has one channel, so that
/// little memory is pinned, and one's file access overlaps another's copy.
class Workers {
 public:
  /// The threads keep to `cpus`.
  Workers(const Device& device, int threads, Index piece_bytes, comm::Cpus cpus);
  ~Workers();

  /// Starts reading `part`, as part of `transfer`.
  void read(Transfer& transfer, const io::Source& source, const Rectangle& part, std::byte* destination);
  /// Starts writing `part`.
  void write(Transfer& transfer, io::Sink& sink, const Rectangle& part, const std::byte* source);

 private:
  using Move = std::function<void(StagingChannel& channel, const Rectangle& piece, Index offset, Index bytes)>;

  void submit(Transfer& transfer, const Rectangle& part, Index width, const Move& move);
  void serve();

  const Device& device_;
  std::size_t most_threads_;
  Index piece_bytes_;
  comm::Cpus cpus_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void(std::unique_ptr<StagingChannel>&)>> queue_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace rankfold
