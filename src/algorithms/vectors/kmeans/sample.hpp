#pragma once

#include "io/arrays/memory.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// One row from each of so many equal runs of those that are not null. A rank keeps those of its own share: on the
/// job's device, unless they would crowd it.
class RowSample : NonCopyable {
 public:
  /// Collective. `is_null` may be empty.
  RowSample(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index count, std::uint64_t seed);

  const io::Source& source() const { return *source_; }
  Index row_bytes() const { return row_bytes_; }
  Range own() const { return shares_[job_.rank()]; }

  /// Collective. Gives every rank some of its rows, whose numbers ascend.
  Buffer<std::byte> gather(const std::vector<Index>& rows) const;
  /// Collective.
  std::vector<Index> rows_of_zeros() const;

 private:
  /// Packs the listed rows, of which the one at `values` has the number `first`.
  void move_rows(const Device& from, const std::byte* values, Index first, const std::vector<Index>& listed,
                 const Device& to, std::byte* packed) const;

  Job& job_;
  Index row_bytes_;
  std::vector<Range> shares_;
  Cpu host_;
  const Device* home_ = nullptr;
  Buffer<std::byte> values_;
  std::optional<io::MemorySource> source_;
};

}  // namespace rankfold::algorithms
