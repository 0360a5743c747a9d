#pragma once

#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

void check(Pattern kind, const GenerateOptions& options);
GenerateResult generate(Job& job, Pattern kind, const GenerateOptions& options);

}  // namespace rankfold::algorithms
