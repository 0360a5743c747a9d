#include "commands/command.hpp"

#include <algorithm>

#include "commands/option_table.hpp"
#include "core/checks.hpp"

namespace rankfold::commands {
namespace {

const std::vector<Option>& options_of_every_command() {
  static const std::vector<Option> options{
      {"backend", one_of<Backend>(), "where to compute; auto takes a GPU if there is one", "auto", false},
      {"comm", one_of<Transport>(), "how ranks merge; auto takes NCCL if each has its own GPU", "auto", false},
      {"memory", "SIZE", "working memory for one rank, such as 512M or 20G; larger inputs stream", "", false},
      {"threads", "N", "threads for one rank; by default, its share of the cores", "", false},
      {"checkpoint", "DIR", "save progress there; the same command, run again, resumes", "", false},
      {"checkpoint-every", "SECONDS", "0 saves after every tile", "60", false},
      {"dtype", "TYPE", "read raw input as int8 to int64, uint8 to uint64, float16 to float64, or bfloat16"},
      {"shape", "N,N,...", "the shape of raw input; one extent may be -1"},
      {"stored", "", "read values as they are stored, without the file's fill values, scale and offset"},
      {"header", "", "a table's first line is a header, even if it holds numbers"},
      {"comments", one_of<Comments>(), "what a line is that starts with #, % or // and could be a row of its table"},
      {"ignore-metadata", "", "heed no names of columns or axes, units, coordinates or coordinate system"},
      {"sources", "FILE.csv", "list each input file with its first row and its count"},
      {"json", "", "print the summary as one line of JSON", "", false},
      {"quiet", "", "no progress and no notices", "", false},
      {"help", "", "print this help", "", false}};
  return options;
}

const Option* find_in(const std::vector<Option>& options, const std::string& name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found == options.end() ? nullptr : &*found;
}

}  // namespace

bool Command::defines(const std::string& option) const { return find_in(options, option) != nullptr; }

const Option* Command::find(const std::string& option) const {
  const Option* own = find_in(options, option);
  return own ? own : find_in(options_of_every_command(), option);
}

std::vector<Option> Command::common_options() const {
  std::vector<Option> common = options_of_every_command();
  std::erase_if(common, [&](const Option& option) { return defines(option.name); });
  return common;
}

const std::vector<Command>& job_commands() {
  static const std::vector<Command> all{search_command(),  kmeans_command(), score_command(),   nearest_command(),
                                        align_command(),   change_command(), denoise_command(), histogram_command(),
                                        stats_command(),   dot_command(),    add_command(),     recur_command(),
                                        generate_command()};
  return all;
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  if (const auto found = std::ranges::find(commands, name, &Command::name); found != commands.end()) return *found;
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const Command& command : commands) names.push_back(command.name);
  return commands[choose("the command", name, names)];
}

}  // namespace rankfold::commands
