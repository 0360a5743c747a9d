#include "commands/request.hpp"

#include <algorithm>
#include <numeric>

#include "commands/option_table.hpp"
#include "core/checks.hpp"

namespace rankfold::commands {
namespace {

Identity identity_of(const Arguments& arguments) {
  // The names sort so that a difference is reported where it starts: the command before its options.
  Identity identity{{"command", arguments.command->name}};
  for (std::size_t i = 0; i < arguments.operands.size(); ++i) {
    identity[fmt::format("operand {}", i + 1)] = arguments.operands[i];
  }
  for (const auto& [name, value] : defining_options(arguments)) identity["option --" + name] = value;
  return identity;
}

/// Quoted, and never with a start that a spreadsheet would take for a formula.
std::string csv_cell(const std::string& path) {
  std::string cell = path.find_first_of("=+-@\t\r") == 0 ? "\"./" : "\"";
  for (const char letter : path) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

Task listing_sources(Task task, const std::string& path) {
  return [task = std::move(task), path](Job& job, Summary& summary) {
    Document* table = job.document(path, ".csv");
    task(job, summary);
    if (!job.leads()) return;
    table->text = "input,file,first_row,count\n";
    for (const auto& [input, file, rows] : job.input_files()) {
      table->text += fmt::format("{},{},{},{}\n", input, csv_cell(file), rows.begin, rows.size());
    }
  };
}

}  // namespace

Settings parse_settings(const Arguments& arguments) {
  Settings settings;
  Resources& resources = settings.resources;
  if (arguments.has("backend")) Value{arguments, "backend"} >> resources.backend;
  if (arguments.has("comm")) Value{arguments, "comm"} >> resources.transport;
  if (arguments.has("memory")) resources.memory = parse_size("memory", arguments.text("memory"));
  if (arguments.has("threads")) {
    const Index threads = parse_integer("threads", arguments.text("threads"));
    resources.threads = std::clamp<Index>(threads, std::numeric_limits<int>::min(), std::numeric_limits<int>::max());
  }
  check(resources);

  require_with(arguments.given("checkpoint-every"), arguments.given("checkpoint"));
  if (arguments.has("checkpoint")) {
    const double seconds = parse_number("checkpoint-every", arguments.text("checkpoint-every"));
    if (seconds < 0) throw InputError("{}: the seconds cannot be negative", mention("checkpoint-every"));
    settings.checkpoint = {arguments.text("checkpoint"), seconds, identity_of(arguments)};
  }
  arguments.raw_layout();
  return settings;
}

std::map<std::string, std::string> defining_options(const Arguments& arguments) {
  std::map<std::string, std::string> defining;
  for (const auto& [name, words] : arguments.options) {
    const Option& option = *arguments.command->find(name);
    std::string values = words.empty() ? "given" : "";
    for (const std::string& word : words) values += (values.empty() ? "" : " ") + word;
    // Defaults are left out, so that a later release can add options and still resume this one's checkpoints.
    const bool is_default =
        values == option.fallback && !(option.has_other_default && option.has_other_default(arguments));
    if (option.shapes_result && !is_default) defining[name] = values;
  }
  return defining;
}

Request make_request(const Arguments& arguments) {
  Request request{arguments.command->name, parse_settings(arguments), arguments.command->prepare(arguments)};
  if (arguments.has("sources")) request.task = listing_sources(std::move(request.task), arguments.text("sources"));
  return request;
}

Summary common_summary(const std::string& command, const RunFacts& facts) {
  Summary summary;
  summary.set("command", command);
  summary.set("ranks", Index{facts.ranks});
  summary.set("backend", facts.backend);
  summary.set("comm", facts.comm);
  if (facts.threads) summary.set("threads", Index{*facts.threads});
  return summary;
}

Summary whole_summary(const std::string& command, const RunFacts& facts, const Summary& own, Dialect dialect) {
  Summary summary = common_summary(command, facts);
  summary.append(own);
  std::vector<std::string> notices = facts.notices;
  for (std::string& notice : notices) notice = spelled(notice, dialect);
  summary.set("notices", notices);
  summary.set("resumed_rows", facts.resumed_rows);
  const auto total = [&](Index Volumes::*count) {
    return std::accumulate(facts.volumes.begin(), facts.volumes.end(), Index{0},
                           [&](Index sum, const Volumes& one) { return sum + one.*count; });
  };
  const auto most = [&](Index Volumes::*count) { return std::ranges::max(facts.volumes, {}, count).*count; };
  summary.set("bytes/read", total(&Volumes::read));
  summary.set("bytes/written", total(&Volumes::written));
  summary.set("bytes/exchanged", total(&Volumes::exchanged));
  summary.set("busiest/read", most(&Volumes::read));
  summary.set("busiest/received", most(&Volumes::received));
  summary.set("busiest/held", most(&Volumes::held));
  summary.set("busiest/work", most(&Volumes::work));
  summary.set("busiest/waits", most(&Volumes::waits));
  summary.set("seconds/total", facts.seconds.total);
  summary.set("seconds/start", facts.seconds.start);
  summary.set("seconds/read", facts.seconds.read);
  summary.set("seconds/compute", facts.seconds.compute);
  summary.set("seconds/write", facts.seconds.write);
  summary.set("seconds/merge", facts.seconds.merge);
  summary.set("seconds/checkpoint", facts.seconds.checkpoint);
  return summary;
}

}  // namespace rankfold::commands
