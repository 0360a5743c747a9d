#pragma once

// The jobs whose whole interface is a function or two.

#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Added : AddResult {
  DType first;
  DType second;
  Shape shape;
};

void check(const AddOptions& options);
Added add(Job& job, const Input& first, const Input& second, const AddOptions& options);

DotResult dot(Job& job, const Input& first, const Input& second);

void check(Pattern kind, const GenerateOptions& options);
GenerateResult generate(Job& job, Pattern kind, const GenerateOptions& options);

/// What `recur` takes where neither an option nor an input's shape says.
struct RecurDefaults {
  static constexpr Index lanes = 32;
  static constexpr Index steps = 1024;
  static constexpr Index chains = 1;
  static constexpr std::uint64_t seed = 0;
  static constexpr Index every = 1;
};

void check(const RecurOptions& options);
RecurResult recur(Job& job, const RecurOptions& options);

}  // namespace rankfold::algorithms
