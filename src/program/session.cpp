#include "program/session.hpp"

#include "comm/binding.hpp"
#include "io/file/staged_file.hpp"
#include "program/command_line.hpp"
#include "program/console.hpp"
#include "program/signals.hpp"

namespace rankfold::program {
namespace {

void last_words(const Fault& fault) {
  io::remove_staged_files();
  report(fault);
}

}  // namespace

Session::Session()
    : commands_(commands::job_commands()), launch_(last_words), runner_(launch_.world(), Workload::few_jobs) {
  commands_.insert(commands_.end() - 1, batch_command());  // the help lists `generate` after it
  commands_.push_back(doctor_command());
  comm::take_own_mig_instance(world().rank_on_host());
}

Status Session::run(const std::vector<std::string>& words, const std::string& version) {
  Status status = Status::done;
  try {
    world().together([&] { run_command(words, version); });
  } catch (const comm::SharedError& error) {
    if (world().leads()) report(error);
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
  if (command.name == "batch") return run_batch(*this, arguments);
  if (command.name == "doctor") return run_doctor(*this, arguments);
  const Summary summary = run_job(make_request(arguments), arguments.has("quiet"));
  print(arguments.has("json") ? summary.json() + '\n' : summary.text());
}

Summary Session::run_job(const commands::Request& request, bool quiet) {
  const bool saves = request.settings.checkpoint.has_value();
  stop_gently(saves);
  Console console(world().leads() && !quiet);
  const auto show = [&](const std::string& message) { console.notice(message); };
  const Hooks hooks{.notice = show,
                    .remark = show,
                    .progress = [&](const std::string& activity, Index done,
                                    Index total) { console.progress(activity, done, total); },
                    .stop_requested =
                        [&] {
                          if (!take_stop_request()) return false;
                          if (!saves)
                            show("carrying on after SIGUSR1, since without --checkpoint nothing can be saved");
                          return saves;
                        }};
  Summary own;
  try {
    runner_.run(
        request.settings, hooks, [&](Job& job) { request.task(job, own); }, clock_);
  } catch (const comm::SharedError&) {
    clock_.lap();
    throw;
  }
  clock_.lap();
  return whole_summary(request.command, runner_.facts(), own, Dialect::program);
}

void Session::print(const std::string& text) {
  if (world().leads()) print_result(text);
}

int run_program(const std::vector<std::string>& words, const std::string& version) {
  install_signal_handlers();
  hold_standard_streams();
  try {
    return static_cast<int>(Session().run(words, "rankfold " + version + (built_with_cuda ? "" : " (CPU only)")));
  } catch (const std::exception&) {  // before the ranks have met, so each must speak for itself
    const Fault fault = current_fault();
    report(fault);
    return static_cast<int>(fault.status());
  }
}

}  // namespace rankfold::program
