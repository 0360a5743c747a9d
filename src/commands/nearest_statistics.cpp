#include "commands/nearest_statistics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "io/plot.hpp"
#include "kernels/dot/dot.hpp"

namespace rankfold::commands {
namespace {

constexpr int bin_bits = std::countr_zero(unsigned{nearest::bin_count});

exact::Accumulator sum_finite_products(const Device& device, exact::Operand a, exact::Operand b, Index count,
                                       Scratch work) {
  exact::Accumulator sum{};
  auto* limbs = work.take<std::int64_t>(exact::limb_count);
  device.set_bytes(limbs, 0, sizeof sum.limbs);
  dispatch(device, [&](const auto& on) { dot::accumulate(on, a, b, count, limbs); });
  device.download(sum.limbs, limbs, sizeof sum.limbs);
  return exact::finite_part(sum);
}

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

template <class T>
DistanceStatistics DistanceStatistics::of(const Device& device, const nearest::Report<T>& report, bool binned,
                                          Scratch work) {
  const Index count = report.queries.count;
  const nearest::Tally tally = dispatch(device, [&](const auto& on) { return nearest::report(on, report, work); });
  const exact::Operand distances{report.distances, dtype_of<T>};
  DistanceBins bins = DistanceBins::reaching(tally.greatest);
  if (binned) {
    Index* counts = Scratch(work).take<Index>(nearest::bin_count);
    device.set_bytes(counts, 0, sizeof bins.counts);
    const double bins_per_unit = std::ldexp(1.0, -bins.width_exponent);
    dispatch(device, [&](const auto& on) { nearest::count_bins(on, report.distances, count, bins_per_unit, counts); });
    device.download(bins.counts.data(), counts, sizeof bins.counts);
  }
  return {count, tally, sum_finite_products(device, distances, dot::ones, count, work),
          sum_finite_products(device, distances, distances, count, work), bins};
}

template DistanceStatistics DistanceStatistics::of(const Device&, const nearest::Report<float>&, bool, Scratch);
template DistanceStatistics DistanceStatistics::of(const Device&, const nearest::Report<double>&, bool, Scratch);

Index DistanceStatistics::work_bytes() {
  return round_up(std::max<Index>({nearest::report_work_bytes, sizeof(exact::Accumulator), sizeof(DistanceBins)}),
                  device_alignment);
}

void DistanceStatistics::include(const DistanceStatistics& other) {
  count += other.count;
  tally.include(other.tally);
  exact::merge(sum, other.sum);
  exact::merge(sum_of_squares, other.sum_of_squares);
  bins.include(other.bins);
}

std::string DistanceStatistics::plot(const std::string& title) const {
  // With no distance but zero, there is no scale to take from the data.
  const double width = tally.greatest > 0 ? std::ldexp(1.0, bins.width_exponent) : 1;
  const auto used = static_cast<std::size_t>(tally.greatest / width) + 1;
  std::vector<double> edges;
  for (std::size_t edge = 0; edge <= used; ++edge) edges.push_back(static_cast<double>(edge) * width);
  return io::histogram_svg({title, "distance", "queries"}, edges, {bins.counts.data(), used});
}

Fold StatisticsFold::fold() {
  return {state_, [this](DistanceStatistics* into, const DistanceStatistics* from) { include(into, read(from)); }};
}

DistanceStatistics StatisticsFold::read(const DistanceStatistics* state) const {
  DistanceStatistics value;
  device_.download(&value, state, sizeof value);
  return value;
}

void StatisticsFold::include(DistanceStatistics* state, const DistanceStatistics& more) const {
  DistanceStatistics value = read(state);
  value.include(more);
  device_.upload(state, &value, sizeof value);
}

}  // namespace rankfold::commands
