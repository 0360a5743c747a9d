#pragma once

#include <string>
#include <vector>

#include "comm/launch.hpp"
#include "commands/request.hpp"

namespace rankfold::program {

using commands::Arguments, commands::Command, commands::Summary;

/// One launch of the program: its ranks, and the runtime that its commands share.
class Session {
 public:
  Session();

  /// Collective. Does what the words after "rankfold" ask. A failure is printed once, and its status returned.
  Status run(const std::vector<std::string>& words, const std::string& version);

  comm::World& world() { return launch_.world(); }
  Runner& runner() { return runner_; }
  const std::vector<Command>& commands() const { return commands_; }
  /// Since the launch, or the end of the last job.
  const Stopwatch& clock() const { return clock_; }

  /// Collective. Runs a job, and throws a SharedError on every rank if it fails on any.
  Summary run_job(const commands::Request& request, bool quiet);
  /// On rank 0.
  void print(const std::string& text);

 private:
  void run_command(const std::vector<std::string>& words, const std::string& version);

  Stopwatch clock_;
  std::vector<Command> commands_;
  comm::Launch launch_;
  Runner runner_;
};

/// All that the program does, signals included. Returns its exit status.
int run_program(const std::vector<std::string>& words, const std::string& version);

// The commands that are not one job.

Command batch_command();
void run_batch(Session& session, const Arguments& arguments);

Command doctor_command();
void run_doctor(Session& session, const Arguments& arguments);

}  // namespace rankfold::program
