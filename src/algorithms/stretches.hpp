#pragma once

#include "algorithms/distributor.hpp"
#include "kernels/sums/counts.hpp"

namespace rankfold::algorithms {

/// The totals of short stretches of some counts that are on the device.
struct Stretches {
  /// It divides the groups of rows that callers add up.
  static constexpr Index longest = 1024;

  /// `counts` are those of `rows`. The stretches end at multiples of `longest`, and also where any of `parts` does.
  Stretches(const Job& job, const Index* counts, Range rows, const std::vector<Range>& parts = {}) : cuts{0} {
    cuts.reserve(rows.size() / longest + parts.size() + 3);
    for (Index row = round_up(rows.begin + 1, longest); row < rows.end; row += longest)
      cuts.push_back(row - rows.begin);
    const auto regular = std::ssize(cuts);
    for (const Range& part : parts) cuts.push_back(std::clamp(part.end, rows.begin, rows.end) - rows.begin);
    cuts.push_back(rows.size());
    std::ranges::inplace_merge(cuts, cuts.begin() + regular);
    cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());

    cuts_on_device = {job.device(), cuts};
    Buffer<sums::Total> found(job.device(), std::ssize(cuts) - 1);
    dispatch(job.device(), [&](const auto& on) {
      sums::total(on, {counts, cuts_on_device.data(), found.size(), found.data()});
    });
    totals = found.download();
    for (const sums::Total& total : totals) all.include(total);
  }

  /// Turns the counts, as the lengths of lists that lie end to end from `first` on, into their starts: see
  /// sums::Starting.
  void start_lists(const Job& job, Index* lengths, Index first, Range wanted) const {
    std::vector<Index> starts;
    starts.reserve(totals.size());
    for (const sums::Total& total : totals) starts.push_back(std::exchange(first, first + total.sum));
    const Buffer<Index> on_device(job.device(), starts);
    dispatch(job.device(), [&](const auto& on) {
      sums::start_lists(on, {lengths, cuts_on_device.data(), on_device.size(), on_device.data(), wanted});
    });
  }

  /// Counted from the first row.
  std::vector<Index> cuts;
  Buffer<Index> cuts_on_device;
  std::vector<sums::Total> totals;
  sums::Total all;
};

}  // namespace rankfold::algorithms
