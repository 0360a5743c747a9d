#include <cub/device/device_radix_sort.cuh>

#include <bit>

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_launch.cuh"
#include "kernels/topk/pairs.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const topk::CountFollowers&);
template void for_each(const Gpu&, Index, const topk::FindRoots&);

}  // namespace rankfold

namespace rankfold::topk {
namespace {

struct SortingMemory {
  SortingMemory(const Gpu& gpu, const PairTable& table, Index pair_count, Scratch& memory)
      : count(static_cast<int>(pair_count)),
        keys(table.keys, memory.take<Index>(count)),
        values(table.values, memory.take<double>(count)),
        pairs(memory.take<Index>(2 * pair_count)) {
    sort(gpu, 64);
    work = memory.take<std::byte>(static_cast<Index>(work_bytes));
  }

  /// Without `work`, it only measures that.
  void sort(const Gpu& gpu, int key_bits) {
    check_cuda(cub::DeviceRadixSort::SortPairs(work, work_bytes, keys, values, count, 0, key_bits, gpu.stream()),
               "sorting pairs");
  }

  int count;
  cub::DoubleBuffer<Index> keys;
  cub::DoubleBuffer<double> values;
  Index* pairs;
  void* work = nullptr;
  std::size_t work_bytes = 0;
};

}  // namespace

Index sorting_bytes(const Gpu& gpu, Index count) {
  Scratch measure;
  const SortingMemory unused(gpu, {}, count, measure);
  return measure.used();
}

SortedPairs sort(const Gpu& gpu, const PairCollector& found, Index probes, Index count, Scratch scratch) {
  SortingMemory memory(gpu, found.table, count, scratch);
  memory.sort(gpu, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(probes * found.rows))));
  for_each(gpu, count, [found, keys = memory.keys.Current(), pairs = memory.pairs] __device__(Index pair) {
    pairs[2 * pair] = found.first_probe + keys[pair] / found.rows;
    pairs[2 * pair + 1] = keys[pair] % found.rows;
  });
  return {memory.pairs, memory.values.Current()};
}

void clear(const Gpu& gpu, Forest forest, Index rows) {
  for_each(gpu, rows, [=] __device__(Index row) { forest.parents[row] = row; });
}

void merge(const Gpu& gpu, Forest into, Forest from, Index rows) {
  for_each(gpu, rows, [=] __device__(Index row) { into.join(row, from.parents[row]); });
}

}  // namespace rankfold::topk
