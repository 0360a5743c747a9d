#include <mutex>
#include <numeric>
#include <span>

#include "core/atomics.hpp"
#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/sums/sums.hpp"

namespace rankfold::sums {
namespace {

constexpr Index turn_values = Index{1} << 17, batch_values = 2048, most_private_words = Index{1} << 16;

/// Shows `take` a row's values, as float32 or float64.
template <class Take>
void with_row(const Rows& rows, Index row, std::vector<double>& room, const Take& take) {
  if (rows.values.dtype == DType::float32)
    return take(static_cast<const float*>(rows.values.data) + row * rows.columns);
  take(exact::elements_as(rows.values, {row * rows.columns, (row + 1) * rows.columns}, room.data()));
}

/// `sums` are the high limbs, and then the low ones.
template <class T>
void add_row(const Rows& rows, Index row, const T* values, const Table& table, Index* sums) {
  const double unit = rows.weights ? rows.weights[2 * row] : 1, weight = rows.weights ? rows.weights[2 * row + 1] : 1;
  const Table own = table;  // a copy that the stores cannot alias
#pragma omp simd
  for (Index i = 0; i < own.columns; ++i) {
    const Limbs limbs = own.limbs_of(values[i] * unit * weight, own.factors[i]);
    sums[i] += limbs.high;
    sums[own.columns + i] += limbs.low;
  }
}

void add_shared(Index* words, std::span<Index> own) {
  for (Index& word : own) fetch_add(words++, std::exchange(word, 0));
}

/// For a table that stays in the cache, each thread has its own, and takes its rows as they come.
void add_privately(const Cpu& cpu, const Rows& rows, const Table& table) {
  const Index columns = table.columns, batch = ceil_div(batch_values, columns);
  parallel_for(cpu.threads(), rows.count, ceil_div(rows.count, cpu.threads()), [&](Range part, int) {
    std::vector<double> room(batch * columns);
    std::vector<Index> words(Table::word_count(table.labels, columns));
    Table own = table;
    own.words = words.data();
    vectorised([&](auto) {
      for (Index first = part.begin; first < part.end; first += batch) {
        const Index end = std::min(first + batch, part.end);
        const double* values = exact::elements_as(rows.values, {first * columns, end * columns}, room.data());
        for (Index row = first; row < end; ++row, values += columns) {
          if (rows.labels[row] < 0) continue;
          ++own.words[rows.labels[row]];
          add_row(rows, row, values, own, own.highs(rows.labels[row]));
        }
      }
    });
    add_shared(table.words, words);
  });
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

void add(const Cpu& cpu, const Rows& rows, const Table& table, Scratch scratch) {
  const bool is_small = Table::word_count(table.labels, table.columns) <= most_private_words;
  if (is_small && table.columns > 0 && rows.count >= 8 * table.labels * cpu.threads())
    return add_privately(cpu, rows, table);

  // The rows are sorted by label, so that a thread shares only its first label and its last with others.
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
    vectorised([&](auto) {
      for (Index first = part.begin, end = 0; first < part.end; first = end) {
        const Index label = rows.labels[order.rows[first]];
        end = std::min(order.ends[label], part.end);
        const bool is_shared = first == part.begin || end == part.end;
        Index* sums = is_shared ? shared.data() : table.highs(label);
        for (const int row : std::span(order.rows + first, order.rows + end))
          with_row(rows, row, room, [&](const auto* values) { add_row(rows, row, values, table, sums); });
        if (is_shared) add_shared(table.highs(label), shared);
      }
    });
  });
}

}  // namespace rankfold::sums
