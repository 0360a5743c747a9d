#include "commands/common_options.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace rankfold::commands {
namespace {

constexpr Index most_threads = 4096;

bool defines(const Command& command, const std::string& name) {
  return std::any_of(command.options.begin(), command.options.end(),
                     [&](const Option& option) { return option.name == name; });
}

}  // namespace

std::vector<Option> common_options(const Command& command) {
  std::vector<Option> options{
      {"backend", "auto|cuda|cpu", "where to compute; auto takes a GPU if there is one", "auto", false},
      {"comm", "auto|nccl|mpi", "how ranks merge; auto takes NCCL if each has its own GPU", "auto", false},
      {"memory", "SIZE", "working memory for one rank, such as 512M or 20G; larger inputs stream", "", false},
      {"threads", "N", "threads for one rank; by default, its share of the cores", "", false},
      {"checkpoint", "DIR", "save progress there; the same command, run again, resumes", "", false},
      {"checkpoint-every", "SECONDS", "0 saves after every tile", "60", false},
      {"dtype", "TYPE", "read raw input as int8 to int64, uint8 to uint64, or float16 to float64"},
      {"shape", "N,N,...", "the shape of raw input; one extent may be -1"},
      {"json", "", "print the summary as one line of JSON", "", false},
      {"quiet", "", "no progress and no notices", "", false},
      {"help", "", "print this help", "", false}};
  std::erase_if(options, [&](const Option& option) { return defines(command, option.name); });
  return options;
}

Settings parse_settings(const Command& command, const Arguments& arguments) {
  Settings settings{.resources = {.backend = static_cast<Backend>(arguments.choice("backend", {"auto", "cuda", "cpu"})),
                                  .comm = static_cast<Comm>(arguments.choice("comm", {"auto", "nccl", "mpi"}))},
                    .checkpoint = arguments.text_if_given("checkpoint"),
                    .checkpoint_seconds = arguments.number("checkpoint-every"),
                    .json = arguments.has("json"),
                    .quiet = arguments.has("quiet")};
  if (arguments.has("memory")) settings.resources.memory = parse_size("memory", arguments.text("memory"));
  if (arguments.has("threads")) settings.resources.threads = arguments.integer("threads", 1, most_threads);
  arguments.require_with("checkpoint-every", "checkpoint");
  if (settings.checkpoint_seconds < 0) throw InputError("--checkpoint-every: the seconds cannot be negative");
  if (defines(command, "dtype")) return settings;
  arguments.require_with("shape", "dtype");
  if (arguments.has("dtype")) settings.raw_dtype = parse_dtype(arguments.text("dtype"));
  if (arguments.has("shape")) settings.raw_shape = parse_shape("shape", arguments.text("shape"));
  return settings;
}

Request make_request(const Command& command, const Arguments& arguments) {
  Request request{.command = command.name,
                  .operands = arguments.operands,
                  .settings = parse_settings(command, arguments),
                  .task = command.prepare(arguments)};
  for (const auto& options : {command.options, common_options(command)}) {
    for (const Option& option : options) {
      if (!option.shapes_result || !arguments.has(option.name)) continue;
      std::string values;
      for (const std::string& value : arguments.options.at(option.name)) values += (values.empty() ? "" : " ") + value;
      if (option.values.empty()) values = "given";
      // Defaults are left out, so that a later release can add options and still resume this one's checkpoints.
      if (values != option.fallback) request.defining_options[option.name] = values;
    }
  }
  return request;
}

}  // namespace rankfold::commands
