#pragma once

#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

void check(const AlignOptions& options);
AlignResult align(Job& job, const Input& moving, const Input& reference, const AlignOptions& options);

}  // namespace rankfold::algorithms
