#pragma once

// The step that finds copies of a few rows.

#include <cmath>

#include "core/dtype.hpp"
#include "core/for_each.hpp"

namespace rankfold::search {

/// Says which of the patterns each row is, byte for byte.
struct MatchPatterns {
  /// `extreme` is for a row whose sums may not be finite.
  static constexpr std::int32_t none = -1, extreme = -2;

  const std::byte* rows;
  const std::byte* patterns;
  int count;
  DType dtype;
  Index dims, row_bytes;
  std::int32_t* found;

  RANKFOLD_HD void operator()(Index row) const {
    const std::byte* own = rows + row * row_bytes;
    found[row] = none;
    for (int pattern = 0; pattern < count && found[row] == none; ++pattern) {
      Index same = 0;
      while (same < row_bytes && own[same] == patterns[pattern * row_bytes + same]) ++same;
      if (same == row_bytes) found[row] = pattern;
    }
    visit(dtype, [&]<class T>(T) {
      for (Index i = 0; i < dims; ++i) {
        if (!(fabs(static_cast<double>(reinterpret_cast<const T*>(own)[i])) < 1e100)) found[row] = extreme;
      }
    });
  }
};

}  // namespace rankfold::search
