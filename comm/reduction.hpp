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

/// For a state of rows that merge one by one. Rank r is left with the merge of only the bytes `parts[r]`.
struct ReduceScatter {
  Combine combine;
  std::vector<Range> parts;
};

/// Only exact merges, whose order does not matter, keep the output the same for any number of ranks.
using Merge = std::variant<Reduction, Combine, ReduceScatter>;

/// Null for a Reduction.
inline const Combine* combine_of(const Merge& how) {
  const auto* scatter = std::get_if<ReduceScatter>(&how);
  return scatter ? &scatter->combine : std::get_if<Combine>(&how);
}

}  // namespace rankfold::comm
