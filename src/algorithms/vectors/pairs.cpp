#include "algorithms/vectors/pairs.hpp"

#include <algorithm>

#include "algorithms/distributor.hpp"
#include "algorithms/stretches.hpp"

namespace rankfold::algorithms {
namespace {

using topk::PairTable;

/// A window's pairs take 48 bytes each while they are sorted, and should leave most of the memory to the search.
constexpr Index memory_per_pair = 256;
constexpr Index least_capacity = 1024;
constexpr Index most_capacity = Index{1} << 26;
/// The table that is filled while pairs are counted is allocated however few there are.
constexpr Index most_found_in_counting = Index{1} << 24;
/// With so many probes, reading the gallery once more costs less than searching it.
constexpr Index probes_worth_a_pass = 256;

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

/// All of a collector's pairs.
struct Sorted {
  Sorted(const Device& device, const topk::PairCollector& found, Index probes) {
    const Index count = pairs_in(device, found.table);
    if (count == 0) return;
    dispatch(device, [&](const auto& on) {
      scratch = {on, topk::sorting_bytes(on, count)};
      view = topk::sort(on, found, probes, count, Scratch(scratch));
    });
  }

  Buffer<std::byte> scratch;
  topk::SortedPairs view{};
};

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
                         Groups* groups)
    : job_(job), rows_(rows), finder_(std::move(finder)), room_to_keep_(job.free_memory() / 8) {
  if (to_be_written)
    capacity_ = job.plan(std::clamp(job.free_memory() / memory_per_pair, least_capacity, most_capacity));
  const topk::Forest forest = groups ? groups->forest() : topk::Forest{};
  std::optional<Fold> joined;
  if (groups) joined.emplace(groups->fold()).carried_on = true;
  for (const Range block : blocks) count_block(block, joined, forest);
  if (joined) job.merge(*joined);
}

void PairListing::count_block(Range block, const std::optional<Fold>& groups, topk::Forest forest) {
  const Device& device = job_.device();
  auto counts = Buffer<Index>::zeros(device, block.size());
  const Index room = std::min(capacity_, most_found_in_counting);
  // After blocks whose pairs did not fit, this one's will hardly.
  const bool has_overflowed = block.begin > 0 && count_ / block.begin * block.size() > room * job_.ranks();
  const Table found(device, has_overflowed ? 0 : std::min(room, block.size() * rows_));
  std::vector<Fold> folds{{counts, comm::Reduction::sum}};
  if (groups) folds.push_back(*groups);
  finder_({block, {0, rows_}, {block.begin, rows_, found.view, counts.data(), forest}, folds, true});

  const Index pairs = Stretches(job_, counts.data(), {0, block.size()}).all.sum;
  count_ += pairs;
  if (capacity_ == 0 || pairs == 0) return;
  const bool may_place = places_pairs() && counts.bytes() <= room_to_keep_;
  if (pairs > capacity_ && !may_place) return cut_into_windows(block, counts.download());

  // Only ranks need each probe's count, to share the window.
  const Index entry = std::ssize(starts_) - 1;
  for (const Index some : job_.ranks() > 1 ? counts.download() : std::vector{pairs})
    starts_.push_back(starts_.back() + some);
  windows_.push_back({block, {entry, std::ssize(starts_) - 1}, block.end, true});
  const Index own = pairs_in(device, found.view);
  if (pairs <= capacity_ && own <= found.view.capacity && PairTable::bytes(own) <= room_to_keep_) {
    windows_.back().kept = {device, own};
    append(device, windows_.back().kept.view, found.view);
    room_to_keep_ -= PairTable::bytes(own);
  } else if (may_place) {
    room_to_keep_ -= counts.bytes();
    windows_.back().counts = std::move(counts);
  }
}

void PairListing::cut_into_windows(Range block, const std::vector<Index>& counts) {
  const std::size_t first_window = windows_.size();
  for (Index probe = block.begin; probe < block.end; ++probe) {
    const Index entry = std::ssize(starts_) - 1, pairs = counts[probe - block.begin];
    starts_.push_back(starts_.back() + pairs);
    if (pairs == 0) continue;
    if (windows_.size() == first_window || pairs_of({windows_.back().entries.begin, entry + 1}) > capacity_)
      windows_.push_back({{probe, probe}, {entry, entry}, block.end});
    windows_.back().probes.end = probe + 1;
    windows_.back().entries.end = entry + 1;
  }
}

/// A window may be of any size if its pairs go straight into the outputs.
void PairListing::cut_what_must_fit(const Sinks& sinks) {
  for (Window& window : std::exchange(windows_, {})) {
    if (window.counts.size() == 0 || pairs_of(window.entries) <= capacity_ || places_in(sinks, window.entries)) {
      windows_.push_back(std::move(window));
      continue;
    }
    starts_.push_back(starts_[window.entries.begin]);
    cut_into_windows(window.probes, window.counts.download());
  }
}

void PairListing::write(const PairOutputs& outputs, const MatchIds& ids) {
  const Sinks sinks =
      output_for_matches(job_, outputs.pairs, plan_of_pairs(count_), outputs.values, plan_of_values(count_), ids);
  cut_what_must_fit(sinks);
  std::vector<io::Sink*> all = sinks.scores;
  if (sinks.rows) all.push_back(sinks.rows);
  // Every rank gets all of an output in memory, so no rank may write its part alone.
  const bool can_stream = std::ranges::none_of(all, &io::Sink::is_distributed);
  Index written_probes = 0;
  for (auto window = windows_.begin(); window != windows_.end(); ++window) {
    auto last = window;
    while (last + 1 != windows_.end() && last[1].block_end == window->block_end &&
           last[1].probes.end - window->probes.begin <= probes_worth_a_pass)
      ++last;
    const Range band{window->probes.begin, last->probes.end}, entries{window->entries.begin, last->entries.end};
    const bool is_written = window->probes.end <= written_probes;
    job_.run_as_one_step(all, [&] {
      if (is_written) return;
      if (window->counts.size() > 0) return place(*window, sinks);
      if (can_stream && pairs_of(entries) > capacity_) {
        written_probes = band.end;
        return stream(band, entries, sinks);
      }
      if (places_pairs() && !window->is_whole_block && pairs_of(window->entries) <= capacity_)
        return place(*window, sinks);
      // So few rows cannot give one probe more pairs than fit.
      const Index at_once = pairs_of(window->entries) > capacity_ ? capacity_ : rows_;
      Index next = starts_[window->entries.begin];
      for (Index row = 0; row < rows_; row += at_once)
        next += write_part(*window, {row, std::min(row + at_once, rows_)}, next, sinks);
    });
    window->kept = {};
  }
}

Index PairListing::write_part(Window& window, Range rows, Index first, const Sinks& sinks) const {
  const Device& device = job_.device();
  const Index expected = pairs_of(window.entries);
  Table table = std::move(window.kept);
  const auto found_by_all = [&] {
    return job_.world().sum({table.view.count ? pairs_in(device, table.view) : 0}).front();
  };
  // Some are missing if a rank had no room, or if an earlier run counted them.
  Index count = window.is_whole_block ? found_by_all() : 0;
  if (count < expected) {
    table = {device, std::min(expected, capacity_)};
    finder_({window.probes, rows, {window.probes.begin, rows_, table.view}});
    count = found_by_all();
  }
  if (count > std::min(expected, capacity_) || (rows.size() == rows_ && count != expected)) reject_changed_pairs();
  if (count == 0) return 0;
  if (!table.view.count) table = {device, 0};

  const std::vector<Range> owners = deal_out(table, window.entries);
  const Sorted own(device, {window.probes.begin, rows_, table.view}, window.probes.size());
  job_.write_scattered(sinks.rows, 2, first, owners, own.view.pairs);
  for (io::Sink* sink : sinks.scores) job_.write_scattered(sink, 1, first, owners, own.view.values);
  return count;
}

std::vector<Range> PairListing::deal_out(Table& table, Range entries) const {
  const Device& device = job_.device();
  if (job_.ranks() == 1) return {{0, pairs_in(device, table.view)}};
  std::vector<Index> ends;
  for (const Range part : balanced_parts(pairs_of(entries), job_.ranks())) {
    const auto first = starts_.begin() + entries.begin;
    ends.push_back((std::lower_bound(first, first + entries.size(), *first + part.end) - first) * rows_);
  }
  ends.back() = entries.size() * rows_;
  const Buffer<Index> on_device(device, ends);
  const Distributor distributor = Distributor::of(
      job_, tree::ToRanges{table.view.keys, pairs_in(device, table.view), on_device.data(), job_.ranks()});
  const Buffer<Index> keys = distributor.send_items(table.view.keys);
  const Buffer<double> values = distributor.send_items(table.view.values);
  const Index own = keys.size();
  table = {device, own};
  append(device, table.view,
         {Buffer<Index>(device, std::vector{own}).data(), const_cast<Index*>(keys.data()),
          const_cast<double*>(values.data())});

  return job_.shares_of_lengths(own);
}

std::optional<topk::PairPlaces> PairListing::places_in(const Sinks& sinks, Range entries) const {
  if (!places_pairs() || sinks.scores.size() > 1) return {};
  auto* pairs = reinterpret_cast<topk::PairPlaces::Pair*>(sinks.rows ? job_.memory_of(*sinks.rows) : nullptr);
  auto* values = reinterpret_cast<double*>(sinks.scores.empty() ? nullptr : job_.memory_of(*sinks.scores[0]));
  if ((sinks.rows && !pairs) || (!sinks.scores.empty() && !values)) return {};
  const Index first = starts_[entries.begin];
  return topk::PairPlaces{nullptr, pairs ? pairs + first : nullptr, values ? values + first : nullptr,
                          pairs_of(entries)};
}

void PairListing::place(Window& window, const Sinks& sinks) const {
  const Device& device = job_.device();
  const Range probes = window.probes, entries = window.entries;
  const Index first = starts_[entries.begin], count = pairs_of(entries);
  Buffer<Index> next = std::move(window.counts);
  if (next.size() > 0) {
    Stretches(job_, next.data(), {0, next.size()}).start_lists(job_, next.data(), 0, {0, count});
  } else {
    std::vector<Index> starts;
    for (Index entry = entries.begin; entry < entries.end; ++entry)
      starts.push_back(pairs_of({entry, entry + 1}) > 0 ? starts_[entry] - first : -1);
    next = {device, starts};
  }
  const std::optional<topk::PairPlaces> in_outputs = places_in(sinks, entries);
  Buffer<topk::PairPlaces::Pair> pairs(device, in_outputs || !sinks.rows ? 0 : count);
  Buffer<double> values(device, in_outputs || sinks.scores.empty() ? 0 : count);
  const Table placed(device, 0);
  topk::PairCollector collector{probes.begin, rows_, placed.view};
  collector.places = in_outputs.value_or(topk::PairPlaces{nullptr, pairs.data(), values.data(), count});
  collector.places.next = next.data();
  finder_({probes, {0, rows_}, collector});
  if (pairs_in(device, placed.view) != count) reject_changed_pairs();
  if (in_outputs) return;
  job_.write_scattered(sinks.rows, 2, first, {{0, count}}, pairs.data());
  for (io::Sink* sink : sinks.scores) job_.write_scattered(sink, 1, first, {{0, count}}, values.data());
}

void PairListing::stream(Range probes, Range entries, const Sinks& sinks) const {
  const Device& device = job_.device();
  // This rank's pairs of a probe follow those of the ranks before it.
  std::vector<Index> next(starts_.begin() + entries.begin, starts_.begin() + entries.end);
  std::vector<Index> ends(starts_.begin() + entries.begin + 1, starts_.begin() + entries.end + 1);
  if (job_.ranks() > 1) {
    auto counts = Buffer<Index>::zeros(device, probes.size());
    finder_({probes, {0, rows_}, {probes.begin, rows_, Table(device, 0).view, counts.data()}});
    const std::vector<std::vector<Index>> by_rank = job_.world().gather_values(counts.download());
    for (Index probe = 0; probe < probes.size(); ++probe) {
      Index all = next[probe];
      for (int rank = 0; rank < job_.ranks(); all += by_rank[rank++][probe]) {
        if (rank == job_.rank()) next[probe] = all;
      }
      if (all != std::exchange(ends[probe], next[probe] + by_rank[job_.rank()][probe])) reject_changed_pairs();
    }
  }

  const Table table(device, capacity_);
  auto counts = Buffer<Index>::zeros(device, probes.size());
  const topk::PairCollector collector{probes.begin, rows_, table.view, counts.data()};
  const auto flush = [&] {
    const Sorted sorted(device, collector, probes.size());
    const std::vector<Index> lengths = counts.download();
    for (Index probe = 0, first = 0; probe < probes.size(); first += lengths[probe++]) {
      const Range places{next[probe], next[probe] += lengths[probe]};
      if (places.end > ends[probe]) reject_changed_pairs();
      if (places.empty()) continue;
      if (sinks.rows) job_.write(*sinks.rows, {2 * places.begin, 2 * places.end}, sorted.view.pairs + 2 * first);
      for (io::Sink* sink : sinks.scores) job_.write(*sink, places, sorted.view.values + first);
    }
    device.set_bytes(counts.data(), 0, counts.bytes());
    device.set_bytes(table.view.count, 0, sizeof(Index));
  };
  // No tile can overflow a table that is half empty.
  finder_({.probes = probes,
           .rows = {0, rows_},
           .collector = collector,
           .most_tile_rows = std::max<Index>(capacity_ / 2 / probes.size(), 1),
           .after_tile = [&] {
             if (pairs_in(device, table.view) > capacity_ / 2) flush();
           }});
  flush();
  if (next != ends) reject_changed_pairs();
}

}  // namespace rankfold::algorithms
