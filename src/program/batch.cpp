#include "program/batch.hpp"

#include <algorithm>
#include <set>

#include "program/command_line.hpp"
#include "program/console.hpp"
#include "program/session.hpp"

namespace rankfold::program {
namespace {

constexpr Index largest_batch_file = 64 * mebibyte;

struct Shard {
  Index index = 0;
  Index count = 1;
};

Shard parse_shard(const std::string& text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos) throw InputError("--shard: '{}' is not I/N, such as 0/8", text);
  const Shard shard{commands::parse_integer("shard", text.substr(0, slash)),
                    commands::parse_integer("shard", text.substr(slash + 1))};
  require_within("shard", shard.count, 1);
  require_within("shard", shard.index, 0, shard.count - 1);
  return shard;
}

/// Rank 0's copy, so that all ranks run the same commands.
std::string read_batch_file(comm::World& world, const std::string& name) {
  const std::string text = world.leads() ? io::File::open_input(name).read_up_to(0, largest_batch_file + 1) : "";
  if (std::ssize(text) > largest_batch_file) {
    throw InputError("{}: a batch file may be {} at most; split it", name, format_bytes(largest_batch_file));
  }
  return world.broadcast_text(text);
}

bool is_unchanged(const UsedFile& file) { return io::state_of(file.path) == file.state; }

class Batch {
 public:
  Batch(Session& session, const Arguments& arguments)
      : session_(session), arguments_(arguments), name_(arguments.operands[0]) {
    if (const Settings settings = parse_settings(arguments); settings.checkpoint)
      checkpoint_.emplace(settings.checkpoint->folder);
    const Shard shard = parse_shard(arguments.text("shard"));
    Index ordinal = 0;
    for (const BatchLine& line : parse_batch_file(read_batch_file(session.world(), name_), name_)) {
      try {
        Entry entry = prepare(line, ++ordinal);
        if ((ordinal - 1) % shard.count != shard.index) continue;
        if (checkpoint_ && leads()) entry.finished = checkpoint_->find(ordinal, line.words);
        entries_.push_back(std::move(entry));
      } catch (const Fault& error) {
        throw on_line(line, error);
      }
    }
    as_it_was_left_ = files_are_as_they_were_left();
  }

  void run() {
    std::vector<Fault> failures;
    for (const Entry& entry : entries_) {
      try {
        session_.world().together([&] { run(entry); });
      } catch (const comm::SharedError& error) {
        const Fault failure = on_line(entry.line, error);
        if (entry.json) session_.print(failure_summary(entry, error).json() + '\n');
        if (error.status() == Status::stopped || !arguments_.has("keep-going")) throw Fault(failure);
        if (leads()) report(failure);
        failures.push_back(failure);
      }
    }
    if (!failures.empty()) {
      throw Fault(failures.front().status(),
                  fmt::format("{}: {} of {} commands failed", name_, failures.size(), entries_.size()));
    }
    if (!checkpoint_ || !leads()) return;
    for (const Entry& entry : entries_) checkpoint_->remove(entry.ordinal);
  }

 private:
  struct Entry {
    BatchLine line;
    Index ordinal;  ///< among the file's commands, from 1
    commands::Request request;
    bool json;
    bool quiet;
    std::optional<BatchCheckpoint::Finished> finished;
  };

  bool leads() const { return session_.world().leads(); }

  Fault on_line(const BatchLine& line, const Fault& error) const {
    return {error.status(), fmt::format("{}, line {}: {}", name_, line.number, error.message())};
  }

  /// The batch's common options apply where the line does not give its own.
  Entry prepare(const BatchLine& line, Index ordinal) const {
    const Command& command = find_command(session_.commands(), line.words[0]);
    Arguments own = parse_arguments(command, {line.words.begin() + 1, line.words.end()});
    if (!command.prepare || own.has("help")) {
      throw InputError("{} cannot be used in a batch", command.prepare ? "--help" : command.name);
    }
    if (checkpoint_) own.options.insert({"checkpoint", {checkpoint_->folder_of(ordinal)}});
    for (const commands::Option& option : command.common_options()) {
      if (arguments_.has(option.name)) own.options.insert({option.name, arguments_.options.at(option.name)});
    }
    return {line, ordinal, make_request(own), own.has("json"), own.has("quiet")};
  }

  /// Whether nothing has touched the finished commands' files since, but later commands of this batch.
  bool files_are_as_they_were_left() const {
    std::set<std::string> rewritten;
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      if (!entry->finished) continue;
      for (const UsedFile& file : entry->finished->files) {
        if (!rewritten.contains(file.path) && !is_unchanged(file)) return false;
        if (file.written) rewritten.insert(file.path);
      }
    }
    return true;
  }

  /// Otherwise it is asked at the command's turn, so that one that is run again takes those after it along.
  bool can_skip(const Entry& entry) const {
    return entry.finished && (as_it_was_left_ || std::ranges::all_of(entry.finished->files, is_unchanged));
  }

  void run(const Entry& entry) {
    const auto print = [&](const BatchCheckpoint::Finished& summary) {
      session_.print(entry.json ? summary.json + '\n' : summary.text);
    };
    if (checkpoint_ && session_.world().broadcast({can_skip(entry)}).front()) {
      if (entry.finished) print(*entry.finished);
      return;
    }
    Summary summary = session_.run_job(entry.request, entry.quiet);
    summary.set("line", entry.line.number);
    summary.set("status", Index{0});
    const std::string heading = fmt::format("line {}: {}", entry.line.number, entry.request.command);
    const BatchCheckpoint::Finished now{summary.json(), fmt::format("{}\n{}", heading, summary.text())};
    if (checkpoint_ && leads()) {
      summary.set("skipped", true);
      checkpoint_->finish(entry.ordinal, entry.line.words,
                          {summary.json(), fmt::format("{} (finished earlier)\n{}", heading, summary.text()),
                           session_.runner().facts().files});
    }
    print(now);
  }

  Summary failure_summary(const Entry& entry, const Fault& error) const {
    const RunFacts& facts = session_.runner().facts();
    Summary summary = commands::common_summary(entry.request.command, facts);
    summary.set("seconds/total", facts.seconds.total);
    summary.set("line", entry.line.number);
    summary.set("status", static_cast<Index>(error.status()));
    summary.set("error", spelled(error.message(), Dialect::program));
    return summary;
  }

  Session& session_;
  const Arguments& arguments_;
  std::string name_;
  bool as_it_was_left_ = false;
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
          .example = "mpirun -n 8 rankfold batch nightly.batch --checkpoint nightly.saved --json"};
}

void run_batch(Session& session, const Arguments& arguments) { Batch(session, arguments).run(); }

}  // namespace rankfold::program
