#include "algorithms/vectors/duplicates.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "algorithms/distributor.hpp"
#include "algorithms/labels.hpp"
#include "core/checks.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index most_parts = 8;
/// Every rank does the whole of such a run, but a longer one would take several passes.
constexpr Index cpu_run_rows = 1024, gpu_run_rows = 4096;
constexpr Index sampled_labels = 4096, most_tries = 32;

using search::FirstMatch;

/// The rows that take a number and a FirstMatch at a time.
Index staged_rows(const Job& job) { return std::clamp<Index>(job.free_memory() / 64, 256, 1 << 20); }

Index pairs_within(Index rows) { return rows * (rows - 1) / 2; }

}  // namespace

void Deduplication::run(const std::vector<Range>& blocks, const Finders& finders) {
  const auto fits = [&](Index rows) { return topk::PairTable::bytes(pairs_within(rows)) <= job_.free_memory() / 8; };
  shortest_run_ = job_.plan(largest_that_fits(job_.device().is_gpu() ? gpu_run_rows : cpu_run_rows, fits));
  resolve(blocks, finders);
}

Index Deduplication::write(io::Sink& sink) {
  std::ranges::sort(dropped_, {}, &FirstMatch::row);
  const Range own = job_.own_part(sink, {0, rows_});
  Buffer<Index> numbers(job_.device(), std::min(own.size(), staged_rows(job_)));
  const auto dropped_from = [&](Index row) { return std::ranges::lower_bound(dropped_, row, {}, &FirstMatch::row); };
  for (Index first = own.begin; first < own.end; first += numbers.size()) {
    const Range some{first, std::min(first + numbers.size(), own.end)};
    const Buffer dropped(job_.device(), std::vector(dropped_from(some.begin), dropped_from(some.end)));
    take_steps(job_, some.size(), search::NameKeptRows{dropped.data(), dropped.size(), first, numbers.data()});
    job_.write(sink, some, numbers.data());
  }
  return rows_ - std::ssize(dropped_);
}

void Deduplication::drop(Index row, Index match) {
  kept_.erase(row);
  open_.erase(row);
  dropped_.push_back({row, match});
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
  while (!rows.empty() && !kept_.contains(rows.begin)) ++rows.begin;
  while (!rows.empty() && !kept_.contains(rows.end - 1)) --rows.end;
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
  Buffer<std::byte> sample(device, std::ssize(places) * label_bytes);
  search::pack_rows(device, all.data, 0, places, label_bytes, sample.data());
  return fetch_labels(device, sample.data(), std::ssize(places), *labels_);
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

std::vector<FirstMatch> Deduplication::first_matches(Range probes, Range rows, const Finders& finders) {
  Buffer<Index> least(job_.device(), probes.size());
  job_.device().set_bytes(least.data(), 0x7f, least.bytes());
  auto unused = Buffer<Index>::zeros(job_.device(), 1);
  finders.among(probes, rows, {.first_probe = probes.begin, .table = {unused.data()}, .least_rows = least.data()},
                {least, comm::Reduction::min});
  std::vector<FirstMatch> found;
  Buffer<FirstMatch> listed(job_.device(), std::min(probes.size(), staged_rows(job_)));
  for (Index first = 0; first < probes.size(); first += listed.size()) {
    auto count = Buffer<Index>::zeros(job_.device(), 1);
    take_steps(job_, std::min(listed.size(), probes.size() - first),
               search::ListFirstMatches{least.data() + first, probes.begin + first, listed.data(), count.data()});
    std::ranges::copy_if(
        job_.device().fetch(listed.data(), count.download().front()), std::back_inserter(found),
        [&](Index row) { return open_.contains(row); }, &FirstMatch::row);
  }
  std::ranges::sort(found, {}, &FirstMatch::row);
  return found;
}

void Deduplication::drop_by_earlier(Range part, Range earlier, const Finders& finders) {
  part = narrowed(part);
  if (part.empty() || earlier.empty()) return;
  for (const auto [row, match] : first_matches(part, earlier, finders)) drop(row, match);
}

bool Deduplication::settle_by_first_matches(Range part, Index first, const Finders& finders) {
  Index open = part.size();
  for (Index tries = 0, probes = 0; open > 0 && tries < most_tries && (probes += open) <= 2 * part.size(); ++tries) {
    open = 0;
    const auto matched = first_matches(part, {tries == 0 ? first : part.begin, part.end}, finders);
    open_.erase(part);
    for (const auto [row, match] : matched) {
      if (match < part.begin || (kept_.contains(match) && !open_.contains(match))) {
        drop(row, match);
      } else {
        open_.insert(row);
        ++open;
      }
    }
  }
  open_.assign(kept_, part);
  return open == 0;
}

void Deduplication::drop_within(Range rows, const Finders& finders) {
  if (rows.size() < 2) return;
  const Device& device = job_.device();
  const Index capacity = pairs_within(rows.size());
  Buffer<std::byte> memory(device, topk::PairTable::bytes(capacity));
  const topk::PairTable table = topk::PairTable::in(memory.data(), capacity);
  device.set_bytes(table.count, 0, sizeof(Index));
  finders.within(rows, {rows.begin, rows_, table});
  const Index count = device.fetch(table.count, 1).front();
  if (count == 0) return;
  std::vector<std::vector<int>> later(rows.size());
  for (const Index key : device.fetch(table.keys, count))
    later[key / rows_].push_back(static_cast<int>(key % rows_ - rows.begin));
  for (Index row = rows.begin; row < rows.end; ++row) {
    if (!kept_.contains(row)) continue;
    for (const int match : later[row - rows.begin]) {
      if (kept_.contains(rows.begin + match)) drop(rows.begin + match, row);
    }
  }
}

}  // namespace rankfold::algorithms
