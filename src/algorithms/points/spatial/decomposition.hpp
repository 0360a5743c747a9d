#pragma once

// Which rank owns which part of space. Ranks whose rows are compact and evenly shared keep them, as a simulation's do.
// Otherwise space is cut anew, to give each as many rows of all the clouds together.

#include "algorithms/points/spatial/regions.hpp"
#include "kernels/tree/top_tree.hpp"

namespace rankfold::algorithms {

/// A rank's samples of its own rows of the clouds.
template <class T>
struct Sampler {
  /// For so many rows on all ranks.
  Sampler(Job& for_job, Index all_rows);

  /// Rows that are in the device's memory. Those that `shape` the domain extend it.
  void add(const tree::Rows<T>& rows, Index first_index, bool shapes);

  Job& job;
  Index stride;
  std::vector<tree::Sample<T>> samples;
  tree::Box<T> domain = tree::Box<T>::empty();
};

/// In host memory.
template <class T>
struct Decomposition {
  /// Empty if the ranks keep their domains.
  std::vector<tree::Cut<T>> cuts;
  std::vector<tree::TopNode<T>> domains;
  tree::Box<T> own_domain;
  T squared_margin = 0;
  /// With a radius: each rank's part of space and its halo.
  std::vector<tree::TopNode<T>> covers;
};

/// What matters to a query.
struct Reach {
  /// If nothing farther does.
  std::optional<double> radius;
  /// Whether its work is a pair for each point within that.
  bool has_lists = false;
  /// If it is less along x and y.
  std::optional<double> in_plan;
};

/// Collective. With a radius, the queries must have shaped the domains.
template <class T>
Decomposition<T> decompose(const Sampler<T>& sampler, const Reach& reach);

}  // namespace rankfold::algorithms
