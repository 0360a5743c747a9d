#pragma once

// The counts of one CPU thread, or one CUDA block, for some intervals of one list.

#include "kernels/quantile/radix_histogram.hpp"

namespace rankfold::quantile {

/// Keys of up to 32 bits are worked on as 32.
template <class Stored>
using WordFor = std::conditional_t<sizeof(Stored) == 8, unsigned long long, unsigned>;

/// Finds the bin of a key. Most keys are in none, which one look in a coarse map of the intervals shows.
template <class Word>
struct Table {
  static constexpr bool has_extremes = sizeof(Word) == 8;
  static constexpr std::uint8_t none = 255;

  struct alignas(16) Part {
    Word first;
    Word last;
    int shift;
    unsigned first_bin;
  };

  /// The keys that the map covers.
  struct Span {
    Word first;
    Word width;
    int shift;
  };

  Part parts[most_intervals];
  Word least[most_intervals];
  Word greatest[most_intervals];
  unsigned counts[table_size];
  /// For each stretch of the span, the first part that reaches into it.
  std::uint8_t map[table_size];

  RANKFOLD_HD static Span span_of(const Interval* intervals, int count) {
    const Interval all{intervals[0].first, intervals[count - 1].last};
    return {static_cast<Word>(all.first), static_cast<Word>(all.last - all.first), all.shift_for(table_bits)};
  }

  /// Does every `step`-th share of the work, from `own` on. All must have finished before `draw_map`.
  RANKFOLD_HD void clear(const Interval* intervals, int count, int bin_bits, int own, int step) {
    for (int i = own; i < count; i += step) {
      const Interval keys = intervals[i];
      parts[i] = {static_cast<Word>(keys.first), static_cast<Word>(keys.last), keys.shift_for(bin_bits),
                  static_cast<unsigned>(i) << bin_bits};
      least[i] = ~Word{0};
      greatest[i] = 0;
    }
    for (int i = own; i < count << bin_bits; i += step) counts[i] = 0;
  }

  RANKFOLD_HD void draw_map(Span span, int own, int step) {
    for (int i = own, part = 0; i <= static_cast<int>(span.width >> span.shift); i += step) {
      while (parts[part].last - span.first < static_cast<Word>(i) << span.shift) ++part;
      map[i] = (parts[part].first - span.first) >> span.shift <= static_cast<Word>(i) ? part : none;
    }
  }

  /// Calls `add(part, bin)` if the key is in one. With a `lone` part, which is then the span, there is no map.
  template <bool lone, class Add>
  RANKFOLD_HD void find(Span span, Word key, const Add& add) const {
    const Word offset = key - span.first;
    if (offset > span.width) return;
    if constexpr (lone) {
      add(0, static_cast<unsigned>(offset >> span.shift));
    } else {
      int part = map[offset >> span.shift];
      if (part == none) return;
      Part keys = parts[part];
      while (key > keys.last) keys = parts[++part];
      if (key >= keys.first) add(part, keys.first_bin + static_cast<unsigned>((key - keys.first) >> keys.shift));
    }
  }
};

/// The intervals that one sweep of each list counts in.
struct Sweep {
  RadixHistogram radix_histogram;
  int first;
  int count;

  RANKFOLD_HD Index first_of(Index list) const { return list * radix_histogram.per_list + first; }
  /// Those of the list's first bin in this sweep, or null if they are by interval.
  RANKFOLD_HD std::int64_t* bin_extremes(Index list) const {
    return radix_histogram.extremes_by_bin ? radix_histogram.extremes + 2 * (first_of(list) << radix_histogram.bin_bits)
                                           : nullptr;
  }
};

/// A sweep may take fewer intervals than a list has. The repeats of its last one then count again, and are not read.
template <class Body>
void for_each_sweep(const RadixHistogram& radix_histogram, const Body& body) {
  for (int first = 0; first < radix_histogram.per_list; first += radix_histogram.intervals_per_sweep()) {
    const int left = radix_histogram.per_list - first;
    body(Sweep{radix_histogram, first,
               left < radix_histogram.intervals_per_sweep() ? left : radix_histogram.intervals_per_sweep()});
  }
}

}  // namespace rankfold::quantile
