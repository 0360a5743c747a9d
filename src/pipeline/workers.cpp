#include "pipeline/workers.hpp"

#include <algorithm>
#include <utility>

namespace rankfold {

Transfer::~Transfer() {
  try {
    wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): only a run that has already failed leaves a transfer unfinished
  }
}

void Transfer::wait() {
  for (const auto& piece : pieces_) piece.wait();
  if (const Device* device = std::exchange(filling_, nullptr)) device->finish_fills();
  for (auto& piece : std::exchange(pieces_, {})) piece.get();
}

Workers::Workers(const Device& device, int threads, Index piece_bytes, comm::Cpus cpus)
    : device_(device), most_threads_(threads), piece_bytes_(piece_bytes), cpus_(std::move(cpus)) {}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::read(Transfer& transfer, const io::Source& source, const Rectangle& part, std::byte* destination) {
  const Index width = size_of(source.dtype());
  transfer.filling_ = &device_;
  submit(transfer, part, width,
         [=, &source](StagingChannel& channel, const Rectangle& piece, Index offset, Index bytes) {
           const bool divisible = source.is_plain() && piece.contiguous();
           channel.fill(destination + offset, bytes, divisible, [&](Range some, std::byte* host) {
             if (!divisible) return source.read_rectangle(piece, host);
             source.read({piece.first + some.begin / width, piece.first + some.end / width}, host);
           });
         });
}

void Workers::write(Transfer& transfer, io::Sink& sink, const Rectangle& part, const std::byte* source) {
  submit(transfer, part, size_of(sink.dtype()),
         [=, &sink](StagingChannel& channel, const Rectangle& piece, Index offset, Index bytes) {
           channel.drain(source + offset, bytes, [&](const std::byte* host) { sink.write(piece, host); });
         });
}

void Workers::submit(Transfer& transfer, const Rectangle& part, Index width, const Move& move) {
  const std::vector<Rectangle> pieces = cut(part, piece_bytes_ / width);
  const std::lock_guard lock(mutex_);
  // Threads start only when there is work for them, so that a small job pins little.
  while (threads_.size() < std::min(most_threads_, queue_.size() + pieces.size())) {
    threads_.emplace_back([this] { serve(); });
  }
  Index offset = 0;
  for (const Rectangle& piece : pieces) {
    const Index bytes = piece.size() * width;
    queue_.emplace_back([=, this](std::unique_ptr<StagingChannel>& channel) {
      if (!channel) channel = device_.open_channel(piece_bytes_);
      move(*channel, piece, offset, bytes);
    });
    transfer.pieces_.push_back(queue_.back().get_future());
    changed_.notify_one();
    offset += bytes;
  }
}

void Workers::serve() {
  cpus_.bind_this_thread();  // before the channel pins its memory, which then lies near them too
  std::unique_ptr<StagingChannel> channel;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    auto task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task(channel);
  }
}

}  // namespace rankfold
