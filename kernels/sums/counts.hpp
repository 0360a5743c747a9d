#pragma once

// Work on arrays of counts, so that only a few totals need leave the device.

#include "core/for_each.hpp"

namespace rankfold::sums {

struct Total {
  Index sum = 0, greatest = 0;

  RANKFOLD_HD void include(const Total& other) {
    sum += other.sum;
    greatest = other.greatest > greatest ? other.greatest : greatest;
  }
};

/// Of each stretch between two cuts.
struct Totalling {
  const Index* counts;
  const Index* cuts;
  Index stretches;
  Total* totals;
};

/// Turns the lengths of lists, which lie end to end, into their starts, or -1 if they are not wanted.
struct Starting {
  Index* lengths;
  const Index* cuts;
  Index stretches;
  /// Of each stretch's first list.
  const Index* starts;
  /// The lists that have entries among these.
  Range wanted;

  RANKFOLD_HD void set(Index list, Index start, Index end) const {
    lengths[list] = start < end && start < wanted.end && end > wanted.begin ? start : -1;
  }
};

inline void total(const Cpu& cpu, const Totalling& job) {
  for_each(cpu, job.stretches, [&](Index stretch) {
    Total own;
    for (Index i = job.cuts[stretch]; i < job.cuts[stretch + 1]; ++i) own.include({job.counts[i], job.counts[i]});
    job.totals[stretch] = own;
  });
}

inline void start_lists(const Cpu& cpu, const Starting& job) {
  for_each(cpu, job.stretches, [&](Index stretch) {
    for (Index i = job.cuts[stretch], start = job.starts[stretch], end = 0; i < job.cuts[stretch + 1]; ++i, start = end)
      job.set(i, start, end = start + job.lengths[i]);
  });
}

void total(const Gpu& gpu, const Totalling& job);
void start_lists(const Gpu& gpu, const Starting& job);

}  // namespace rankfold::sums
