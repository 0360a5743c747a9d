#pragma once

#include <vector>

#include "core/index.hpp"

namespace rankfold::comm {

/// A set of rows, as ascending ranges that neither touch nor overlap.
class RowSet {
 public:
  RowSet() = default;
  explicit RowSet(Range rows) { add(rows); }

  /// Returns false, and changes nothing, if the set already has any of `rows`.
  bool add(Range rows);

  const std::vector<Range>& ranges() const { return ranges_; }
  Index size() const;

  /// The rows of [0, count) that are not in the set.
  RowSet complement(Index count) const;
  /// One of `parts` consecutive subsets whose sizes differ by at most one.
  RowSet balanced_part(Index parts, Index part) const;

 private:
  std::vector<Range> ranges_;
};

}  // namespace rankfold::comm
