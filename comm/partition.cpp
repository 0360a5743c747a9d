#include "comm/partition.hpp"

#include <algorithm>

namespace rankfold::comm {

bool RowSet::add(Range rows) {
  if (rows.empty()) return true;
  auto after = std::partition_point(ranges_.begin(), ranges_.end(), [&](Range held) { return held.end <= rows.begin; });
  if (after != ranges_.end() && after->begin < rows.end) return false;
  if (after != ranges_.end() && after->begin == rows.end) {
    rows.end = after->end;
    after = ranges_.erase(after);
  }
  if (after != ranges_.begin() && after[-1].end == rows.begin) {
    after[-1].end = rows.end;
  } else {
    ranges_.insert(after, rows);
  }
  return true;
}

Index RowSet::size() const {
  Index rows = 0;
  for (const Range range : ranges_) rows += range.size();
  return rows;
}

RowSet RowSet::complement(Index count) const {
  RowSet gaps;
  Index next = 0;
  for (const Range range : ranges_) {
    gaps.add({next, range.begin});
    next = range.end;
  }
  gaps.add({next, count});
  return gaps;
}

RowSet RowSet::balanced_part(Index parts, Index part) const {
  const Range wanted = rankfold::balanced_part(size(), parts, part);
  RowSet subset;
  Index passed = 0;
  for (const Range range : ranges_) {
    const Index shift = range.begin - passed;
    subset.add({std::max(range.begin, wanted.begin + shift), std::min(range.end, wanted.end + shift)});
    passed += range.size();
  }
  return subset;
}

}  // namespace rankfold::comm
