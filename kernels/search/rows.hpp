#pragma once

// Simple steps on whole rows.

#include "core/for_each.hpp"
#include "kernels/search/arithmetic.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::search {

/// Rows as the kernels read them.
struct Stored {
  const void* values;
  DType dtype;
  Index count;
  Index dims;
  /// What each is multiplied by, if they are scaled.
  const double* units = nullptr;

  RANKFOLD_HD double unit(Index row) const { return units ? units[row] : 1; }
  RANKFOLD_HD double at(Index row, Index dim) const {
    const Index element = row * dims + dim;
    return unit(row) *
           visit(dtype, [&]<class T>(T) { return static_cast<double>(static_cast<const T*>(values)[element]); });
  }
};

enum class RowKind : std::uint8_t { finite, null, faulty };

/// A null row is all NaN.
struct ClassifyRows {
  Stored rows;
  RowKind* kinds;

  RANKFOLD_HD void operator()(Index row) const {
    Index finite = 0, nan = 0;
    visit(rows.dtype, [&]<class T>(T) {
      for (Index dim = 0; dim < rows.dims; ++dim) {
        const auto value = static_cast<double>(static_cast<const T*>(rows.values)[row * rows.dims + dim]);
        finite += std::isfinite(value);
        nan += std::isnan(value);
      }
    });
    kinds[row] = finite == rows.dims ? RowKind::finite : nan == rows.dims ? RowKind::null : RowKind::faulty;
  }
};

/// Gives each row the two weights that make its length 1, as sums::Rows takes them.
struct WeighRows {
  Stored rows;
  double* weights;

  RANKFOLD_HD void operator()(Index row) const {
    visit(rows.dtype, [&]<class T>(T) {
      const T* values = static_cast<const T*>(rows.values) + row * rows.dims;
      double peak = 0, squares = 0;
      for (Index dim = 0; std::is_same_v<T, double> && dim < rows.dims; ++dim)
        peak = std::max(peak, std::fabs(static_cast<double>(values[dim])));
      const double unit = weights[2 * row] = unit_for(peak);
      for (Index dim = 0; dim < rows.dims; ++dim) {
        const double value = static_cast<double>(values[dim]) * unit;
        squares = add_product(squares, value, value);
      }
      weights[2 * row + 1] = squares > 0 ? 1 / std::sqrt(squares) : 0;
    });
  }
};

/// Packs the rows whose numbers are listed. Row 0 at `rows` has the number `first`.
struct ListedRows {
  const void* rows;
  Index first;
  const Index* numbers;
  Index count, row_bytes;
};
void pack(const Cpu& cpu, const ListedRows& listed, void* packed);
void pack(const Gpu& gpu, const ListedRows& listed, void* packed);
/// The same for numbers that are on the host.
void pack_rows(const Device& device, const void* rows, Index first, const std::vector<Index>& numbers, Index row_bytes,
               void* packed);

/// The numbers of the rows at some places. Rows that have no `numbers` count from `first`.
struct NumberPlaces {
  const Index* places;
  const Index* numbers;
  Index first;
  Index* found;

  RANKFOLD_HD void operator()(Index i) const { found[i] = numbers ? numbers[places[i]] : first + places[i]; }
};

/// Merges the list of each packed probe, whose indices count packed rows, into the probe's own.
struct UnpackLists {
  topk::Lists packed, lists;
  /// Of the packed ones. The rows may have none.
  const Index* probe_numbers;
  const Index* row_numbers;
  Index first_probe;

  RANKFOLD_HD void operator()(Index probe) const {
    const topk::Lists own = packed.of(probe);
    Index count = 0;
    for (; count < own.top && own.indices[count] >= 0; ++count) {
      if (row_numbers) own.indices[count] = row_numbers[own.indices[count]];
    }
    topk::merge_into(lists.of(probe_numbers[probe] - first_probe), own, count);
  }
};

}  // namespace rankfold::search
