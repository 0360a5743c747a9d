#pragma once

#include <cstddef>
#include <functional>
#include <variant>
#include <vector>

#include "core/index.hpp"

namespace rankfold::comm {

/// On signed 64-bit integers, element by element. Sums wrap.
enum class Reduction { sum, min, max };

/// Merges some bytes of one state into another, both in device memory.
using Combine = std::function<void(std::byte* into, const std::byte* from, Index bytes)>;

/// For a state of rows that merge one by one. Rank r is left with the merge of only the rows `owners[r]`.
struct ReduceScatter {
  /// It also gets states of fewer rows.
  Combine combine;
  /// The state is one table after another, whose rows have these sizes.
  std::vector<Index> row_bytes;
  std::vector<Range> owners;
};

/// Only exact merges, whose order does not matter, keep the output the same for any number of ranks.
using Merge = std::variant<Reduction, Combine, ReduceScatter>;

/// Null for a Reduction.
inline const Combine* combine_of(const Merge& how) {
  const auto* scatter = std::get_if<ReduceScatter>(&how);
  return scatter ? &scatter->combine : std::get_if<Combine>(&how);
}

}  // namespace rankfold::comm
