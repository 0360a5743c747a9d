#include "algorithms/vectors/duplicates.hpp"

#include <algorithm>

#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index most_parts = 8;
/// Every rank does the whole of such a run, but a longer one would take several passes.
constexpr Index cpu_run_rows = 1024, gpu_run_rows = 4096;

Index pairs_within(Index rows) { return rows * (rows - 1) / 2; }

}  // namespace

void Deduplication::run(const std::vector<Range>& blocks, const Finders& finders) {
  const auto fits = [&](Index rows) { return topk::PairTable::bytes(pairs_within(rows)) <= job_.free_memory() / 8; };
  shortest_run_ = job_.plan(largest_that_fits(job_.device().is_gpu() ? gpu_run_rows : cpu_run_rows, fits));
  resolve(blocks, finders);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of a block's rows
void Deduplication::resolve(const std::vector<Range>& parts, const Finders& finders) {
  for (const Range part : parts) {
    drop_by_earlier(part, narrowed({parts.front().begin, part.begin}), finders);
    const Range left = narrowed(part);
    if (left.size() <= shortest_run_) {
      drop_within(left, finders);
      continue;
    }
    std::vector<Range> smaller =
        balanced_parts(left.size(), std::min(ceil_div(left.size(), shortest_run_), most_parts));
    for (Range& rows : smaller) rows = {left.begin + rows.begin, left.begin + rows.end};
    resolve(smaller, finders);
  }
}

Range Deduplication::narrowed(Range rows) const {
  while (!rows.empty() && !is_kept(rows.begin)) ++rows.begin;
  while (!rows.empty() && !is_kept(rows.end - 1)) --rows.end;
  return rows;
}

void Deduplication::drop_by_earlier(Range part, Range earlier, const Finders& finders) {
  part = narrowed(part);
  if (part.empty() || earlier.empty()) return;
  Buffer<Index> least(job_.device(), std::vector<Index>(part.size(), no_limit));
  auto unused = Buffer<Index>::zeros(job_.device(), 1);
  finders.among_earlier(part, earlier,
                        {.first_probe = part.begin, .table = {unused.data()}, .least_rows = least.data()},
                        {least, comm::Reduction::min});
  Index row = part.begin;
  for (const Index first : least.download()) {
    kept_rows_[row] = std::min(kept_rows_[row], first);
    ++row;
  }
}

void Deduplication::drop_within(Range rows, const Finders& finders) {
  if (rows.size() < 2) return;
  const Device& device = job_.device();
  const Index capacity = pairs_within(rows.size()), all_rows = std::ssize(kept_rows_);
  Buffer<std::byte> memory(device, topk::PairTable::bytes(capacity));
  const topk::PairTable table = topk::PairTable::in(memory.data(), capacity);
  device.set_bytes(table.count, 0, sizeof(Index));
  finders.within(rows, {rows.begin, all_rows, table});
  const Index count = device.fetch(table.count, 1).front();
  if (count == 0) return;
  std::vector<std::vector<int>> later(rows.size());
  for (const Index key : device.fetch(table.keys, count))
    later[key / all_rows].push_back(static_cast<int>(key % all_rows - rows.begin));
  for (Index row = rows.begin; row < rows.end; ++row) {
    if (!is_kept(row)) continue;
    for (const int match : later[row - rows.begin])
      kept_rows_[rows.begin + match] = std::min(kept_rows_[rows.begin + match], row);
  }
}

}  // namespace rankfold::algorithms
