#include "kernels/quantile/selection.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "kernels/quantile/extent.hpp"
#include "kernels/quantile/place.hpp"

namespace rankfold::quantile {
namespace {

/// Extremes are found by bin once no more values than this are left for each.
constexpr Index few_per_bin = 8;
constexpr Index least_sparse_parts = 512;
constexpr Index most_targets_on_host = 128;

double value_of(DType dtype, Key key) { return Keying<Key>::of(dtype).value_of(key, dtype); }

}  // namespace

Key key_of(float value) { return Keying<Key>::of(DType::float32).key_of(bits_as<std::uint32_t>(value)); }
Key key_of(double value) { return Keying<Key>::of(DType::float64).key_of(bits_as<std::uint64_t>(value)); }

Interval finite_keys(DType dtype) {
  const Key all = Keying<Key>::of(dtype).kept;
  if (!is_float(dtype)) return {0, all};
  const int fraction_bits = dtype == DType::float16 ? 10 : dtype == DType::float32 ? 23 : 52;
  const Key not_finite = Key{1} << fraction_bits;
  return {not_finite, all - not_finite};
}

Selection::Selection(const Device& device, DType dtype, const std::vector<Interval>& lists, Ranks ranks,
                     Index most_bins)
    : device_(device),
      dtype_(dtype),
      ranks_(std::move(ranks)),
      most_bins_(most_bins),
      most_targets_(std::ssize(lists) * std::ssize(ranks_(1))) {
  std::vector<std::vector<Interval>> intervals;
  intervals.reserve(lists.size());
  lists_.reserve(lists.size());
  for (const Interval keys : lists) {
    lists_.push_back({keys});
    intervals.push_back({keys});
  }
  begin_round(intervals);
}

void Selection::begin_round(const std::vector<std::vector<Interval>>& intervals) {
  per_list_ = 0;
  for (const auto& own : intervals) per_list_ = std::max(per_list_, static_cast<int>(own.size()));
  if (finished()) return;
  const auto fitting = static_cast<Key>(std::min<Index>(table_size, most_bins_ / std::ssize(intervals)) / per_list_);
  bin_bits_ = std::max(static_cast<int>(std::bit_width(fitting)) - 1, least_bin_bits);
  std::vector<Interval> padded;
  for (const auto& own : intervals) {
    padded.insert(padded.end(), own.begin(), own.end());
    padded.resize(padded.size() + per_list_ - own.size(), own.empty() ? Interval{} : own.back());
  }
  // Later rounds mostly fit the same memory, and asking a GPU for more takes as long as a round does.
  const auto renew = [&]<class T>(Buffer<T>& buffer, std::vector<T> values, std::size_t at_least) {
    values.resize(std::max({values.size(), at_least, static_cast<std::size_t>(buffer.size())}));
    if (buffer.size() < std::ssize(values)) buffer = Buffer<T>(device_, std::ssize(values));
    device_.upload(buffer.data(), values.data(), buffer.bytes());
  };
  renew(intervals_, padded, most_intervals);
  const auto is_rare = [&](const Target& target) {
    return target.found() || target.among * std::max<Index>(per_list_, least_sparse_parts) <= lists_.front().count / 2;
  };
  is_sparse_ = past_first_round_ && lists_.size() == 1 && std::ranges::all_of(lists_.front().targets, is_rare);
  const auto leaves_one_bit = [&](const Interval& keys) { return keys.shift_for(0) % bin_bits_ == 1; };
  if (spares_rounds_ && is_sparse_ && bin_bits_ == least_bin_bits && std::ranges::any_of(padded, leaves_one_bit))
    ++bin_bits_;
  const Index bins = std::ssize(padded) << bin_bits_;
  if (size_of(dtype_) == 8) {
    Index left = 0;
    for (const List& list : lists_) {
      for (const Target& target : list.targets) left += target.found() ? 0 : target.among;
    }
    extremes_by_bin_ = past_first_round_ && left <= few_per_bin * bins;
    renew(extremes_, std::vector(2 * (extremes_by_bin_ ? bins : std::ssize(padded)), no_key), 2 * most_intervals);
  }
  if (counts_.size() < bins) counts_ = Buffer<std::int64_t>(device_, bins);
  device_.set_bytes(counts_.data(), 0, counts_.bytes());
}

void Selection::add(const Lists& lists) {
  const RadixHistogram radix_histogram{intervals_.data(), per_list_,        bin_bits_, counts_.data(),
                                       extremes_.data(),  extremes_by_bin_, is_sparse_};
  dispatch(device_, [&](const auto& on) { quantile::count(on, lists, radix_histogram); });
}

std::vector<Location> Selection::locate(const Device& device, const std::int64_t* counts,
                                        const Index* stretch_sums) const {
  std::vector<Location> wanted;
  for (Index number = 0; number < std::ssize(lists_); ++number) {
    for (const Target& target : lists_[number].targets) {
      if (!target.found()) wanted.push_back({number * per_list_ + target.part, target.rank});
    }
  }
  if (wanted.empty()) return {};
  Buffer locations(device, wanted);
  const Locate step{counts, stretch_sums, (1 << bin_bits_) / stretch_bins, locations.data()};
  dispatch(device, [&](const auto& on) { for_each(on, locations.size(), step); });
  device.download(wanted.data(), locations.data(), locations.bytes());
  return wanted;
}

void Selection::narrow(Target& target, const Location& found, const std::int64_t* extremes) const {
  const Index bin = found.bin;
  target.rank = found.rank;
  target.among = found.among;
  Interval& keys = target.keys;
  const int shift = keys.shift_for(bin_bits_);
  keys.first += static_cast<Key>(bin) << shift;
  keys.last = keys.first + std::min(keys.last - keys.first, (Key{1} << shift) - 1);
  if (!extremes) return;
  if (extremes_by_bin_) extremes += 2 * bin;
  keys = {std::max(keys.first, from_extreme(extremes[0])), std::min(keys.last, ~from_extreme(extremes[1]))};
  if (extremes_by_bin_ && target.rank == 0) keys.last = keys.first;
  if (extremes_by_bin_ && target.rank == target.among - 1) keys.first = keys.last;
}

void Selection::narrow() {
  if (!try_to_narrow()) throw RunError("the values changed between two passes over them");
}

bool Selection::try_to_narrow() {
  const Index bins = Index{1} << bin_bits_, stretches = bins / stretch_bins;
  const Index all_bins = std::ssize(lists_) * per_list_ * bins;
  // A few counts come to the host sooner than the steps would run on a GPU.
  const bool on_host = device_.is_gpu() && all_bins <= table_size && most_targets_ <= most_targets_on_host;
  const Cpu host(1);
  const Device& device = on_host ? host : device_;
  const std::vector<std::int64_t> fetched = device_.fetch(counts_.data(), on_host ? all_bins : 0);
  const std::int64_t* counts = on_host ? fetched.data() : counts_.data();
  Buffer<Index> sums(device, all_bins / stretch_bins);
  dispatch(device, [&](const auto& on) { for_each(on, sums.size(), SumStretches{counts, sums.data()}); });
  if (!past_first_round_) {
    const std::vector<Index> all = sums.download();
    for (Index number = 0; List & list : lists_) {
      list.count = std::reduce(all.begin() + number * stretches, all.begin() + (number + 1) * stretches);
      for (const Index rank : list.count > 0 ? ranks_(list.count) : std::vector<Index>())
        list.targets.push_back({list.keys, rank, list.count});
      ++number;
    }
  }
  const std::vector<Location> found = locate(device, counts, sums.data());
  std::vector<Target*> open;
  for (List& list : lists_) {
    for (Target& target : list.targets) {
      if (!target.found()) open.push_back(&target);
    }
  }
  const bool saw_all = std::ranges::equal(found, open, {}, &Location::total, &Target::among);
  const std::vector<std::int64_t> extremes = extremes_.download();
  for (std::size_t i = 0; saw_all && i < open.size(); ++i)
    narrow(*open[i], found[i],
           extremes.empty() ? nullptr : &extremes[2 * found[i].interval * (extremes_by_bin_ ? bins : 1)]);
  past_first_round_ = true;
  begin_next_round();
  return saw_all;
}

std::vector<Interval> Selection::open_intervals(const List& list) {
  std::vector<Interval> open;
  for (const Target& target : list.targets) {
    if (!target.found() && (open.empty() || open.back() != target.keys)) open.push_back(target.keys);
  }
  if (!std::ranges::is_sorted(open, {}, &Interval::first)) std::ranges::sort(open, {}, &Interval::first);
  open.erase(std::unique(open.begin(), open.end()), open.end());
  return open;
}

void Selection::begin_next_round() {
  std::vector<std::vector<Interval>> intervals;
  for (List& list : lists_) {
    const std::vector<Interval>& own = intervals.emplace_back(open_intervals(list));
    auto part = own.begin();
    for (Target& target : list.targets) {
      if (target.found()) continue;
      // Targets mostly ascend.
      if (*part != target.keys && (++part == own.end() || *part != target.keys))
        part = std::ranges::lower_bound(own, target.keys.first, {}, &Interval::first);
      target.part = part - own.begin();
    }
  }
  begin_round(intervals);
}

std::array<double, 2> Selection::bounds(Index list) const {
  const std::vector<Interval> open = open_intervals(lists_[list]);
  if (open.empty()) return {quiet_nan<double>(), quiet_nan<double>()};
  return {value_of(dtype_, open.front().first), value_of(dtype_, open.back().last)};
}

std::vector<double> Selection::values(Index list) const {
  std::vector<double> values;
  values.reserve(lists_[list].targets.size());
  for (const Target& target : lists_[list].targets) values.push_back(value_of(dtype_, target.keys.first));
  return values;
}

Selection select_quantiles(const Device& device, DType dtype, const std::vector<double>& shares, Index lists,
                           Index most_bins) {
  return {device, dtype, std::vector(lists, finite_keys(dtype)),
          [shares](Index count) {
            std::vector<Index> ranks;
            for (const double share : shares) {
              const Place place(share, count);
              ranks.insert(ranks.end(), {place.below, place.above});
            }
            return ranks;
          },
          most_bins};
}

std::vector<double> quantiles_of(const Selection& selection, std::span<const double> shares, Index list) {
  const std::vector<double> values = selection.values(list);
  std::vector<double> quantiles(shares.size(), quiet_nan<double>());
  for (std::size_t i = 0; i < values.size() / 2; ++i) {
    quantiles[i] = Place(shares[i], selection.count(list)).between(values[2 * i], values[2 * i + 1]);
  }
  return quantiles;
}

}  // namespace rankfold::quantile
