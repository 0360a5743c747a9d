#pragma once

#include <memory>
#include <string>
#include <vector>

#include "commands/command.hpp"
#include "core/stopwatch.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold::commands {

/// One launch of the program: its ranks, and the runtime that its commands share.
class Session {
 public:
  explicit Session(std::vector<Command> commands);

  /// Collective. Does what the words after "rankfold" ask. A failure is printed once, and its status returned.
  Status run(const std::vector<std::string>& words, const std::string& version);

  comm::World& world() { return world_; }
  const std::vector<Command>& commands() const { return commands_; }
  /// Since the launch, or the end of the last job.
  const Stopwatch& clock() const { return clock_; }

  /// Collective. Reuses the last runtime if it had the same resources.
  Runtime& runtime(const Resources& resources);
  /// Collective. Runs a job, and throws a SharedError on every rank if it fails on any.
  Summary run_job(const Request& request);
  /// The common keys of the summary, for the last job that failed.
  const Summary& failed_job_summary() const { return failed_job_summary_; }
  /// On rank 0.
  void print(const std::string& text) const;

 private:
  void run_command(const std::vector<std::string>& words, const std::string& version);

  Stopwatch clock_;
  std::vector<Command> commands_;
  comm::World world_;
  std::unique_ptr<Runtime> runtime_;
  Summary failed_job_summary_;
};

}  // namespace rankfold::commands
