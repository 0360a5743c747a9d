#pragma once

#include "kernels/histogram/weights.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Edges {
  histogram::Binning outer;
  /// Empty if the bins are equal.
  std::vector<double> listed;

  double operator[](Index edge) const { return listed.empty() ? outer.edge(edge) : listed[edge]; }
};

/// Collective. Those of `bin_edges` if it is open, or else those that the options' range gives.
Edges given_edges(Job& job, const HistogramOptions& options, const io::Source* bin_edges);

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
  Counted(const io::Source& data, Edges edges, const histogram::Digits& digits, const Device& device,
          Buffer<std::int64_t> limbs);

  const std::string& name() const { return name_; }
  const Edges& edges() const { return edges_; }
  /// Some bins' counts, or sums of weights.
  std::vector<double> heights(Range slots) const;
  double total(Range slots) const;
  /// The farthest from zero.
  double tallest(Range slots) const;

 private:
  std::vector<std::int64_t> limbs_of(Range slots) const;
  template <class Combine>
  double fold(Range slots, Combine combine) const;

  std::string name_;
  Edges edges_;
  histogram::Digits digits_;
  const Device& device_;
  Buffer<std::int64_t> limbs_;
};

void check(const HistogramOptions& options);
Counted histogram(Job& job, const Input& input, const HistogramOptions& options);

}  // namespace rankfold::algorithms
