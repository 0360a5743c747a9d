#pragma once

#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

void check(const KmeansOptions& options);
KmeansResult kmeans(Job& job, const Input& data, const KmeansOptions& options);

}  // namespace rankfold::algorithms
