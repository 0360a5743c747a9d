#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/cpu/parallel.hpp"
#include "kernels/quantile/table.hpp"

namespace rankfold::quantile {
namespace {

constexpr Index chunk_values = 256 * kibibyte;

void widen(std::int64_t* extremes, Key least, Key greatest) {
  extremes[0] = std::min(extremes[0], as_extreme(least));
  extremes[1] = std::min(extremes[1], as_extreme(~greatest));
}

/// `bin_extremes` is null unless they are wanted. Other threads write there too, in turn.
template <bool lone, class Stored, class Word>
void count_values(const std::byte* values, Index length, Keying<Word> keying, typename Table<Word>::Span span,
                  Table<Word>& table, std::int64_t* bin_extremes, std::mutex& turn) {
  for (Index i = 0; i < length; ++i) {
    Stored bits;
    std::memcpy(&bits, values + i * sizeof(Stored), sizeof(Stored));
    const Word key = keying.key_of(bits);
    table.template find<lone>(span, key, [&](int part, unsigned bin) {
      ++table.counts[bin];
      if constexpr (Table<Word>::has_extremes) {
        if (key < table.least[part]) table.least[part] = key;
        if (key > table.greatest[part]) table.greatest[part] = key;
        if (!bin_extremes) return;
        const std::lock_guard lock(turn);
        widen(bin_extremes + 2 * Index{bin}, key, key);
      }
    });
  }
}

template <class Stored>
void count_chunk(const Lists& lists, Index list, Range chunk, const Sweep& sweep, std::mutex& turn) {
  using Word = WordFor<Stored>;
  const RadixHistogram& radix_histogram = sweep.radix_histogram;
  const Index first = sweep.first_of(list);
  Table<Word> table;
  auto span = Table<Word>::span_of(radix_histogram.intervals + first, sweep.count);
  table.clear(radix_histogram.intervals + first, sweep.count, radix_histogram.bin_bits, 0, 1);
  const auto* values =
      static_cast<const std::byte*>(lists.values) + (list * lists.pitch + chunk.begin) * sizeof(Stored);
  const auto keying = Keying<Word>::of(lists.dtype, lists.sizes);
  if (sweep.count == 1) {
    span.shift = table.parts[0].shift;
    count_values<true, Stored>(values, chunk.size(), keying, span, table, sweep.bin_extremes(list), turn);
  } else {
    table.draw_map(span, 0, 1);
    count_values<false, Stored>(values, chunk.size(), keying, span, table, sweep.bin_extremes(list), turn);
  }

  const std::lock_guard lock(turn);
  std::int64_t* counts = radix_histogram.counts + (first << radix_histogram.bin_bits);
  for (int bin = 0; bin < sweep.count << radix_histogram.bin_bits; ++bin) counts[bin] += table.counts[bin];
  for (int part = 0; Table<Word>::has_extremes && !radix_histogram.extremes_by_bin && part < sweep.count; ++part) {
    widen(radix_histogram.extremes + 2 * (first + part), table.least[part], table.greatest[part]);
  }
}

}  // namespace

void count(const Cpu& cpu, const Lists& lists, const RadixHistogram& radix_histogram) {
  const Index chunks = ceil_div(lists.length, chunk_values);
  std::mutex turn;
  for_each_sweep(radix_histogram, [&](const Sweep& sweep) {
    parallel_for(cpu.threads(), lists.count * chunks, 1, [&](Range task, int) {
      visit_bits(lists.dtype, [&]<class Stored>(Stored) {
        count_chunk<Stored>(lists, task.begin / chunks, balanced_part(lists.length, chunks, task.begin % chunks), sweep,
                            turn);
      });
    });
  });
}

}  // namespace rankfold::quantile
