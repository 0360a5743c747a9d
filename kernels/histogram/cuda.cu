#include <algorithm>

#include "core/gpu/cuda_warp.cuh"
#include "kernels/exact/cuda_sweep.cuh"
#include "kernels/histogram/histogram.hpp"

namespace rankfold::histogram {
namespace {

using exact::launch_sweep, exact::sweep;

constexpr int block_threads = exact::sweep_threads;
constexpr int blocks_per_multiprocessor = blocks_that_fit(block_threads, 2);
/// A table no larger than this leaves room for two blocks on a multiprocessor.
constexpr int preferred_table_bytes = 96 * 1024;
constexpr int cache_bits = 12;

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
template <class T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    count_in_table(const T* values, Index size, Binning binning, int copies, Count* counts) {
  extern __shared__ unsigned table[];
  fill_shared(table, binning.slots() * copies, 0);
  __syncthreads();

  unsigned* own = table + (threadIdx.x & (copies - 1));
  sweep(values, size, [&](T value) { atomicAdd(own + binning.slot(static_cast<double>(value)) * copies, 1U); });
  __syncthreads();

  for (int slot = threadIdx.x; slot < binning.slots(); slot += block_threads) {
    const unsigned total = sum_copies(table + slot * copies, copies);
    if (total != 0) atomicAdd(counts + slot, total);
  }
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

}  // namespace

void count(const Gpu& gpu, const void* values, DType dtype, Index size, const Binning& binning, std::int64_t* counts) {
  auto* totals = reinterpret_cast<Count*>(counts);
  const Index bytes = size * size_of(dtype);
  const Index copy_bytes = binning.slots() * Index{sizeof(unsigned)};
  const int table_bytes = std::min(preferred_table_bytes, gpu.info().shared_bytes_per_block);
  int copies = warp_size;
  while (copies > 1 && copies * copy_bytes > table_bytes) copies /= 2;

  visit(dtype, [&]<class T>(T) {
    const auto* typed = static_cast<const T*>(values);
    if constexpr (sizeof(T) == 1) {
      launch_sweep(gpu, "histogram", count_bytes, bytes, 64 * kibibyte, static_cast<const std::uint8_t*>(values),
                   dtype == DType::int8, size, binning, totals);
    } else if (copy_bytes <= gpu.info().shared_bytes_per_block) {
      launch_sweep(gpu, "histogram", count_in_table<T>, bytes, copies * copy_bytes, typed, size, binning, copies,
                   totals);
    } else {
      launch_sweep(gpu, "histogram", count_through_cache<T>, bytes, 0, typed, size, binning, totals);
    }
  });
}

}  // namespace rankfold::histogram
