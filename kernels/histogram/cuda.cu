#include <algorithm>

#include "core/gpu/cuda_warp.cuh"
#include "kernels/exact/cuda_sweep.cuh"
#include "kernels/histogram/histogram.hpp"
#include "kernels/histogram/weights.hpp"

namespace rankfold::histogram {
namespace {

using exact::launch_sweep, exact::sweep;

constexpr int block_threads = exact::sweep_threads;
constexpr int blocks_per_multiprocessor = blocks_that_fit(block_threads, 2);
/// A table no larger than this leaves room for two blocks on a multiprocessor.
constexpr int preferred_table_bytes = 96 * 1024;
constexpr int cache_bits = 12, map_bits = 13, most_sweeps = 4;

using Count = unsigned long long;

__device__ void fill_shared(unsigned* table, int size, unsigned value) {
  for (int i = threadIdx.x; i < size; i += block_threads) table[i] = value;
}

/// Each thread starts at another copy, so that a warp's reads spread over the banks.
__device__ unsigned sum_copies(const unsigned* first, int copies) {
  unsigned sum = 0;
  for (int copy = 0; copy < copies; ++copy) sum += first[(copy + threadIdx.x) & (copies - 1)];
  return sum;
}

/// Counts the 256 byte values, and bins them only at the end. Each lane has a copy of the table in a bank of its own,
/// so no data can cause a conflict. Rows are 256 bytes apart, so that one byte permutation makes a whole address.
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    count_bytes(const std::uint8_t* values, bool is_signed, Index size, Binning binning, Count* counts) {
  constexpr int row_words = 64;
  extern __shared__ unsigned table[];
  fill_shared(table, 256 * row_words, 0);
  __syncthreads();

  const unsigned column_bytes = threadIdx.x % row_words * sizeof(unsigned);
  const auto add_byte = [&](unsigned word, int byte) {
    const unsigned offset = __byte_perm(word, column_bytes, 0x5504 | byte << 4);
    atomicAdd(reinterpret_cast<unsigned*>(reinterpret_cast<char*>(table) + offset), 1U);
  };
  const auto add_pack = [&](uint4 pack) {
    const unsigned words[] = {pack.x, pack.y, pack.z, pack.w};
#pragma unroll
    for (int k = 0; k < 16; ++k) add_byte(words[k / 4], k % 4);
  };
  sweep(values, size, add_pack, [&](std::uint8_t value) { add_byte(value, 0); });
  __syncthreads();

  if (const int byte = threadIdx.x; byte < 256) {
    const unsigned total = sum_copies(table + byte * row_words, row_words);
    if (total != 0) atomicAdd(counts + binning.slot(is_signed ? static_cast<std::int8_t>(byte) : byte), total);
  }
}

/// Counts in shared memory, in up to one copy of the table for each lane, as many as fit.
template <class T, class SlotOf>
__device__ __forceinline__ void count_slots(const T* values, Index size, int slots, int copies, Count* counts,
                                            const SlotOf& slot_of) {
  extern __shared__ unsigned table[];
  fill_shared(table, slots * copies, 0);
  __syncthreads();

  unsigned* own = table + (threadIdx.x & (copies - 1));
  sweep(values, size, [&](T value) { slot_of(value, [&](int slot) { atomicAdd(own + slot * copies, 1U); }); });
  __syncthreads();

  for (int slot = threadIdx.x; slot < slots; slot += block_threads) {
    const unsigned total = sum_copies(table + slot * copies, copies);
    if (total != 0) atomicAdd(counts + slot, total);
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    count_in_table(const T* values, Index size, Binning binning, int copies, Count* counts) {
  count_slots(values, size, binning.slots(), copies, counts,
              [&](T value, const auto& add) { add(binning.slot(static_cast<double>(value))); });
}

/// For a few times the slots that shared memory holds, a sweep counts only some.
template <class T>
__global__ void __launch_bounds__(block_threads)
    count_some_slots(const T* values, Index size, Binning binning, Range some, Count* counts) {
  const auto first = static_cast<int>(some.begin), slots = static_cast<int>(some.size());
  count_slots(values, size, slots, 1, counts + first, [&](T value, const auto& add) {
    if (const unsigned slot = binning.slot(static_cast<double>(value)) - first; slot < slots) add(slot);
  });
}

/// Floats order as their leading bits do, so a map of those leaves few edges to compare, and mostly none.
template <class T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    count_between_edges(const T* values, Index size, Slots slots, int copies, Count* counts) {
  // For each stretch of keys: the inner edges that come before it, and in the upper half those that come within it.
  __shared__ unsigned map[1 << map_bits];
  const Binning& outer = slots.outer;
  const double* inner = slots.edges + 1;
  const int inner_count = outer.bins - 1;
  const auto key_of = [](auto value) {
    const T narrow = static_cast<T>(value) + T{0};
    return reordered(sizeof(T) == sizeof(int) ? __float_as_int(narrow) : __double2hiint(narrow));
  };
  const int first = key_of(inner[0]), last = key_of(inner[max(inner_count - 1, 0)]);
  const int shift = max(32 - __clz(static_cast<unsigned>(last) - first) - map_bits, 0);
  const auto stretch_of = [&](auto value) {
    return (static_cast<unsigned>(min(max(key_of(value), first), last)) - first) >> shift;
  };
  const auto edges_before = [&](int begin, int count, const auto& is_before) {
    while (count > 0) {
      const bool is_beyond = is_before(__ldg(inner + begin + count / 2));
      begin += is_beyond ? count / 2 + 1 : 0;
      count = is_beyond ? (count - 1) / 2 : count / 2;
    }
    return begin;
  };
  for (unsigned stretch = threadIdx.x; stretch < 1 << map_bits; stretch += block_threads) {
    const int begin = edges_before(0, inner_count, [&](double edge) { return stretch_of(edge) < stretch; });
    const int end = edges_before(begin, inner_count - begin, [&](double edge) { return stretch_of(edge) <= stretch; });
    map[stretch] = begin | (end - begin) << 16;
  }
  const T low = sizeof(T) < sizeof(double) ? __double2float_ru(outer.lo) : outer.lo;
  const T high = sizeof(T) < sizeof(double) ? __double2float_rd(outer.hi) : outer.hi;
  count_slots(values, size, outer.slots(), copies, counts, [&](T value, const auto& add) {
    const unsigned entry = map[stretch_of(value)], within = entry >> 16;
    int bin = entry & 0xffff;
    // Some lane of a warp nearly always has one, and few have more.
    const double only_edge = within == 1 ? __ldg(inner + bin) : NAN;
    if (within > 1) bin = edges_before(bin, within, [&](double edge) { return edge <= value; });
    bin += only_edge <= value;
    add(value < low ? outer.below() : value <= high ? bin : value > high ? outer.above() : outer.nan());
  });
}

/// For more slots than shared memory holds. Atomics on one global address take turns, so the first slots that a block
/// meets, which the popular ones will be among, are counted in a cache in shared memory.
template <class T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    count_through_cache(const T* values, Index size, Binning binning, Count* counts) {
  constexpr int entries = 1 << cache_bits;
  constexpr unsigned unclaimed = ~0U;
  __shared__ unsigned owners[entries];
  __shared__ unsigned cached[entries];
  fill_shared(owners, entries, unclaimed);
  fill_shared(cached, entries, 0);
  __syncthreads();

  unsigned run_slot = 0;
  unsigned run_length = 0;
  const auto end_run = [&] {
    if (run_length == 0) return;
    const unsigned entry = run_slot * 0x9e3779b9U >> (32 - cache_bits);
    const unsigned owner = atomicCAS(owners + entry, unclaimed, run_slot);
    if (owner == unclaimed || owner == run_slot) {
      atomicAdd(cached + entry, run_length);
    } else {
      atomicAdd(counts + run_slot, run_length);
    }
  };
  sweep(values, size, [&](T value) {
    const unsigned slot = binning.slot(static_cast<double>(value));
    if (slot != run_slot) {
      end_run();
      run_slot = slot;
      run_length = 0;
    }
    ++run_length;
  });
  end_run();
  __syncthreads();

  for (int entry = threadIdx.x; entry < entries; entry += block_threads) {
    if (cached[entry] != 0) atomicAdd(counts + owners[entry], cached[entry]);
  }
}

int copies_within(const Gpu& gpu, Index copy_bytes, int other_bytes = 0) {
  const int table_bytes = std::min(preferred_table_bytes, gpu.info().shared_bytes_per_block) - other_bytes;
  int copies = warp_size;
  while (copies > 1 && copies * copy_bytes > table_bytes) copies /= 2;
  return copies;
}

}  // namespace

bool try_counting(const Gpu& gpu, exact::Operand values, Index size, const Slots& slots, std::int64_t* counts) {
  constexpr int map_bytes = sizeof(unsigned) << map_bits;
  const Index copy_bytes = slots.outer.slots() * Index{sizeof(unsigned)};
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(values.data) % tile_alignment == 0;
  if (!is_aligned || copy_bytes + map_bytes > gpu.info().shared_bytes_per_block) return false;
  const int copies = copies_within(gpu, copy_bytes, map_bytes);
  return visit(values.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      launch_sweep(gpu, "histogram", count_between_edges<T>, size * sizeof(T), copies * copy_bytes,
                   static_cast<const T*>(values.data), size, slots, copies, reinterpret_cast<Count*>(counts));
    }
    return std::is_floating_point_v<T>;
  });
}

void count(const Gpu& gpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts) {
  auto* totals = reinterpret_cast<Count*>(counts);
  const Index bytes = size * size_of(dtype);
  const Index copy_bytes = binning.slots() * Index{sizeof(unsigned)};
  const int copies = copies_within(gpu, copy_bytes);
  const Index sweeps = ceil_div(binning.slots(), gpu.info().shared_bytes_per_block / Index{sizeof(unsigned)});

  visit(dtype, [&]<class T>(T) {
    const auto* typed = static_cast<const T*>(values);
    if constexpr (sizeof(T) == 1) {
      launch_sweep(gpu, "histogram", count_bytes, bytes, 64 * kibibyte, static_cast<const std::uint8_t*>(values),
                   dtype == DType::int8, size, binning, totals);
    } else if (sweeps == 1) {
      launch_sweep(gpu, "histogram", count_in_table<T>, bytes, copies * copy_bytes, typed, size, binning, copies,
                   totals);
    } else if (sweeps <= most_sweeps) {
      for (const Range some : balanced_parts(binning.slots(), sweeps))
        launch_sweep(gpu, "histogram", count_some_slots<T>, bytes, some.size() * Index{sizeof(unsigned)}, typed, size,
                     binning, some, totals);
    } else {
      launch_sweep(gpu, "histogram", count_through_cache<T>, bytes, 0, typed, size, binning, totals);
    }
  });
}

}  // namespace rankfold::histogram
