#include <atomic>
#include <mutex>
#include <numeric>
#include <span>

#include "core/parallel.hpp"
#include "core/simd.hpp"
#include "kernels/sums/sums.hpp"

namespace rankfold::sums {
namespace {

constexpr Index turn_values = Index{1} << 17;

/// Shows `take` a row's values, as float32 or float64.
template <class Take>
void with_row(const Rows& rows, Index row, std::vector<double>& room, const Take& take) {
  if (rows.values.dtype == DType::float32)
    return take(static_cast<const float*>(rows.values.data) + row * rows.columns);
  take(exact::elements_as(rows.values, {row * rows.columns, (row + 1) * rows.columns}, room.data()));
}

struct Order {
  Order(Index row_count, Index labels, Scratch& memory)
      : ends(memory.take<Index>(labels + 1)), rows(memory.take<int>(row_count)) {}

  Index* ends;
  int* rows;
};

}  // namespace

void find_peaks(const Cpu& cpu, const Rows& rows, Index* keys) {
  std::mutex mutex;
  parallel_for(cpu.threads(), rows.count, ceil_div(turn_values, rows.columns), [&](Range part, int) {
    std::vector<double> room(rows.columns);
    std::vector<Index> own(rows.columns);
    vectorised([&, peaks = own.data(), columns = rows.columns](auto) {
      for (Index row = part.begin; row < part.end; ++row) {
        with_row(rows, row, room, [&](const auto* values) {
          for (Index i = 0; i < columns; ++i)
            peaks[i] = std::max(peaks[i], static_cast<Index>(magnitude_key<double>(values[i])));
        });
      }
    });
    const std::scoped_lock lock(mutex);
    for (Index i = 0; i < rows.columns; ++i) keys[i] = std::max(keys[i], own[i]);
  });
}

Index adding_bytes(const Cpu& /*cpu*/, Index rows, Index labels) {
  Scratch measure;
  const Order unused(rows, labels, measure);
  return measure.used();
}

// The rows are sorted by label, so that a thread shares only its first label and its last with others.
void add(const Cpu& cpu, const Rows& rows, const Table& table, Scratch scratch) {
  const Order order(rows.count, table.labels, scratch);
  std::fill_n(order.ends, table.labels + 1, 0);
  for (Index row = 0; row < rows.count; ++row) order.ends[rows.labels[row] + 1] += rows.labels[row] >= 0;
  for (Index label = 0; label < table.labels; ++label) table.words[label] += order.ends[label + 1];
  if (table.columns == 0) return;
  std::partial_sum(order.ends, order.ends + table.labels + 1, order.ends);
  for (Index row = 0; row < rows.count; ++row) {
    if (rows.labels[row] >= 0) order.rows[order.ends[rows.labels[row]]++] = static_cast<int>(row);
  }

  const Index columns = table.columns;
  parallel_for(cpu.threads(), order.ends[table.labels], ceil_div(turn_values, columns), [&](Range part, int) {
    std::vector<double> room(columns);
    std::vector<Index> shared(2 * columns);
    vectorised([&, table = table, columns = columns](auto) {
      for (Index first = part.begin, end = 0; first < part.end; first = end) {
        const Index label = rows.labels[order.rows[first]];
        end = std::min(order.ends[label], part.end);
        const bool is_shared = first == part.begin || end == part.end;
        Index* sums = is_shared ? shared.data() : table.highs(label);
        for (const int row : std::span(order.rows + first, order.rows + end)) {
          const double unit = rows.weights ? rows.weights[2 * Index{row}] : 1;
          const double weight = rows.weights ? rows.weights[2 * Index{row} + 1] : 1;
          with_row(rows, row, room, [&](const auto* values) {
#pragma omp simd
            for (Index i = 0; i < columns; ++i) {
              const Limbs limbs = table.limbs_of(values[i] * unit * weight, table.factors[i]);
              sums[i] += limbs.high;
              sums[columns + i] += limbs.low;
            }
          });
        }
        for (Index i = 0; is_shared && i < 2 * columns; ++i)
          std::atomic_ref(table.highs(label)[i]).fetch_add(std::exchange(sums[i], 0), std::memory_order_relaxed);
      }
    });
  });
}

}  // namespace rankfold::sums
