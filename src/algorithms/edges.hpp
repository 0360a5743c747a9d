#pragma once

// The edges of a histogram's bins along one axis.

#include "kernels/histogram/binning.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

using Limits = std::pair<double, double>;

struct Edges {
  histogram::Binning outer;
  /// Empty if the bins are equal.
  std::vector<double> listed;

  double operator[](Index edge) const { return listed.empty() ? outer.edge(edge) : listed[edge]; }
  Limits limits() const { return {(*this)[0], (*this)[outer.bins]}; }
};

/// What the options say of them.
struct EdgeRule {
  std::optional<Index> bins;
  std::optional<Limits> range;
  Input listed;
  bool is_logarithmic = false;
  /// Of the options' names.
  std::string prefix;

  void check() const;
  /// Collective. Opens any list, and returns the number of bins.
  Index open(Job& job);
  /// Whether the data need not be read for them.
  bool is_given() const { return range || source; }
  /// Collective. Unless they are given, they span the `found` limits of the array `name`.
  Edges edges(Job& job, std::optional<Limits> found = {}, const std::string& name = {}) const;

  std::shared_ptr<const io::Source> source;
};

}  // namespace rankfold::algorithms
