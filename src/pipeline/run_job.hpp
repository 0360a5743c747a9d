#pragma once

#include "core/stopwatch.hpp"
#include "pipeline/runtime.hpp"
#include "pipeline/summary.hpp"

namespace rankfold {

/// The keys of every JSON summary, but for `seconds`. A job that failed early may have no runtime.
Summary common_summary(const std::string& command, const comm::World& world, const Runtime* runtime);

/// Collective. Runs a command and publishes its outputs. The summary's times count from when `clock` started.
Summary run_job(Runtime& runtime, const Request& request, const Stopwatch& clock);

}  // namespace rankfold
