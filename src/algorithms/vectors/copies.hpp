#pragma once

// A set with many copies of a few rows, as empty or failed inputs leave them, has pairs beyond counting one by one.
// So all but two copies of each are left out of the search, and those two stand for them.

#include "kernels/topk/pairs.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

class Copies {
 public:
  /// Collective. Looks at a sample, and at all the rows only if it shows many copies.
  Copies(Job& job, const io::Source& rows);

  bool are_many() const { return !pattern_of_.empty(); }
  /// What `leave_out` takes.
  Index bytes() const { return std::ssize(kept_) * (row_bytes_ + Index{sizeof(topk::Multiplicity)}); }

  /// Collective. The other rows, which every rank holds while this lives.
  std::shared_ptr<const io::Source> leave_out();
  const topk::Multiplicity* multiplicities() const { return on_device_.data(); }
  /// Each row's group, from a flat forest of the rows that were kept.
  std::vector<Index> groups_of_all(const std::vector<Index>& roots) const;

 private:
  std::string frequent_rows() const;
  void match(const std::string& patterns);

  Job& job_;
  const io::Source& rows_;
  Index dims_, row_bytes_;
  /// For each row.
  std::vector<std::int32_t> pattern_of_;
  /// For each that is kept.
  std::vector<Index> kept_;
  std::vector<topk::Multiplicity> multiplicities_;
  /// For each pattern, the place of its second copy among those.
  std::vector<Index> seconds_;
  Buffer<std::byte> values_;
  Buffer<topk::Multiplicity> on_device_;
};

}  // namespace rankfold::algorithms
