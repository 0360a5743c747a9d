#include "algorithms/points/nearest/statistics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/dot/dot.hpp"

namespace rankfold::algorithms {
namespace {

constexpr int bin_bits = std::countr_zero(unsigned{nearest::bin_count});

/// What the kernels add up for a tile, laid out so that it is cleared and fetched in one piece. A count
/// follows for each limit after the first.
struct Sums {
  exact::Accumulator distances, squares, dz_count;
  Index bins[nearest::bin_count];
};
constexpr Index sum_words = sizeof(Sums) / sizeof(Index);

Index further(Index limits) { return std::max<Index>(limits - 1, 0); }

}  // namespace

DistanceBins DistanceBins::reaching(double greatest) {
  return {greatest > 0 ? std::ilogb(greatest) + 1 - bin_bits : least_exponent};
}

void DistanceBins::include(const DistanceBins& other) {
  DistanceBins merged{std::max(width_exponent, other.width_exponent)};
  for (const DistanceBins& part : {*this, other}) {
    const Index shift = std::min<Index>(merged.width_exponent - part.width_exponent, bin_bits);
    for (int bin = 0; bin < nearest::bin_count; ++bin) merged.counts[bin >> shift] += part.counts[bin];
  }
  *this = merged;
}

void DistanceSums::include(const DistanceSums& other) {
  count += other.count;
  tally.include(other.tally);
  exact::merge(sum, other.sum);
  exact::merge(sum_of_squares, other.sum_of_squares);
  bins.include(other.bins);
}

template <class T>
DistanceStatistics DistanceStatistics::of(const Device& device, const nearest::Report<T>& report,
                                          const std::vector<T>& limits, bool binned, Scratch work) {
  const Index count = report.queries.count;
  const nearest::Tally tally = dispatch(device, [&](const auto& on) { return nearest::report(on, report, work); });
  const exact::Operand sizes{report.sizes, dtype_of<T>};
  DistanceBins bins = DistanceBins::reaching(tally.greatest);
  std::vector<Index> words(sum_words + further(std::ssize(limits)));
  const Index bytes = std::ssize(words) * Index{sizeof(Index)};
  auto* on_device = work.take<Index>(std::ssize(words));
  device.set_bytes(on_device, 0, bytes);
  dispatch(device, [&](const auto& on) {
    auto* sums = reinterpret_cast<Sums*>(on_device);
    dot::accumulate(on, sizes, dot::ones, count, sums->distances.limbs);
    dot::accumulate(on, sizes, sizes, count, sums->squares.limbs);
    dot::accumulate(on, {report.dz_count, dtype_of<T>}, dot::ones, count, sums->dz_count.limbs);
    if (binned) nearest::count_bins(on, report.sizes, count, std::ldexp(1.0, -bins.width_exponent), sums->bins);
    for (std::size_t i = 1; i < limits.size(); ++i) {
      nearest::count_within(on, report.sizes, count, limits[i], on_device + sum_words + i - 1);
    }
  });
  device.download(words.data(), on_device, bytes);
  Sums sums{};
  std::memcpy(&sums, words.data(), sizeof sums);
  std::ranges::copy(sums.bins, bins.counts.begin());
  return {{count, tally, exact::finite_part(sums.distances), exact::finite_part(sums.squares), bins},
          exact::finite_part(sums.dz_count),
          count,
          {words.begin() + sum_words, words.end()}};
}

template DistanceStatistics DistanceStatistics::of(const Device&, const nearest::Report<float>&,
                                                   const std::vector<float>&, bool, Scratch);
template DistanceStatistics DistanceStatistics::of(const Device&, const nearest::Report<double>&,
                                                   const std::vector<double>&, bool, Scratch);

Index DistanceStatistics::work_bytes(Index limits) {
  return round_up(std::max(nearest::report_work_bytes, (sum_words + further(limits)) * Index{sizeof(Index)}),
                  device_alignment);
}

void DistanceStatistics::include(const DistanceStatistics& other) {
  DistanceSums::include(other);
  exact::merge(sum_of_dz, other.sum_of_dz);
  dz_count += other.dz_count;
  also_within.resize(other.also_within.size());
  for (std::size_t i = 0; i < also_within.size(); ++i) also_within[i] += other.also_within[i];
}

StatisticsFold::StatisticsFold(const Job& job, Index limits) : device_(job.device()) {
  on_host_.also_within.resize(further(limits));
  if (!job.reads_folds()) return;
  sums_ = {device_, std::vector<DistanceSums>(1)};
  rest_ = Buffer<Index>::zeros(device_, exact::limb_count + 1 + further(limits));
}

std::vector<Fold> StatisticsFold::folds() {
  if (sums_.size() == 0) return {};
  return {{sums_, [this](DistanceSums* into, const DistanceSums* from) { add(into, read(from, nullptr)); }},
          {rest_, [this](Index* into, const Index* from) { add(into, read(nullptr, from)); }}};
}

void StatisticsFold::include(const DistanceStatistics& more) {
  if (sums_.size() == 0) return on_host_.include(more);
  add(sums_.data(), more);
  add(rest_.data(), more);
}

DistanceStatistics StatisticsFold::value() const { return read(sums_.data(), rest_.data()); }

DistanceStatistics StatisticsFold::read(const DistanceSums* sums, const Index* rest) const {
  DistanceStatistics value = on_host_;
  if (sums) device_.download(static_cast<DistanceSums*>(&value), sums, sizeof(DistanceSums));
  if (!rest) return value;
  const std::vector<Index> words = device_.fetch(rest, rest_.size());
  std::copy_n(words.begin(), exact::limb_count, value.sum_of_dz.limbs);
  value.dz_count = words[exact::limb_count];
  value.also_within.assign(words.begin() + exact::limb_count + 1, words.end());
  return value;
}

void StatisticsFold::add(DistanceSums* sums, const DistanceSums& more) const {
  DistanceStatistics value = read(sums, nullptr);
  value.DistanceSums::include(more);
  device_.upload(sums, static_cast<const DistanceSums*>(&value), sizeof(DistanceSums));
}

void StatisticsFold::add(Index* rest, const DistanceStatistics& more) const {
  DistanceStatistics value = read(nullptr, rest);
  value.include(more);
  std::vector<Index> words(std::begin(value.sum_of_dz.limbs), std::end(value.sum_of_dz.limbs));
  words.push_back(value.dz_count);
  words.insert(words.end(), value.also_within.begin(), value.also_within.end());
  device_.upload(rest, words.data(), rest_.bytes());
}

}  // namespace rankfold::algorithms
