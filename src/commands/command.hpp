#pragma once

// A command is a job whose options are named and given as text, and whose result is a summary. The program and the
// Python module both go through these, so that they agree on every name, default and key.

#include <functional>
#include <string>
#include <vector>

#include "commands/arguments.hpp"
#include "commands/summary.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::commands {

struct Option {
  enum class Role { value, input, output };

  /// Without the dashes. The option "output" is also -o.
  std::string name;
  /// One word for each value, such as "N" or "LO HI"; none for a flag.
  std::string values;
  std::string help;
  /// The value when the option is not given, if it has one.
  std::string fallback;
  /// Whether the results, or where they go, depend on it. Only other options may change on a resume.
  bool shapes_result = true;
  /// Whether other options change this one's default, so that the fallback no longer says the same as its absence.
  bool (*has_other_default)(const Arguments&) = nullptr;
  /// Words of which one may stand in place of its values, or after a flag: "up" for `--towards up`.
  std::vector<std::string> or_words;
  /// From Python, an input or an output may be an array.
  Role role = Role::value;
};

/// A command whose options have been checked, ready to run.
using Task = std::function<void(Job&, Summary&)>;

struct Command {
  std::string name;
  /// One line, for the list of commands.
  std::string purpose;
  /// The operands' names, such as "GALLERY". The last may be optional, and is then in brackets.
  std::vector<std::string> operands;
  /// Its own, besides those of every command.
  std::vector<Option> options;
  /// A whole command line.
  std::string example;
  /// Checks the options and opens no file, so that a batch can check every line before it runs the first.
  /// Empty for the program's commands that are not one job.
  std::function<Task(const Arguments&)> prepare;

  bool defines(const std::string& option) const;
  /// Its own option of this name, or else the common one; null if there is none.
  const Option* find(const std::string& option) const;
  /// The options of every command, but for those to which this one gives a meaning of its own.
  std::vector<Option> common_options() const;
};

/// Every job, in the order of the help.
const std::vector<Command>& job_commands();

/// An unknown name is an InputError that suggests the nearest.
const Command& find_command(const std::vector<Command>& commands, const std::string& name);

Command add_command();
Command change_command();
Command align_command();
Command denoise_command();
Command dot_command();
Command generate_command();
Command histogram_command();
Command kmeans_command();
Command nearest_command();
Command recur_command();
Command score_command();
Command search_command();
Command stats_command();

/// The options of `nearest` that shape a tree.
TreeOptions tree_options(const Arguments& arguments);
NearestOptions batch_options(const Arguments& arguments);
/// Those of `search` that shape a gallery.
GalleryOptions gallery_options(const Arguments& arguments);

}  // namespace rankfold::commands
