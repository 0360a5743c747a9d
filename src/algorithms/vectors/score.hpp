#pragma once

#include "kernels/score/score.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Scored : ScoreResult {
  /// An input that was not int8.
  struct Quantised {
    std::string role;
    std::string name;
    DType dtype;
  };

  score::Layout layout;
  std::vector<Quantised> quantised;
  /// With `top`, the best match of each of the first few probes.
  std::vector<score::Match> first_matches;
  bool splits_probes = false;
};

void check(const ScoreOptions& options);
Scored score(Job& job, const Input& gallery, const Input& probes, const ScoreOptions& options);

}  // namespace rankfold::algorithms
