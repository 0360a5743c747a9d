#pragma once

#include "algorithms/vectors/blocks.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Searched : SearchResult {
  Index dims = 0;
  /// With `top`, the best match of each of the first few probes.
  std::vector<topk::Match> first_matches;
  bool splits_probes = false;
};

/// With no probes, the gallery meets itself.
void check(const SearchOptions& options, bool has_probes);
Searched search(Job& job, const Input& gallery, const Input& probes, const SearchOptions& options);

}  // namespace rankfold::algorithms
