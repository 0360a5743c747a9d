#include "algorithms/vectors/duplicates.hpp"

#include <algorithm>
#include <random>

#include "algorithms/labels.hpp"
#include "core/checks.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index most_parts = 8;
/// Every rank does the whole of such a run, but a longer one would take several passes.
constexpr Index cpu_run_rows = 1024, gpu_run_rows = 4096;
constexpr Index sampled_labels = 4096, most_tries = 32;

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
    if (!has_long_chains_ && has_few_pairs(part)) {
      if (settle_by_first_matches(part, parts.front().begin, finders)) continue;
      has_long_chains_ = true;
    }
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

std::vector<Index> Deduplication::sample_labels(Range rows) const {
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every rank must draw the same
  std::vector<Index> places;
  for (const Range some : balanced_parts(rows.size(), std::min(rows.size(), sampled_labels)))
    places.push_back(some.begin + static_cast<Index>(random()) % some.size());
  const Device& device = job_.device();
  const Index label_bytes = size_of(labels_->dtype());
  const Resident all = job_.gather(*labels_, Rectangle::of(rows));
  const Buffer<Index> listed(device, places);
  Buffer<std::byte> sample(device, listed.size() * label_bytes);
  dispatch(device, [&](const auto& on) {
    search::pack(on, {all.data, 0, listed.data(), listed.size(), label_bytes}, sample.data());
  });
  return fetch_labels(device, sample.data(), listed.size(), *labels_);
}

/// Whether a row has no more others of its label than it would meet in the shortest run. It goes by a sample.
bool Deduplication::has_few_pairs(Range rows) const {
  if (!labels_ || rows.size() <= shortest_run_) return false;
  std::vector<Index> sample = sample_labels(rows);
  std::ranges::sort(sample);
  Index pairs = 0;
  for (auto label = sample.begin(); label != sample.end(); ++label)
    pairs += label - std::ranges::lower_bound(sample, *label);
  return pairs * rows.size() <= pairs_within(std::ssize(sample)) * shortest_run_;
}

std::vector<Index> Deduplication::first_matches(Range probes, Range rows, const Finders& finders) {
  Buffer<Index> least(job_.device(), probes.size());
  job_.device().set_bytes(least.data(), 0x7f, least.bytes());
  auto unused = Buffer<Index>::zeros(job_.device(), 1);
  finders.among(probes, rows, {.first_probe = probes.begin, .table = {unused.data()}, .least_rows = least.data()},
                {least, comm::Reduction::min});
  return least.download();
}

void Deduplication::drop_by_earlier(Range part, Range earlier, const Finders& finders) {
  part = narrowed(part);
  if (part.empty() || earlier.empty()) return;
  Index row = part.begin;
  for (const Index first : first_matches(part, earlier, finders)) {
    kept_rows_[row] = std::min(kept_rows_[row], first);
    ++row;
  }
}

bool Deduplication::settle_by_first_matches(Range part, Index first, const Finders& finders) {
  is_settled_.assign(part.size(), false);
  first_open_ = part.begin;
  Index open = part.size();
  for (Index tries = 0, probes = 0; open > 0 && tries < most_tries && (probes += open) <= 2 * part.size(); ++tries) {
    const std::vector<Index> matches = first_matches(part, {tries == 0 ? first : part.begin, part.end}, finders);
    open = 0;
    for (Index row = part.begin; row < part.end; ++row) {
      if (!is_open(row)) continue;
      const Index match = std::min(matches[row - part.begin], row);
      const bool is_sure = match == row || match < part.begin || (is_kept(match) && !is_open(match));
      if (is_sure) kept_rows_[row] = match;
      is_settled_[row - part.begin] = is_sure;
      open += !is_sure;
    }
  }
  is_settled_.clear();
  return open == 0;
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
