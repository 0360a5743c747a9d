#pragma once

// The steps that the CPU's searcher is made of.

#include <array>
#include <vector>

#include "kernels/search/search.hpp"

namespace rankfold::search {

/// Quantises some of the vectors into the codes' first rows, and checks that they are finite. For each it also writes
/// its unit, if they are scaled, and a probe's term.
void quantise(const Cpu& cpu, const Frame& frame, Side side, const Vectors& vectors, Range rows,
              const topk::QuantisedCodes& into, double* units, double* terms);

/// A probe in float64, scaled.
struct WideProbe {
  std::vector<double> values;
  double squares = 0;

  void load(const Vectors& probes, Index dims, Index probe, double unit);
};

/// A few gallery rows in float64, one in each vector lane, so that their sums can be taken in order.
class WideRows {
 public:
  static constexpr int lanes = 16;
  using Keys = std::array<double, lanes>;

  WideRows(Measure measure, Index dims) : measure_(measure), dims_(dims) {}

  /// `rows` count from `first` within the vectors, where `units` start too, if there are any.
  void load(const Vectors& gallery, Index first, const double* units, std::span<const int> rows);
  Keys keys(const WideProbe& probe) const;

 private:
  Measure measure_;
  Index dims_;
  std::vector<Keys> values_;
  Keys squares_{};
};

}  // namespace rankfold::search
