#pragma once

#include "io/source.hpp"
#include "kernels/denoise/arithmetic.hpp"

namespace rankfold::algorithms {

/// A table with a signal in each column, as it repeats without end: read from some place in its period on.
class ContinuedSignals final : public io::Source {
 public:
  /// The first `length` samples of `table` count. The view has `samples`, of which the first is at the place `origin`.
  ContinuedSignals(const io::Source& table, Index length, denoise::Extension<Index> extension, Index origin,
                   Index samples);

  bool is_plain() const override { return true; }
  void read(Range elements, std::byte* destination) const override;

 private:
  /// As many as lie together in the table. Returns how many that is.
  Index read_some(Range elements, std::byte* destination) const;

  const io::Source& table_;
  Index length_;
  denoise::Extension<Index> extension_;
  Index origin_;
};

}  // namespace rankfold::algorithms
