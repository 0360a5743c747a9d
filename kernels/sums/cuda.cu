// A thread takes one column of a run of rows. For sums they are sorted by label, so that most runs have only one.

#include <cub/device/device_radix_sort.cuh>

#include "core/gpu/cuda_for_each.cuh"
#include "kernels/sums/counts.hpp"
#include "kernels/sums/sums.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const sums::StartLists&);
template void for_each(const Gpu&, Index, const sums::TotalCounts&);

}  // namespace rankfold

namespace rankfold::sums {
namespace {

constexpr Index run_rows = 64;

__device__ void add_to(Index* sum, Index amount) {
  if (amount != 0) atomicAdd(reinterpret_cast<unsigned long long*>(sum), amount);
}

struct Order {
  Order(const Gpu& gpu, Index row_count, Index label_count, Scratch& memory)
      : count(static_cast<int>(row_count)),
        bits(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(label_count)))),
        labels(memory.take<unsigned>(count), memory.take<unsigned>(count)),
        rows(memory.take<int>(count), memory.take<int>(count)) {
    sort(gpu);
    work = memory.take<std::byte>(static_cast<Index>(work_bytes));
  }

  /// Without `work`, it only measures that.
  void sort(const Gpu& gpu) {
    check_cuda(cub::DeviceRadixSort::SortPairs(work, work_bytes, labels, rows, count, 0, bits, gpu.stream()),
               "sorting rows by label");
  }

  int count, bits;
  cub::DoubleBuffer<unsigned> labels;
  cub::DoubleBuffer<int> rows;
  void* work = nullptr;
  std::size_t work_bytes = 0;
};

struct NumberRows {
  const Index* given;
  Index left_out;
  unsigned* labels;
  int* rows;

  __device__ void operator()(Index row) const {
    labels[row] = static_cast<unsigned>(given[row] < 0 ? left_out : given[row]);
    rows[row] = static_cast<int>(row);
  }
};

template <class T>
struct AddRun {
  Rows rows;
  Table table;
  const unsigned* labels;
  const int* order;

  __device__ void operator()(Index run, Index column) const {
    constexpr int at_once = 8;
    const bool has_values = table.columns > 0;
    const double factor = has_values ? table.factors[column] : 0;
    const Index end = min((run + 1) * run_rows, rows.count);
    Index label = labels[run * run_rows], count = 0;
    Limbs sum;
    const auto flush = [&] {
      if (label < table.labels && column == 0) add_to(table.words + label, count);
      if (label < table.labels && has_values) add_to(table.highs(label) + column, sum.high);
      if (label < table.labels && has_values) add_to(table.lows(label) + column, sum.low);
    };
    for (Index first = run * run_rows; first < end; first += at_once) {
      double values[at_once] = {};
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const Index row = order[min(first + i, end - 1)];
        if (has_values)
          values[i] = rows.weighted(
              row, static_cast<double>(static_cast<const T*>(rows.values.data)[row * rows.columns + column]));
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (first + i >= end) break;
        if (labels[first + i] != label) {
          flush();
          label = labels[first + i];
          count = 0;
          sum = {};
        }
        const Limbs limbs = table.limbs_of(values[i], factor);
        sum = {sum.high + limbs.high, sum.low + limbs.low};
        ++count;
      }
    }
    flush();
  }
};

struct RaisePeak {
  Rows rows;
  unsigned long long* keys;

  __device__ void operator()(Index run, Index column) const {
    unsigned long long peak = 0;
    visit(rows.values.dtype, [&]<class T>(T) {
      const T* values = static_cast<const T*>(rows.values.data) + column;
#pragma unroll 8
      for (Index row = run * run_rows; row < min((run + 1) * run_rows, rows.count); ++row)
        peak = max(peak, magnitude_key(static_cast<double>(values[row * rows.columns])));
    });
    if (peak > keys[column]) atomicMax(keys + column, peak);
  }
};

}  // namespace

void find_peaks(const Gpu& gpu, const Rows& rows, Index* keys) {
  for_each(gpu, ceil_div(rows.count, run_rows), rows.columns,
           RaisePeak{rows, reinterpret_cast<unsigned long long*>(keys)});
}

Index adding_bytes(const Gpu& gpu, Index rows, Index labels) {
  Scratch measure;
  const Order unused(gpu, rows, labels, measure);
  return measure.used();
}

void add(const Gpu& gpu, const Rows& rows, const Table& table, Scratch scratch) {
  Order order(gpu, rows.count, table.labels, scratch);
  for_each(gpu, rows.count, NumberRows{rows.labels, table.labels, order.labels.Current(), order.rows.Current()});
  order.sort(gpu);
  visit(rows.values.dtype, [&]<class T>(T) {
    for_each(gpu, ceil_div(rows.count, run_rows), std::max<Index>(table.columns, 1),
             AddRun<T>{rows, table, order.labels.Current(), order.rows.Current()});
  });
}

}  // namespace rankfold::sums
