#pragma once

#include "algorithms/edges.hpp"
#include "kernels/histogram/weights.hpp"

namespace rankfold::algorithms {

/// Bins that a pass fills, tile by tile.
class Bins {
 public:
  Bins(const Device& device, const Edges& edges, const histogram::Digits& digits = {});

  void add(exact::Operand values, Index count, std::optional<exact::Operand> weights = {});

  /// They merge by their sum. Without weights they start with the bins' counts.
  Buffer<std::int64_t> limbs;

 private:
  const Device& device_;
  histogram::Binning outer_;
  histogram::Digits digits_;
  Buffer<double> listed_;
};

/// The merged bins, which stay on the device. It must not outlive the job.
class Counted : public HistogramResult {
 public:
  struct Axis {
    std::string name, units;
    Edges edges;
  };

  Counted(Index values, std::vector<Axis> binned, const histogram::Digits& digits, const Device& device,
          Buffer<std::int64_t> limbs);

  /// One, or two if it is joint. The bins are then counted in C order.
  std::vector<Axis> axes;

  const Edges& edges() const { return axes.front().edges; }
  /// Some bins' counts, or sums of weights.
  std::vector<double> heights(Range slots) const;
  double total(Range slots) const;
  /// The farthest from zero.
  double tallest(Range slots) const;

 private:
  std::vector<std::int64_t> limbs_of(Range slots) const;
  template <class Combine>
  double fold(Range slots, Combine combine) const;

  histogram::Digits digits_;
  const Device& device_;
  Buffer<std::int64_t> limbs_;
};

/// With a second array it is joint.
void check(const Input& second, const HistogramOptions& options);
Counted histogram(Job& job, const Input& first, const Input& second, const HistogramOptions& options);

}  // namespace rankfold::algorithms
