#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_run_length_encode.cuh>

#include "core/gpu/cuda_for_each.cuh"
#include "kernels/search/members.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const search::ListMembers&);

namespace search {
namespace {

constexpr const char* doing = "sorting rows by label";

struct LabelSort {
  LabelSort(const Gpu& gpu, Index* row_numbers, Index rows, Scratch& memory)
      : count(static_cast<int>(rows)),
        labels(memory.take<Index>(rows), memory.take<Index>(rows)),
        lengths(memory.take<Index>(rows)),
        numbers(row_numbers, lengths),
        run_count(memory.take<Index>(1)) {
    sort(gpu);
    find_runs(gpu);
    work = memory.take<std::byte>(static_cast<Index>(std::max(sort_bytes, run_bytes)));
  }

  /// Without `work`, these only measure that.
  void sort(const Gpu& gpu) {
    check_cuda(cub::DeviceRadixSort::SortPairs(work, sort_bytes, labels, numbers, count, 0, 64, gpu.stream()), doing);
  }
  void find_runs(const Gpu& gpu) {
    check_cuda(cub::DeviceRunLengthEncode::Encode(work, run_bytes, labels.Current(), labels.Alternate(), lengths,
                                                  run_count, count, gpu.stream()),
               doing);
  }

  int count;
  cub::DoubleBuffer<Index> labels;
  /// Of the runs, once the numbers no longer need it.
  Index* lengths;
  cub::DoubleBuffer<Index> numbers;
  Index* run_count;
  void* work = nullptr;
  std::size_t sort_bytes = 0, run_bytes = 0;
};

}  // namespace

Index label_sorting_bytes(const Gpu& gpu, Index rows) {
  Scratch measure;
  const LabelSort unused(gpu, nullptr, rows, measure);
  return measure.used();
}

std::vector<LabelRun> sort_by_label(const Gpu& gpu, topk::Labels labels, std::span<Index> numbers, Scratch scratch) {
  LabelSort memory(gpu, numbers.data(), std::ssize(numbers), scratch);
  for_each(gpu, memory.count, [labels, rows = numbers.data(), keys = memory.labels.Current()] __device__(Index place) {
    keys[place] = labels[rows[place]];
  });
  memory.sort(gpu);
  if (memory.numbers.Current() != numbers.data())
    gpu.copy(numbers.data(), memory.numbers.Current(), memory.count * Index{sizeof(Index)});
  memory.find_runs(gpu);
  const Index count = gpu.fetch(memory.run_count, 1).front();
  const std::vector<Index> found = gpu.fetch(memory.labels.Alternate(), count),
                           lengths = gpu.fetch(memory.lengths, count);
  std::vector<LabelRun> runs;
  for (Index run = 0, begin = 0; run < count; begin += lengths[run++])
    runs.push_back({found[run], {begin, begin + lengths[run]}});
  return runs;
}

}  // namespace search
}  // namespace rankfold
