#include "pipeline/tiles.hpp"

#include <algorithm>

#include "core/stopwatch.hpp"
#include "pipeline/output.hpp"

namespace rankfold {
namespace {

// Large enough to hide a launch and a wait, and small enough that the first tile arrives soon.
constexpr Index gpu_tile_bytes = 64 * mebibyte;
constexpr Index cpu_tile_bytes_per_thread = 2 * mebibyte;
// When a pass's fixed needs take all of --memory, its tiles still get up to this much.
constexpr Index least_streaming_bytes = mebibyte;

/// How many tiles are held at once.
struct Depth {
  Index incoming;
  Index outgoing;
};
constexpr Depth one_at_a_time{1, 1};

/// A lone core that read further ahead would only push tiles out of its cache.
Depth overlapped_on(const Device& device) { return {!device.is_gpu() && device.threads() == 1 ? 2 : 3, 2}; }

Index row_bytes(const PassInput& input) { return input.slicing.elements_per_row * size_of(input.source->dtype()); }
Index row_bytes(const PassOutput& output) {
  return output.slicing.elements_per_row * size_of(output.output->spec().dtype);
}

template <class Array>
Index row_bytes(const std::vector<Array>& arrays) {
  Index bytes = 0;
  for (const Array& array : arrays) bytes += row_bytes(array);
  return bytes;
}

Index scratch_bytes(const Pass& pass, Index rows) { return pass.scratch_bytes ? pass.scratch_bytes(rows) : 0; }

Index memory_needed(const Pass& pass, Depth depth, Index rows) {
  return rows * (depth.incoming * row_bytes(pass.inputs) + depth.outgoing * row_bytes(pass.outputs)) +
         scratch_bytes(pass, rows);
}

Index preferred_rows(const Pass& pass, const Device& device) {
  if (pass.preferred_tile_rows > 0) return pass.preferred_tile_rows;
  const Index bytes = device.is_gpu() ? gpu_tile_bytes : cpu_tile_bytes_per_thread * device.threads();
  return std::max(bytes / std::max<Index>(row_bytes(pass.inputs) + row_bytes(pass.outputs), 1), pass.granule);
}

/// The most rows, up to `wanted`, that fit in the runtime's memory.
Index affordable_rows(const Runtime& runtime, const Pass& pass, Depth depth, Index wanted) {
  const Index least = memory_needed(pass, depth, 1);
  runtime.require_memory(least, pass.name);
  const Index budget = std::max(runtime.memory_left(), least + std::min(runtime.memory() / 2, least_streaming_bytes));
  Index fits = 1;
  for (Index too_many = wanted + 1; too_many - fits > 1;) {
    const Index rows = fits + (too_many - fits) / 2;
    (memory_needed(pass, depth, rows) <= budget ? fits : too_many) = rows;
  }
  return fits;
}

}  // namespace

void start_writing(Runtime& runtime, Transfer& transfer, Output& output, const Rectangle& part,
                   const std::byte* source) {
  runtime.writers().write(transfer, part, size_of(output.spec().dtype), source,
                          [&output](const Rectangle& piece, const std::byte* host) { output.write(piece, host); });
}

TileStream::TileStream(Runtime& runtime, const Pass& pass, const comm::RowSet& rows, PhaseSeconds& seconds)
    : runtime_(runtime), pass_(pass), seconds_(seconds), unread_(rows.ranges().begin(), rows.ranges().end()) {
  if (unread_.empty()) return;
  const Device& device = runtime.device();
  Index longest = 0;
  for (const Range range : unread_) longest = std::max(longest, range.size());
  const Index wanted = std::min(longest, preferred_rows(pass, device));
  const bool all_at_once = wanted == rows.size() && memory_needed(pass, one_at_a_time, wanted) <= runtime.memory_left();
  const Depth overlapped = overlapped_on(device);
  const bool can_overlap = memory_needed(pass, overlapped, 1) <= std::max(runtime.memory_left(), least_streaming_bytes);
  const Depth depth = all_at_once || !can_overlap ? one_at_a_time : overlapped;

  tile_rows_ = affordable_rows(runtime, pass, depth, wanted);
  if (tile_rows_ < longest && tile_rows_ > pass.granule) tile_rows_ -= tile_rows_ % pass.granule;
  for (const Range range : unread_) tile_count_ += ceil_div(range.size(), tile_rows_);

  const auto allocate = [&](std::deque<Slot>& slots, Index count, const auto& arrays) {
    while (std::ssize(slots) < std::min(count, tile_count_)) {
      Slot& slot = slots.emplace_back();
      for (const auto& array : arrays) slot.arrays.emplace_back(device, tile_rows_ * row_bytes(array));
    }
  };
  allocate(incoming_, depth.incoming, pass.inputs);
  allocate(outgoing_, depth.outgoing, pass.outputs);
  scratch_ = Buffer<std::byte>(device, scratch_bytes(pass, tile_rows_));
}

void TileStream::read_ahead() {
  for (; requested_ < std::min(tile_count_, computed_ + std::ssize(incoming_)); ++requested_) {
    Slot& slot = incoming_[requested_ % incoming_.size()];
    Range& unread = unread_.front();
    slot.rows = {unread.begin, unread.begin + std::min(tile_rows_, unread.size())};
    unread.begin = slot.rows.end;
    if (unread.empty()) unread_.pop_front();
    for (std::size_t i = 0; i < pass_.inputs.size(); ++i) {
      const PassInput& input = pass_.inputs[i];
      runtime_.readers().read(slot.transfer, *input.source, input.slicing.part(slot.rows), slot.arrays[i].data());
    }
  }
}

Range TileStream::advance() {
  Stopwatch phase;
  read_ahead();
  Slot& in = incoming_[computed_ % incoming_.size()];
  Slot& out = outgoing_[computed_ % outgoing_.size()];
  in.transfer.wait();
  seconds_.read += phase.lap();
  out.transfer.wait();
  seconds_.write += phase.lap();

  Tile tile{.rows = in.rows, .scratch = Scratch(scratch_)};
  for (const auto& array : in.arrays) tile.inputs.push_back(array.data());
  for (auto& array : out.arrays) tile.outputs.push_back(array.data());
  pass_.compute(tile);
  runtime_.device().synchronize();
  seconds_.compute += phase.lap();

  for (std::size_t i = 0; i < pass_.outputs.size(); ++i) {
    const PassOutput& output = pass_.outputs[i];
    start_writing(runtime_, out.transfer, *output.output, output.slicing.part(tile.rows), tile.outputs[i]);
  }
  ++computed_;
  return tile.rows;
}

void TileStream::finish_writing() {
  const Stopwatch phase;
  for (Slot& slot : outgoing_) slot.transfer.wait();
  seconds_.write += phase.seconds();
}

}  // namespace rankfold
