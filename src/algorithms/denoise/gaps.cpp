#include "algorithms/denoise/gaps.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/exact/operand.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Steps, denoise::Stretch;

/// The first is within what a job may overdraw, and the second keeps a device busy.
constexpr Index least_bytes_on_demand = 8 * mebibyte;
constexpr Index most_bytes_on_demand = 256 * mebibyte;
constexpr Index rows_searched_together = 256 * kibibyte;
/// Denoising this many samples again costs about as much as starting the kernels for another range.
constexpr Index cpu_samples_per_range = 4 * kibibyte;
constexpr Index gpu_samples_per_range = 4 * mebibyte;

/// The decimated transform works in place, so the result's own room serves.
Index copy_bytes(const DenoiseWork& work) {
  return work.recipe.stationary ? work.samples() * size_of(work.working()) : 0;
}

}  // namespace

GapMender::Room GapMender::take_room(Scratch& scratch, Index rows) const {
  Room room;
  if (!work_.bridges) return room;
  if (copy_bytes(work_) > least_bytes_on_demand) room.reserved = scratch.take<std::byte>(copy_bytes(work_));
  if (work_.measures) room.centres = Stretch::take(scratch, work_.working(), rows, 1);
  return room;
}

Scratch GapMender::on_demand(Index bytes) {
  if (memory_.size() < bytes) {
    memory_ = {};
    memory_ = {job_.device(), bytes};
  }
  return Scratch(memory_);
}

std::vector<Range> GapMender::spoilt_rows(const Stretch& result, Index most) {
  const Index near = (job_.device().is_gpu() ? gpu_samples_per_range : cpu_samples_per_range) / result.length;
  std::vector<Range> ranges;
  for (Index first = 0; first < result.rows; first += rows_searched_together) {
    const Index count = std::min(rows_searched_together, result.rows - first);
    Scratch scratch = on_demand(round_up(count * result.value_bytes, device_alignment));
    const Stretch firsts = Stretch::take(scratch, work_.working(), count, 1);
    steps_.copy(result.signals({first, first + count}).samples({0, 1}), firsts);
    const std::vector<std::byte> stored = job_.device().fetch(firsts.values, count * firsts.value_bytes);
    std::vector<double> widened(count);
    const double* values = exact::elements_as({stored.data(), work_.working()}, {0, count}, widened.data());
    for (Index row = first; row < first + count; ++row) {
      if (!std::isnan(values[row - first])) continue;
      if (ranges.empty() || row - ranges.back().end > near || row - ranges.back().begin >= most)
        ranges.push_back({row, row});
      ranges.back().end = row + 1;
    }
  }
  return ranges;
}

void GapMender::mend(const Stretch& original, DType dtype, const Stretch& result, const Room& room,
                     const Transform& transform) {
  const Index spare = std::clamp(job_.free_memory() + memory_.bytes(), least_bytes_on_demand, most_bytes_on_demand);
  // Enough rows that no padding counts.
  const Index outlines = Steps::outline_bytes(device_alignment, result.length) / device_alignment;
  if (work_.measures) steps_.copy(original.samples({0, 1}), room.centres);

  for (const Range rows : spoilt_rows(result, spare / (copy_bytes(work_) + outlines))) {
    const bool is_reserved = room.reserved && rows.size() == 1;
    const Index copied = is_reserved ? 0 : rows.size() * copy_bytes(work_);
    Scratch scratch = on_demand(round_up(copied, device_alignment) + Steps::outline_bytes(rows.size(), result.length));
    Stretch bridged = result.signals(rows);
    if (work_.recipe.stationary) bridged.values = is_reserved ? room.reserved : scratch.take<std::byte>(copied);
    dispatch(job_.device(), [&](const auto& on) {
      denoise::convert(on, {original.signals(rows).values, dtype, rows.size(), bridged.values}, result.length);
    });
    steps_.bridge(bridged, 0, nullptr, scratch);
    if (work_.measures) steps_.copy(bridged.samples({0, 1}), room.centres.signals(rows));
    transform(bridged, rows);
    steps_.reopen_gaps(original.signals(rows), dtype, result.signals(rows));
  }
}

}  // namespace rankfold::algorithms
