#pragma once

// Brings sums up to date where few rows have changed their label. Integers lose nothing by that.

#include "core/atomics.hpp"
#include "kernels/sums/sums.hpp"

namespace rankfold::sums {

/// So many steps for each row, which share out its columns. A row that is left out must have been so before.
struct MoveRows {
  static constexpr Index steps = 8;

  Rows rows;
  const Index* old_labels;
  Table table;

  RANKFOLD_HD void operator()(Index step) const {
    const Index row = step / steps, from = old_labels[row], to = rows.labels[row];
    if (from == to) return;
    const auto move = [](Index* source, Index* target, Index amount) {
      if (amount == 0) return;
      fetch_add(source, -amount);
      fetch_add(target, amount);
    };
    move(table.words + from, table.words + to, step % steps == 0);
    visit(rows.values.dtype, [&]<class T>(T) {
      const T* values = static_cast<const T*>(rows.values.data) + row * rows.columns;
      constexpr int at_once = 8;
      for (Index first = step % steps; first < table.columns; first += at_once * steps) {
        Limbs limbs[at_once];
        for (int i = 0; i < at_once; ++i) {
          const Index column = std::min(first + i * steps, table.columns - 1);
          limbs[i] = table.limbs_of(rows.weighted(row, static_cast<double>(values[column])), table.factors[column]);
        }
        for (int i = 0; i < at_once; ++i) {
          const Index column = first + i * steps;
          if (column >= table.columns) break;
          move(table.highs(from) + column, table.highs(to) + column, limbs[i].high);
          move(table.lows(from) + column, table.lows(to) + column, limbs[i].low);
        }
      }
    });
  }
};

/// A step for each word of two tables.
struct AddWords {
  const Index* from;
  Index* into;

  RANKFOLD_HD void operator()(Index word) const { into[word] += from[word]; }
};

}  // namespace rankfold::sums
