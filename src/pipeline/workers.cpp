#include "pipeline/workers.hpp"

#include <algorithm>
#include <utility>

namespace rankfold {
namespace {

/// Cuts `part` into rectangles of at most `most` elements that follow one another in packed memory.
std::vector<Rectangle> cut(Rectangle part, Index most) {
  if (part.size() == 0) return {};
  if (part.contiguous()) part = Rectangle::of({part.first, part.first + part.size()});
  const Index rows = std::max<Index>(most / part.columns, 1);
  std::vector<Rectangle> pieces;
  for (Index row = 0; row < part.rows; row += rows) {
    for (Index column = 0; column < part.columns; column += most) {
      pieces.push_back({part.run(row).begin + column, std::min(rows, part.rows - row),
                        std::min(most, part.columns - column), part.pitch});
    }
  }
  return pieces;
}

}  // namespace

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

Workers::Workers(const Device& device, int threads, Index piece_bytes)
    : device_(device), most_threads_(threads), piece_bytes_(piece_bytes) {}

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
  submit(transfer, part, width, [=, &source](Lane& lane, const Rectangle& piece, Index offset, Index bytes) {
    const bool divisible = source.is_plain() && piece.contiguous();
    lane.fill(destination + offset, bytes, divisible, [&](Range some, std::byte* host) {
      if (!divisible) return source.read_rectangle(piece, host);
      source.read({piece.first + some.begin / width, piece.first + some.end / width}, host);
    });
  });
}

void Workers::write(Transfer& transfer, const Rectangle& part, Index width, const std::byte* source,
                    const Writer& writer) {
  submit(transfer, part, width, [=](Lane& lane, const Rectangle& piece, Index offset, Index bytes) {
    lane.drain(source + offset, bytes, [&](const std::byte* host) { writer(piece, host); });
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
    queue_.emplace_back([=, this](std::unique_ptr<Lane>& lane) {
      if (!lane) lane = device_.open_lane(piece_bytes_);
      move(*lane, piece, offset, bytes);
    });
    transfer.pieces_.push_back(queue_.back().get_future());
    changed_.notify_one();
    offset += bytes;
  }
}

void Workers::serve() {
  std::unique_ptr<Lane> lane;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    auto task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task(lane);
  }
}

}  // namespace rankfold
