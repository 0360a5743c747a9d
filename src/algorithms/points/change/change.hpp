#pragma once

#include "algorithms/points/change/map.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Changed : ChangeResult {
  std::string after_name, before_name;
  /// If it was asked for.
  ChangeMap map;
};

void check(const ChangeOptions& options);
Changed change(Job& job, const Input& after, const Input& before, const ChangeOptions& options, bool mapped = false);

}  // namespace rankfold::algorithms
