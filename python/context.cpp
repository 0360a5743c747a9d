#include "python/context.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <bit>

#include "algorithms/points/nearest/nearest.hpp"
#include "algorithms/vectors/galleries.hpp"
#include "python/arrays.hpp"

namespace rankfold::python {
namespace {

using commands::Arguments;
using commands::Command;
using commands::Option;

const Option& option_for(const Command& command, nb::handle keyword) {
  static const auto names = [] {
    std::map<std::string, std::string> by_keyword;
    for (const Command& each : commands::job_commands()) {
      for (const auto& options : {each.options, each.common_options()}) {
        for (const Option& option : options) by_keyword[spelled(mention(option.name), Dialect::python)] = option.name;
      }
    }
    return by_keyword;
  }();
  const auto name = names.find(nb::cast<std::string>(keyword));
  const Option* option = name == names.end() ? nullptr : command.find(name->second);
  if (!option) throw InputError("{} has no option {}", command.name, nb::cast<std::string>(keyword));
  return *option;
}

std::string word_of(nb::handle text, const Option* owner) {
  std::string word = from_python(text);
  if (word.empty() || word.find('\0') != std::string::npos)
    throw InputError("{} is empty, or holds a null character", owner ? mention(owner->name) : "a path");
  return word;
}

std::string words_before(const Option& option) {
  std::string words;
  for (const std::string& word : option.or_words) words += fmt::format("'{}', ", word);
  return words;
}

/// As the command line would give them.
std::vector<std::string> words_of(const Option& option, nb::handle value) {
  if (nb::isinstance<nb::str>(value) && std::ranges::count(option.or_words, from_python(value)) > 0)
    return {from_python(value)};
  const bool is_flag = option.values.empty();
  if (is_flag != value.is(Py_True))
    throw InputError("{} takes {}", mention(option.name),
                     is_flag ? fmt::format("{}True or False", words_before(option)) : "a value");
  if (is_flag) return {};
  std::vector<std::string> words;
  if (nb::isinstance<nb::str>(value)) {
    words.push_back(word_of(value, &option));
  } else {
    for (const nb::handle item : value) words.push_back(word_of(item, &option));
  }
  const std::size_t wanted = 1 + std::ranges::count(option.values, ' ');
  if (words.size() == wanted) return words;
  if (wanted > 1 || words.empty())
    throw InputError("{} takes {}{}{}, and was given {} values", mention(option.name), words_before(option),
                     option.or_words.empty() ? "" : "or ", option.values, words.size());
  if (option.values != "LIST" && option.values != "BANDS" && option.values.find(',') == std::string::npos) {
    throw InputError("{} takes one value, and was given {}{}", mention(option.name), words.size(),
                     option.name == "bins" ? "; for edges, give " + mention("bin-edges") : "");
  }
  for (std::size_t i = 1; i < words.size(); ++i) words.front() += "," + words[i];
  return {words.front()};
}

Arguments arguments_of(const Command& command, const Keywords& keywords, Call& call) {
  Arguments arguments{&command};
  for (const nb::handle operand : keywords.operands) {
    const std::string& name = command.operands.at(arguments.operands.size());
    const bool is_text = nb::isinstance<nb::str>(operand);
    if (!is_text) arguments.inputs[name] = input_of(operand, call);
    arguments.operands.push_back(is_text ? word_of(operand, nullptr) : "");
  }
  for (const auto [keyword, value] : keywords.options) {
    const Option& option = option_for(command, keyword);
    arguments.options[option.name] = words_of(option, value);
  }
  for (const auto [keyword, value] : keywords.inputs)
    arguments.inputs[option_for(command, keyword).name] = input_of(value, call);
  for (const auto [keyword, value] : keywords.outputs)
    arguments.outputs[option_for(command, keyword).name] = output_of(value, call);
  return arguments;
}

/// "tree", "batch" and "gallery" are no commands, and take their options from those that use them.
const Command& command_for(const std::string& job) {
  return find_command(commands::job_commands(), job == "tree" || job == "batch" ? "nearest"
                                                : job == "gallery"              ? "search"
                                                                                : job);
}

commands::Request request_for(const Arguments& arguments, Report& report) {
  commands::Task build;
  if (report.command == "tree") {
    build = [&report, points = arguments.operand(0), options = tree_options(arguments)](Job& job, commands::Summary&) {
      report.tree = algorithms::tree(job, points, options);
    };
  } else if (report.command == "batch") {
    build = [queries = arguments.operand(0), reference = arguments.operand(1), options = batch_options(arguments)](
                Job& job, commands::Summary&) { algorithms::match_batch(job, queries, reference, options); };
  } else if (report.command == "gallery") {
    build = [&report, rows = arguments.operand(0), options = gallery_options(arguments)](Job& job, commands::Summary&) {
      report.gallery = algorithms::gallery(job, rows, options);
    };
  }
  return build ? commands::Request{report.command, parse_settings(arguments), build} : make_request(arguments);
}

std::string description_of(const std::string& job, const Arguments& arguments) {
  std::string options;
  for (const auto& [name, value] : defining_options(arguments)) {
    options += (options.empty() ? "" : ", ") +
               (arguments.options.at(name).empty() ? mention_flag(name) : mention(name, value));
  }
  if (arguments.has("checkpoint"))
    options += (options.empty() ? "" : ", ") + mention("checkpoint", arguments.text("checkpoint"));
  return fmt::format("{}({})", job, options);
}

Hooks hooks_of(const Placement& placement, Call& call) {
  Hooks hooks{.stop_requested = [&call] { return call.interrupted(); }};
  if (placement.progress.is_none()) return hooks;
  hooks.progress = [&](const std::string& activity, Index done, Index total) {
    call.in_python([&] { placement.progress(activity, done, total); });
  };
  return hooks;
}

}  // namespace

std::array<std::vector<std::string>, 3> array_keywords(const std::string& job) {
  const Command& command = command_for(job);
  std::vector<std::string> operands, inputs, outputs;
  for (const std::string& name : command.operands) operands.push_back(name);
  for (const Option& option : command.options) {
    if (option.role == Option::Role::value) continue;
    (option.role == Option::Role::input ? inputs : outputs).push_back(spelled(mention(option.name), Dialect::python));
  }
  return {operands, inputs, outputs};
}

/// The GIL guards the flag.
class Context::Turn {
 public:
  explicit Turn(Context& context) : busy_(context.busy_) {
    if (std::exchange(busy_, true)) throw RunError("another call is using this communicator; give each thread its own");
    if (!context.runner_) context.runner_ = std::make_unique<Runner>(*context.world_);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_ = false; }

 private:
  bool& busy_;
};

Context::Context(std::optional<int> communicator) {
  if (!communicator) {
    world_.emplace();
    return;
  }
  const nb::gil_scoped_release others_may_run;
  world_.emplace(comm::Communicator{*communicator});
}

Report Context::run(const std::string& job, const Keywords& keywords, const Placement& placement) {
  const Turn turn(*this);
  const Stopwatch clock;
  Call call;
  Report report{job};
  commands::Request request;
  std::optional<Fault> refusal;
  try {
    const Arguments arguments = arguments_of(command_for(job), keywords, call);
    request = request_for(arguments, report);
    if (world_->size() > 1) request.settings.description = description_of(job, arguments);
  } catch (const std::exception&) {
    refusal = current_fault();
  }
  request.settings.resources.device = placement.device;
  if (placement.stream) request.settings.stream = std::bit_cast<CUstream_st*>(*placement.stream);

  try {
    const nb::gil_scoped_release others_may_run;
    if (refusal) world_->together([&] { throw Fault(*refusal); });
    runner_->run(
        request.settings, hooks_of(placement, call), [&](Job& running) { request.task(running, report.summary); },
        clock);
  } catch (const Fault&) {
    call.raise_if_python_did();
    throw;
  }
  call.raise_if_python_did();
  report.facts = runner_->facts();
  return report;
}

void Context::fail(nb::handle exception) {
  const Turn turn(*this);
  const Fault fault = fault_of(exception);
  const nb::gil_scoped_release others_may_run;
  try {
    world_->together([&] { throw Fault(fault); });
  } catch (const comm::SharedError&) {  // NOLINT(bugprone-empty-catch): the caller raises its own
  }
}

void Context::rest() {
  if (!busy_) runner_.reset();
}

void Context::abandon() { [[maybe_unused]] const Runner* leaked = runner_.release(); }

}  // namespace rankfold::python
