#pragma once

#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

void check(const StatsOptions& options);
StatsResult stats(Job& job, const Input& input, const StatsOptions& options);

}  // namespace rankfold::algorithms
