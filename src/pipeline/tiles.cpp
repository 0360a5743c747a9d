#include "pipeline/tiles.hpp"

#include <algorithm>
#include <numeric>

#include "core/stopwatch.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold {
namespace {

// Large enough to hide a launch and a wait, and small enough that the first tile arrives soon.
constexpr Index gpu_tile_bytes = 64 * mebibyte;
constexpr Index cpu_tile_bytes_per_thread = 2 * mebibyte;
// With nothing to copy a tile only bounds the wait for a stop, and the scratch, which should stay cached.
constexpr Index gpu_in_place_bytes = 2 * gibibyte;
constexpr Index gpu_in_place_bytes_with_scratch = 512 * mebibyte;
// A caller's code may unpack a whole chunk for any part of it.
constexpr Index streamed_tile_bytes = 32 * mebibyte;
// When a pass's fixed needs take all of the memory, its tiles still get up to this much.
constexpr Index least_streaming_bytes = mebibyte;

/// How many tiles are held at once.
struct Depth {
  Index incoming;
  Index outgoing;
};
constexpr Depth one_at_a_time{1, 1};

/// A lone core that read further ahead would only push tiles out of its cache.
Depth overlapped_on(const Device& device) { return {!device.is_gpu() && device.threads() == 1 ? 2 : 3, 2}; }

Index row_bytes(const io::Array& array, const Slicing& slicing) {
  return slicing.elements_per_row * size_of(array.dtype());
}

/// What decides the size of a pass's tiles.
class TileCosts {
 public:
  /// Arrays that can be used in place for `rows`, if given, cost nothing.
  TileCosts(const Runtime& runtime, const Pass& pass, std::optional<Range> rows) : runtime_(runtime), pass_(pass) {
    const auto add = [&](const io::Array& array, const Slicing& slicing, Index& copied) {
      const Index bytes = row_bytes(array, slicing);
      row_bytes_ += bytes;
      streamed_ |= array.needs_calling_thread() && !array.memory();
      const bool stays = rows && slicing.along_rows && in_place(array, slicing.part(*rows), runtime.device());
      if (stays) aligned_rows_ = std::max(aligned_rows_, tile_alignment / std::gcd(bytes, tile_alignment));
      if (!stays) copied += bytes;
    };
    for (const PassInput& input : pass.inputs) add(*input.source, input.slicing, copied_in_);
    for (const PassOutput& output : pass.outputs) add(*output.sink, output.slicing, copied_out_);
  }

  Index scratch_bytes(Index rows) const {
    if (pass_.scratch_bytes && std::exchange(measured_rows_, rows) != rows) measured_bytes_ = pass_.scratch_bytes(rows);
    return measured_bytes_;
  }

  bool fits(Depth depth, Index rows, Index at_least = 0) const {
    const Index needed = memory_needed(depth, rows);
    return needed <= at_least || needed <= runtime_.memory_left() - pass_.reserved_bytes;
  }

  Index preferred_rows() const {
    if (pass_.preferred_tile_rows > 0) return pass_.preferred_tile_rows;
    return std::max(preferred_bytes() / std::max<Index>(row_bytes_, 1), pass_.granule);
  }

  /// The most rows, up to `wanted`, that fit in the runtime's memory.
  Index affordable_rows(Depth depth, Index wanted) const {
    if (fits(depth, wanted)) return wanted;
    const Index least = memory_needed(depth, 1);
    runtime_.require_memory(least, pass_.name);
    const Index granted = least + std::min(runtime_.memory() / 2, least_streaming_bytes);
    return largest_that_fits(wanted, [&](Index rows) { return fits(depth, rows, granted); });
  }

  /// About `rows`, so that tiles suit the kernel, and those in place all start aligned.
  Index rounded(Index rows) const {
    for (const Index multiple : {std::lcm(pass_.granule, aligned_rows_), aligned_rows_, pass_.granule}) {
      if (multiple > 1 && rows >= multiple) return rows - rows % multiple;
    }
    return rows;
  }

 private:
  Index memory_needed(Depth depth, Index rows) const {
    return rows * (depth.incoming * copied_in_ + depth.outgoing * copied_out_) + scratch_bytes(rows);
  }

  Index preferred_bytes() const {
    const Device& device = runtime_.device();
    if (!device.is_gpu())
      return std::max(cpu_tile_bytes_per_thread * device.threads(), streamed_ ? streamed_tile_bytes : 0);
    if (copied_in_ + copied_out_ > 0) return gpu_tile_bytes;
    if (pass_.rows * row_bytes_ <= gpu_in_place_bytes_with_scratch) return gpu_in_place_bytes_with_scratch;
    return scratch_bytes(1) > 0 ? gpu_in_place_bytes_with_scratch : gpu_in_place_bytes;
  }

  const Runtime& runtime_;
  const Pass& pass_;
  // For one row.
  Index row_bytes_ = 0;
  Index copied_in_ = 0;
  Index copied_out_ = 0;
  Index aligned_rows_ = 1;
  bool streamed_ = false;
  // Measuring lays out a kernel's memory, which takes microseconds.
  mutable Index measured_rows_ = -1;
  mutable Index measured_bytes_ = 0;
};

}  // namespace

Index rows_in_a_gathered_tile(const Runtime& runtime, const Pass& pass) {
  const TileCosts costs(runtime, pass, std::nullopt);
  return costs.affordable_rows(one_at_a_time, std::clamp<Index>(pass.rows, 1, costs.preferred_rows()));
}

TileStream::TileStream(Runtime& runtime, const Pass& pass, const comm::RowSet& rows, PhaseSeconds& seconds)
    : runtime_(runtime), pass_(pass), seconds_(seconds), unread_(rows.ranges().rbegin(), rows.ranges().rend()) {
  if (unread_.empty()) return;
  const Range longest = std::ranges::max(unread_, {}, &Range::size);
  const TileCosts costs(runtime, pass, longest);
  const Index wanted = std::min(longest.size(), costs.preferred_rows());
  const bool all_at_once = wanted == rows.size() && costs.fits(one_at_a_time, wanted);
  const Depth overlapped = overlapped_on(runtime.device());
  const Depth depth = all_at_once || !costs.fits(overlapped, 1, least_streaming_bytes) ? one_at_a_time : overlapped;

  tile_rows_ = all_at_once ? wanted : costs.affordable_rows(depth, wanted);
  if (tile_rows_ < longest.size()) tile_rows_ = costs.rounded(tile_rows_);
  for (const Range range : unread_) tile_count_ += ceil_div(range.size(), tile_rows_);
  incoming_ = std::vector<Slot>(std::min(depth.incoming, tile_count_));
  outgoing_ = std::vector<Slot>(std::min(depth.outgoing, tile_count_));
  scratch_ = Buffer<std::byte>(runtime.device(), costs.scratch_bytes(tile_rows_));
}

bool TileStream::place(Slot& slot, const io::Array& array, const Slicing& slicing) {
  std::byte* lying = in_place(array, slicing.part(slot.rows), runtime_.device());
  if (lying) {
    slot.arrays.push_back(lying);
    return false;
  }
  slot.copies.resize(std::max(slot.copies.size(), slot.arrays.size() + 1));
  Buffer<std::byte>& copy = slot.copies[slot.arrays.size()];
  if (copy.size() == 0) copy = {runtime_.device(), tile_rows_ * row_bytes(array, slicing)};
  slot.arrays.push_back(copy.data());
  return true;
}

void TileStream::read_ahead() {
  for (; requested_ < std::min(tile_count_, computed_ + std::ssize(incoming_)); ++requested_) {
    Slot& slot = incoming_[requested_ % incoming_.size()];
    Range& unread = unread_.back();
    slot.rows = {unread.begin, unread.begin + std::min(tile_rows_, unread.size())};
    unread.begin = slot.rows.end;
    if (unread.empty()) unread_.pop_back();
    slot.arrays.clear();
    for (const auto& [source, slicing] : pass_.inputs) {
      if (!place(slot, *source, slicing)) continue;
      start_reading(runtime_, slot.transfer, *source, slicing.part(slot.rows), slot.arrays.back());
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

  out.rows = in.rows;
  out.arrays.clear();
  std::vector<std::size_t> copied;
  for (std::size_t i = 0; i < pass_.outputs.size(); ++i) {
    if (place(out, *pass_.outputs[i].sink, pass_.outputs[i].slicing)) copied.push_back(i);
  }
  pass_.compute({in.rows, {in.arrays.begin(), in.arrays.end()}, out.arrays, Scratch(scratch_)});
  ++computed_;
  // After the last tile, what the job does next can be queued behind it.
  if (!finished() || !copied.empty()) runtime_.device().synchronize();
  seconds_.compute += phase.lap();

  for (const std::size_t i : copied) {
    const auto& [sink, slicing] = pass_.outputs[i];
    start_writing(runtime_, out.transfer, *sink, slicing.part(out.rows), out.arrays[i]);
  }
  seconds_.write += phase.lap();
  return out.rows;
}

void TileStream::finish_writing() {
  const Stopwatch phase;
  for (Slot& slot : outgoing_) slot.transfer.wait();
  seconds_.write += phase.seconds();
}

}  // namespace rankfold
