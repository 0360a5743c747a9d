#include "algorithms/vectors/pairs.hpp"

#include <algorithm>

namespace rankfold::algorithms {
namespace {

using topk::PairTable;

/// A window's pairs take 48 bytes each while they are sorted, and should leave most of the memory to the search.
constexpr Index memory_per_pair = 256;
constexpr Index least_capacity = 1024;
constexpr Index most_capacity = Index{1} << 24;

[[noreturn]] void reject_changed_pairs() {
  throw InputError("the pairs are not those that were counted; do not change an input while the job runs");
}

Index pairs_in(const Device& device, const PairTable& table) {
  Index count = 0;
  device.download(&count, table.count, sizeof(count));
  return count;
}

void append(const Device& device, const PairTable& into, const PairTable& from) {
  const Index had = pairs_in(device, into), more = pairs_in(device, from), all = had + more;
  if (more == 0) return;
  if (all > into.capacity) reject_changed_pairs();
  device.copy(into.keys + had, from.keys, more * Index{sizeof(Index)});
  device.copy(into.values + had, from.values, more * Index{sizeof(double)});
  device.upload(into.count, &all, sizeof(all));
}

OutputPlan plan_of_pairs(Index count) { return {"pairs", DType::int64, {count, 2}}; }
OutputPlan plan_of_values(Index count) { return {"out", DType::float64, {count}}; }

}  // namespace

PairOutputs::PairOutputs(Job& job, const Output& for_pairs, const Output& for_values)
    : pairs(for_pairs), values(for_values) {
  job.expect_output(pairs, plan_of_pairs(0));
  job.expect_output(values, plan_of_values(0));
}

PairListing::Table::Table(const Device& device, Index capacity)
    : memory(device, PairTable::bytes(capacity)), view(PairTable::in(memory.data(), capacity)) {
  device.set_bytes(view.count, 0, sizeof(Index));
}

PairListing::PairListing(Job& job, const std::vector<Range>& blocks, Index rows, Finder finder, bool to_be_written,
                         Buffer<Index>* groups)
    : job_(job), rows_(rows), finder_(std::move(finder)), room_to_keep_(job.free_memory() / 8) {
  if (to_be_written)
    capacity_ = job.plan(std::clamp(job.free_memory() / memory_per_pair, least_capacity, most_capacity));
  if (groups) dispatch(job.device(), [&](const auto& on) { topk::clear(on, {groups->data()}, rows); });
  for (const Range block : blocks) count_block(block, groups);
}

void PairListing::count_block(Range block, Buffer<Index>* groups) {
  const Device& device = job_.device();
  auto counts = Buffer<Index>::zeros(device, block.size());
  const Table found(device, std::min(capacity_, block.size() * rows_));
  std::vector<Fold> folds{{counts, comm::Reduction::sum}};
  if (groups) {
    const auto join = [&](Index* into, const Index* from) {
      dispatch(device, [&](const auto& on) { topk::merge(on, {into}, {const_cast<Index*>(from)}, rows_); });
    };
    folds.emplace_back(*groups, join).carried_on = true;
  }
  finder_(block, {0, rows_}, {block.begin, rows_, found.view, counts.data(), {groups ? groups->data() : nullptr}},
          folds);

  const std::size_t first_window = windows_.size();
  Index probe = block.begin;
  for (const Index pairs : counts.download()) {
    count_ += pairs;
    if (pairs > 0 && capacity_ > 0) {
      if (windows_.size() == first_window || windows_.back().pairs + pairs > capacity_)
        windows_.push_back({{probe, probe}});
      windows_.back().probes.end = probe + 1;
      windows_.back().pairs += pairs;
    }
    ++probe;
  }

  if (windows_.size() != first_window + 1 || windows_.back().pairs > capacity_) return;
  windows_.back().probes = block;
  windows_.back().is_whole_block = true;
  const Index own = pairs_in(device, found.view);
  if (PairTable::bytes(own) > room_to_keep_) return;
  windows_.back().kept = {device, own};
  append(device, windows_.back().kept.view, found.view);
  room_to_keep_ -= PairTable::bytes(own);
}

void PairListing::write(const PairOutputs& outputs) {
  io::Sink* pairs = job_.output(outputs.pairs, plan_of_pairs(count_));
  io::Sink* values = job_.output(outputs.values, plan_of_values(count_));
  Index first = 0;
  for (Window& window : windows_) {
    job_.run_as_one_step({pairs, values}, [&] {
      // So few rows cannot give one probe more pairs than fit.
      const Index at_once = window.pairs > capacity_ ? capacity_ : rows_;
      Index written = 0;
      for (Index row = 0; row < rows_; row += at_once) {
        written += write_part(window, {row, std::min(row + at_once, rows_)}, first + written, pairs, values);
      }
    });
    window.kept = {};
    first += window.pairs;
  }
}

Index PairListing::write_part(Window& window, Range rows, Index first, io::Sink* pairs, io::Sink* values) const {
  const Device& device = job_.device();
  Table table(device, std::min(window.pairs, capacity_));
  const topk::PairCollector collector{window.probes.begin, rows_, table.view};
  const Fold gathered(table.memory, [&](std::byte* into, const std::byte* from) {
    append(device, PairTable::in(into, table.view.capacity),
           PairTable::in(const_cast<std::byte*>(from), table.view.capacity));
  });
  if (window.is_whole_block) {
    if (window.kept.view.count) append(device, table.view, window.kept.view);
    job_.run({.name = "gathering pairs", .folds = {gathered}});
  }
  // Some are missing if a rank had no room, or if an earlier run counted them.
  if (pairs_in(device, table.view) < window.pairs) {
    device.set_bytes(table.view.count, 0, sizeof(Index));
    finder_(window.probes, rows, collector, {gathered});
  }

  const Index count = pairs_in(device, table.view);
  if (count > table.view.capacity || (rows.size() == rows_ && count != window.pairs)) reject_changed_pairs();
  if (count == 0) return 0;
  dispatch(device, [&](const auto& on) {
    Buffer<std::byte> scratch(on, topk::sorting_bytes(on, count));
    const topk::SortedPairs sorted = topk::sort(on, collector, count, Scratch(scratch));
    job_.write_merged(pairs, {2 * first, 2 * (first + count)}, sorted.pairs);
    job_.write_merged(values, {first, first + count}, sorted.values);
  });
  return count;
}

}  // namespace rankfold::algorithms
