#include "commands/session.hpp"

#include "commands/command_line.hpp"
#include "commands/common_options.hpp"
#include "pipeline/console.hpp"
#include "pipeline/run_job.hpp"
#include "pipeline/signals.hpp"

namespace rankfold::commands {

Session::Session(std::vector<Command> commands) : commands_(std::move(commands)) {}

Status Session::run(const std::vector<std::string>& words, const std::string& version) {
  Status status = Status::done;
  try {
    world_.together([&] { run_command(words, version); });
  } catch (const comm::SharedError& error) {
    if (world_.leads()) report(error);
    status = error.status();
  }
  // Once one rank exits with an error, srun sends SIGTERM to the rest, and would report that as the status.
  stop_gently(true);
  return status;
}

void Session::run_command(const std::vector<std::string>& words, const std::string& version) {
  if (words.empty()) throw InputError("name a command\n\n{}", help_text(commands_));
  if (words[0] == "--version") return print(version + '\n');
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    return print(words.size() > 1 ? help_text(find_command(commands_, words[1])) : help_text(commands_));
  }
  if (words[0].starts_with('-')) throw InputError("{}: the command comes first, and its options after it", words[0]);

  const Command& command = find_command(commands_, words[0]);
  const Arguments arguments = parse_arguments(command, {words.begin() + 1, words.end()});
  if (arguments.has("help")) return print(help_text(command));
  if (command.drive) return command.drive(*this, arguments);
  const Request request = make_request(command, arguments);
  const Summary summary = run_job(request);
  print(request.settings.json ? summary.json() + '\n' : summary.text());
}

Runtime& Session::runtime(const Resources& resources) {
  if (!runtime_ || runtime_->resources() != resources) {
    runtime_.reset();
    runtime_ = std::make_unique<Runtime>(world_, resources);
  }
  return *runtime_;
}

Summary Session::run_job(const Request& request) {
  stop_gently(request.settings.checkpoint.has_value());
  Summary summary;
  try {
    world_.together([&] { summary = rankfold::run_job(runtime(request.settings.resources), request, clock_); });
  } catch (const comm::SharedError&) {
    failed_job_summary_ = common_summary(request.command, world_, runtime_.get());
    failed_job_summary_.set("seconds/total", clock_.lap());
    // The failure may have left the runtime, or its transport, on only some ranks. The next job starts afresh.
    runtime_.reset();
    throw;
  }
  clock_.lap();
  return summary;
}

void Session::print(const std::string& text) const {
  if (world_.leads()) print_result(text);
}

}  // namespace rankfold::commands
