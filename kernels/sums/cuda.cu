// A thread takes a few columns of a run of rows. For sums they are sorted by label, so that most runs have only one.

#include <cub/device/device_radix_sort.cuh>

#include "core/gpu/cuda_for_each.cuh"
#include "kernels/sums/moves.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const sums::AddWords&);
template void for_each(const Gpu&, Index, const sums::MoveRows&);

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

template <class T, int width>
struct AddRun {
  Rows rows;
  Table table;
  const unsigned* labels;
  const int* order;

  struct alignas(std::min<std::size_t>(width * sizeof(T), tile_alignment)) Values {
    T at[width];
  };

  __device__ void operator()(Index run, Index part) const {
    constexpr int at_once = 4;
    const bool has_values = table.columns > 0;
    const Index column = part * width;
    const auto* own = reinterpret_cast<const Values*>(static_cast<const T*>(rows.values.data) + column);
    const auto pitch = static_cast<int>(rows.columns / width),
               end = static_cast<int>(min((run + 1) * run_rows, rows.count));
    double factors[width];
    for (int k = 0; k < width; ++k) factors[k] = has_values ? table.factors[column + k] : 0;
    for (int first = run * run_rows; first < end;) {
      const unsigned label = labels[first];
      int last = labels[end - 1] == label ? end : first + 1;
      while (last < end && labels[last] == label) ++last;
      if (label >= table.labels) return;
      if (column == 0) add_to(table.words + label, last - first);
      Limbs sums[width];
      for (; has_values && first < last; first += at_once) {
        int numbers[at_once];
        Values values[at_once];
#pragma unroll
        for (int i = 0; i < at_once; ++i) numbers[i] = order[min(first + i, last - 1)];
#pragma unroll
        for (int i = 0; i < at_once; ++i) values[i] = own[Index{numbers[i]} * pitch];
#pragma unroll
        for (int i = 0; i < at_once * width && first + i / width < last; ++i) {
          const int k = i % width;
          const Limbs limbs = table.limbs_of(
              rows.weighted(numbers[i / width], static_cast<double>(values[i / width].at[k])), factors[k]);
          sums[k] = {sums[k].high + limbs.high, sums[k].low + limbs.low};
        }
      }
#pragma unroll
      for (int k = 0; has_values && k < width; ++k) {
        add_to(table.highs(label) + column + k, sums[k].high);
        add_to(table.lows(label) + column + k, sums[k].low);
      }
      first = last;
    }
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
    const auto add_by = [&]<int width>(std::integral_constant<int, width>) {
      for_each(gpu, ceil_div(rows.count, run_rows), std::max<Index>(table.columns / width, 1),
               AddRun<T, width>{rows, table, order.labels.Current(), order.rows.Current()});
    };
    const bool is_aligned =
        rows.columns % 4 == 0 && reinterpret_cast<std::uintptr_t>(rows.values.data) % tile_alignment == 0;
    is_aligned ? add_by(std::integral_constant<int, 4>()) : add_by(std::integral_constant<int, 1>());
  });
}

}  // namespace rankfold::sums
