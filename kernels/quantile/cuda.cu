#include "core/gpu/cuda_for_each.cuh"
#include "kernels/exact/cuda_sweep.cuh"
#include "kernels/quantile/locate.hpp"
#include "kernels/quantile/table.hpp"

template void rankfold::for_each(const Gpu&, Index, const quantile::Locate&);
template void rankfold::for_each(const Gpu&, Index, const quantile::SumStretches&);

namespace rankfold::quantile {
namespace {

using exact::sweep_threads;

constexpr Index most_block_rows = 65535;
constexpr int most_sparse_intervals = 2048, filter_words = 1 << 13;

__device__ void widen(std::int64_t* extremes, Key least, Key greatest) {
  atomicMin(reinterpret_cast<long long*>(extremes), as_extreme(least));
  atomicMin(reinterpret_cast<long long*>(extremes) + 1, as_extreme(~greatest));
}

/// Block row y has the list `first_list` + y.
template <class Stored, bool lone>
__global__ void __launch_bounds__(sweep_threads, blocks_that_fit(sweep_threads, 2))
    count_keys(const Lists lists, Index first_list, const Keying<WordFor<Stored>> keying, const Sweep sweep) {
  using Word = WordFor<Stored>;
  __shared__ Table<Word> table;
  const RadixHistogram& radix_histogram = sweep.radix_histogram;
  const Index list = first_list + blockIdx.y;
  const Index first = sweep.first_of(list);
  auto span = Table<Word>::span_of(radix_histogram.intervals + first, sweep.count);
  table.clear(radix_histogram.intervals + first, sweep.count, radix_histogram.bin_bits, threadIdx.x, sweep_threads);
  __syncthreads();
  if constexpr (lone) {
    span.shift = table.parts[0].shift;
  } else {
    table.draw_map(span, threadIdx.x, sweep_threads);
    __syncthreads();
  }

  const auto add = [&](Stored bits) {
    const Word key = keying.key_of(bits);
    table.template find<lone>(span, key, [&](int part, unsigned bin) {
      atomicAdd(table.counts + bin, 1U);
      if constexpr (Table<Word>::has_extremes) {
        // A stale value only costs an atomic operation that changes nothing.
        if (key < table.least[part]) atomicMin(table.least + part, key);
        if (key > table.greatest[part]) atomicMax(table.greatest + part, key);
        if (radix_histogram.extremes_by_bin) widen(sweep.bin_extremes(list) + 2 * bin, key, key);
      }
    });
  };
  const Stored* values = static_cast<const Stored*>(lists.values) + list * lists.pitch;
  const auto to_packet = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(values) % packet_bytes);
  const Index head = min(to_packet / Index{sizeof(Stored)}, lists.length);
  if (blockIdx.x == 0 && threadIdx.x < head) add(values[threadIdx.x]);
  exact::sweep(values + head, lists.length - head, add);
  __syncthreads();

  auto* counts = reinterpret_cast<unsigned long long*>(radix_histogram.counts) + (first << radix_histogram.bin_bits);
  for (int bin = threadIdx.x; bin < sweep.count << radix_histogram.bin_bits; bin += sweep_threads) {
    if (table.counts[bin] != 0) atomicAdd(counts + bin, table.counts[bin]);
  }
  if (const int part = threadIdx.x;
      Table<Word>::has_extremes && !radix_histogram.extremes_by_bin && part < sweep.count) {
    widen(radix_histogram.extremes + 2 * (first + part), table.least[part], table.greatest[part]);
  }
}

/// A sparse round of one list, in one sweep.
__global__ void __launch_bounds__(sweep_threads, blocks_that_fit(sweep_threads, 2))
    count_rare_keys(const Lists lists, const Keying<unsigned> keying, const RadixHistogram all) {
  __shared__ uint2 intervals[most_sparse_intervals];
  // For each stretch of the span, the first interval that does not end before it.
  __shared__ std::uint16_t map[table_size + 1];
  // A Bloom filter of those few stretches, no narrower than any interval, that hold part of one.
  extern __shared__ unsigned filter[];
  __shared__ unsigned widest;
  const auto span = Table<unsigned>::span_of(all.intervals, all.per_list);
  for (int i = threadIdx.x; i < filter_words; i += sweep_threads) filter[i] = 0;
  if (threadIdx.x == 0) widest = 0;
  for (int i = threadIdx.x; i < all.per_list; i += sweep_threads)
    intervals[i] = {static_cast<unsigned>(all.intervals[i].first) - span.first,
                    static_cast<unsigned>(all.intervals[i].last) - span.first};
  __syncthreads();
  for (int i = threadIdx.x; i < all.per_list; i += sweep_threads) atomicMax(&widest, intervals[i].y - intervals[i].x);
  __syncthreads();
  const int filter_shift = 32 - __clz(widest);
  const auto word_of = [&](unsigned stretch) { return filter + stretch / 32 % filter_words; };
  const auto stretch_of = [&](unsigned offset) { return __funnelshift_rc(offset, 0, filter_shift); };
  for (int i = threadIdx.x; i < all.per_list; i += sweep_threads) {
    for (const unsigned stretch : {stretch_of(intervals[i].x), stretch_of(intervals[i].y)})
      atomicOr(word_of(stretch), 1U << stretch % 32);
  }
  const auto first_through = [&](unsigned offset, int low, int high) {
    while (low < high) {
      const int middle = (low + high) / 2;
      intervals[middle].y < offset ? low = middle + 1 : high = middle;
    }
    return low;
  };
  for (unsigned i = threadIdx.x; i <= table_size; i += sweep_threads)
    map[i] = first_through(i <= span.width >> span.shift ? i << span.shift : span.width, 0, all.per_list - 1);
  __syncthreads();
  exact::sweep(static_cast<const unsigned*>(lists.values), lists.length, [&](unsigned bits) {
    const unsigned offset = keying.key_of(bits) - span.first;
    if ((*word_of(stretch_of(offset)) >> stretch_of(offset) % 32 & 1) == 0 || offset > span.width) return;
    const int part = first_through(offset, map[offset >> span.shift], map[(offset >> span.shift) + 1]);
    const uint2 keys = intervals[part];
    if (offset < keys.x) return;
    const int shift = max(32 - __clz(keys.y - keys.x) - all.bin_bits, 0);
    atomicAdd(reinterpret_cast<unsigned long long*>(all.counts) + (part << all.bin_bits) + ((offset - keys.x) >> shift),
              1ULL);
  });
}

}  // namespace

void count(const Gpu& gpu, const Lists& lists, const RadixHistogram& radix_histogram) {
  const int intervals = radix_histogram.per_list;
  if (radix_histogram.is_sparse && size_of(lists.dtype) == 4 && intervals > 2 * radix_histogram.intervals_per_sweep() &&
      intervals <= most_sparse_intervals && reinterpret_cast<std::uintptr_t>(lists.values) % packet_bytes == 0) {
    return exact::launch_sweep(gpu, "counting keys", count_rare_keys, 4 * lists.length, filter_words * sizeof(unsigned),
                               lists, Keying<unsigned>::of(lists.dtype, lists.sizes), radix_histogram);
  }
  visit_bits(lists.dtype, [&]<class Stored>(Stored) {
    for_each_sweep(radix_histogram, [&](const Sweep& sweep) {
      const auto kernel = sweep.count == 1 ? count_keys<Stored, true> : count_keys<Stored, false>;
      for (Index first = 0; first < lists.count; first += most_block_rows) {
        const Index rows = std::min(lists.count - first, most_block_rows);
        const Index blocks = std::min(ceil_div(lists.length * sizeof(Stored), exact::sweep_step_bytes),
                                      ceil_div(resident_blocks(gpu, kernel, sweep_threads), rows));
        launch(gpu, "counting keys", kernel, {.blocks = blocks, .block_threads = sweep_threads, .block_rows = rows},
               lists, first, Keying<WordFor<Stored>>::of(lists.dtype, lists.sizes), sweep);
      }
    });
  });
}

}  // namespace rankfold::quantile
