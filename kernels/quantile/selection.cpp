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
    : device_(device), dtype_(dtype), ranks_(std::move(ranks)), most_bins_(most_bins), lists_(lists.size()) {
  std::vector<std::vector<Interval>> intervals;
  intervals.reserve(lists.size());
  for (const Interval keys : lists) intervals.push_back({keys});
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
  const Index bins = std::ssize(padded) << bin_bits_;
  const auto is_rare = [&](const Target& target) {
    return target.found() || target.among * std::max<Index>(per_list_, least_sparse_parts) <= lists_.front().count / 2;
  };
  is_sparse_ = past_first_round_ && lists_.size() == 1 && std::ranges::all_of(lists_.front().targets, is_rare);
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

void Selection::narrow(Target& target, std::span<const std::int64_t> through, const std::int64_t* extremes) const {
  const Index bin = std::ranges::upper_bound(through, target.rank) - through.begin();
  const Index before = bin > 0 ? through[bin - 1] : 0;
  target.rank -= before;
  target.among = through[bin] - before;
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
  const std::vector<std::int64_t> extremes = extremes_.download();
  const std::vector<Interval> whole = past_first_round_ ? std::vector<Interval>{} : intervals_.download();
  const Index bins = Index{1} << bin_bits_;
  through_.resize(std::ssize(lists_) * per_list_ * bins);
  device_.download(through_.data(), counts_.data(), std::ssize(through_) * Index{sizeof(std::int64_t)});
  const auto bins_of = [&](Index part) { return std::span(through_).subspan(part * bins, bins); };
  for (Index part = 0; part < std::ssize(lists_) * per_list_; ++part) {
    std::partial_sum(bins_of(part).begin(), bins_of(part).end(), bins_of(part).begin());
  }

  bool saw_all = true;
  for (Index number = 0; number < std::ssize(lists_); ++number) {
    for (const Target& target : lists_[number].targets)
      saw_all &= target.found() || bins_of(number * per_list_ + target.part).back() == target.among;
  }
  for (Index number = 0; saw_all && number < std::ssize(lists_); ++number) {
    List& list = lists_[number];
    if (!past_first_round_ && (list.count = bins_of(number).back()) > 0) {
      for (const Index rank : ranks_(list.count)) list.targets.push_back({whole[number], rank});
    }
    for (Target& target : list.targets) {
      if (target.found()) continue;
      const Index part = number * per_list_ + target.part;
      narrow(target, bins_of(part), extremes.empty() ? nullptr : &extremes[2 * part * (extremes_by_bin_ ? bins : 1)]);
    }
  }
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
