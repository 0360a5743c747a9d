#include "pipeline/runner.hpp"

namespace rankfold {
namespace {

void refuse_different_jobs(comm::World& world, const std::string& description) {
  if (world.size() == 1 || description.empty()) return;
  const std::string first = world.broadcast_text(description);
  if (first != description)
    throw InputError("the ranks must make the same call, but rank 0 runs {}, and this one {}", first, description);
}

}  // namespace

Runtime& Runner::runtime(Resources resources) {
  if (world_.size() == 1 && resources.backend != Backend::cpu && !resources.device) resources.device = current_gpu();
  if (!world_.least(runtime_ && runtime_->resources() == resources)) {
    runtime_.reset();
    runtime_ = std::make_unique<Runtime>(world_, resources, workload_);
  }
  return *runtime_;
}

void Runner::run(const Settings& settings, const Hooks& hooks, const std::function<void(Job&)>& task,
                 const Stopwatch& clock) {
  facts_ = {.ranks = world_.size()};
  try {
    // These outlast the last barrier, so that no rank removes a staged file before the others have heard why.
    std::optional<Runtime::JobScope> scope;
    std::optional<RunningJob> job;
    try {
      world_.together([&] {
        refuse_different_jobs(world_, settings.description);
        scope.emplace(runtime(settings.resources), settings.stream);
        job.emplace(*runtime_, settings, hooks, clock, facts_).carry_out(task);
      });
    } catch (const comm::SharedError& error) {
      if (job) job->fail(error);
      throw;
    }
  } catch (const comm::SharedError& error) {
    facts_.seconds.total = clock.seconds();
    // The failure may have left the runtime, or its transport, on only some ranks. The next job starts afresh.
    if (world_.size() > 1 || error.status() == Status::failed) runtime_.reset();
    throw;
  }
  facts_.seconds.total = clock.seconds();
}

}  // namespace rankfold
