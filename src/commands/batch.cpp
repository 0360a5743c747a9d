#include "commands/batch_file.hpp"
#include "commands/command_line.hpp"
#include "commands/common_options.hpp"
#include "commands/session.hpp"
#include "pipeline/batch_checkpoint.hpp"

namespace rankfold::commands {
namespace {

constexpr Index largest_batch_file = 64 * mebibyte;

struct Shard {
  Index index = 0;
  Index count = 1;
};

Shard parse_shard(const std::string& text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos) throw InputError("--shard: '{}' is not I/N, such as 0/8", text);
  const Index count = parse_integer("shard", text.substr(slash + 1), 1);
  return {parse_integer("shard", text.substr(0, slash), 0, count - 1), count};
}

/// Rank 0's copy, so that all ranks run the same commands.
std::string read_batch_file(comm::World& world, const std::string& name) {
  const std::string text = world.leads() ? io::File::open_input(name).read_up_to(0, largest_batch_file + 1) : "";
  if (std::ssize(text) > largest_batch_file) {
    throw InputError("{}: a batch file may be {} at most; split it", name, format_bytes(largest_batch_file));
  }
  return world.gather(text).front();
}

class Batch {
 public:
  Batch(Session& session, const Arguments& arguments)
      : session_(session),
        arguments_(arguments),
        name_(arguments.operands[0]),
        settings_(parse_settings(batch_command(), arguments)) {
    if (settings_.checkpoint) checkpoint_.emplace(*settings_.checkpoint);
    const Shard shard = parse_shard(arguments.text("shard"));
    Index ordinal = 0;
    for (const BatchLine& line : parse_batch_file(read_batch_file(session.world(), name_), name_)) {
      try {
        Entry entry = prepare(line, ++ordinal);
        if ((ordinal - 1) % shard.count != shard.index) continue;
        if (checkpoint_ && leads()) entry.finished = checkpoint_->find(ordinal, line.words);
        entries_.push_back(std::move(entry));
      } catch (const Error& error) {
        throw on_line(line, error);
      }
    }
  }

  void run() {
    std::vector<Error> failures;
    for (const Entry& entry : entries_) {
      try {
        session_.world().together([&] { run(entry); });
      } catch (const comm::SharedError& error) {
        const Error failure = on_line(entry.line, error);
        if (entry.request.settings.json) session_.print(failure_summary(entry, error).json() + '\n');
        if (error.status() == Status::stopped || !arguments_.has("keep-going")) throw Error(failure);
        if (leads()) report(failure);
        failures.push_back(failure);
      }
    }
    if (!failures.empty()) {
      throw Error(failures.front().status(),
                  fmt::format("{}: {} of {} commands failed", name_, failures.size(), entries_.size()));
    }
    if (!checkpoint_ || !leads()) return;
    for (const Entry& entry : entries_) checkpoint_->remove(entry.ordinal);
  }

 private:
  struct Entry {
    BatchLine line;
    Index ordinal;  ///< among the file's commands, from 1
    Request request;
    std::optional<BatchCheckpoint::Finished> finished;
  };

  bool leads() const { return session_.world().leads(); }

  Error on_line(const BatchLine& line, const Error& error) const {
    return {error.status(), fmt::format("{}, line {}: {}", name_, line.number, error.what())};
  }

  /// The batch's common options apply where the line does not give its own.
  Entry prepare(const BatchLine& line, Index ordinal) const {
    const Command& command = find_command(session_.commands(), line.words[0]);
    Arguments own = parse_arguments(command, {line.words.begin() + 1, line.words.end()});
    if (!command.prepare || own.has("help")) {
      throw InputError("{} cannot be used in a batch", command.prepare ? "--help" : command.name);
    }
    if (checkpoint_) own.options.insert({"checkpoint", {checkpoint_->folder_of(ordinal)}});
    for (const Option& option : common_options(command)) {
      if (arguments_.has(option.name)) own.options.insert({option.name, arguments_.options.at(option.name)});
    }
    return {line, ordinal, make_request(command, own)};
  }

  void run(const Entry& entry) {
    const auto print = [&](const BatchCheckpoint::Finished& summary) {
      session_.print(entry.request.settings.json ? summary.json + '\n' : summary.text);
    };
    if (checkpoint_ && session_.world().broadcast({entry.finished.has_value()}).front()) {
      if (entry.finished) print(*entry.finished);
      return;
    }
    Summary summary = session_.run_job(entry.request);
    summary.set("line", entry.line.number);
    summary.set("status", Index{0});
    const std::string heading = fmt::format("line {}: {}", entry.line.number, entry.request.command);
    const BatchCheckpoint::Finished now{summary.json(), fmt::format("{}\n{}", heading, summary.text())};
    if (checkpoint_ && leads()) {
      summary.set("skipped", true);
      checkpoint_->finish(entry.ordinal, entry.line.words,
                          {summary.json(), fmt::format("{} (finished earlier)\n{}", heading, summary.text())});
    }
    print(now);
  }

  Summary failure_summary(const Entry& entry, const Error& error) const {
    Summary summary = session_.failed_job_summary();
    summary.set("line", entry.line.number);
    summary.set("status", static_cast<Index>(error.status()));
    summary.set("error", error.what());
    return summary;
  }

  Session& session_;
  const Arguments& arguments_;
  std::string name_;
  Settings settings_;
  std::optional<BatchCheckpoint> checkpoint_;
  std::vector<Entry> entries_;
};

}  // namespace

Command batch_command() {
  return {.name = "batch",
          .purpose = "Run a command from each line of a file, with one start of MPI, CUDA and NCCL",
          .operands = {"FILE"},
          .options = {{"keep-going", "", "after a failure, run the rest and fail at the end"},
                      {"shard", "I/N", "run every Nth command, starting with number I, from 0", "0/1"}},
          .example = "mpirun -n 8 rankfold batch nightly.batch --checkpoint nightly.saved --json",
          .drive = [](Session& session, const Arguments& arguments) { Batch(session, arguments).run(); }};
}

}  // namespace rankfold::commands
