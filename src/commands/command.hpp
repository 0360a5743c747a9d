#pragma once

#include <functional>
#include <string>
#include <vector>

#include "commands/arguments.hpp"
#include "pipeline/job.hpp"

namespace rankfold::commands {

class Session;

struct Option {
  /// Without the dashes. The option "output" is also -o.
  std::string name;
  /// One word for each value, such as "N" or "LO HI"; none for a flag.
  std::string values;
  std::string help;
  /// The value when the option is not given, if it has one.
  std::string fallback;
  /// Whether the results, or where they go, depend on it. Only other options may change on a resume.
  bool shapes_result = true;
};

/// A command whose options have been checked, ready to run.
using Task = std::function<void(Job&)>;

struct Command {
  std::string name;
  /// One line, for the list of commands.
  std::string purpose;
  /// The operands' names, such as "GALLERY".
  std::vector<std::string> operands;
  /// Its own, besides those of every command.
  std::vector<Option> options;
  /// A whole command line.
  std::string example;
  /// Checks the options and opens no file, so that a batch can check every line before it runs the first.
  std::function<Task(const Arguments&)> prepare;
  /// Instead of `prepare`, for a command that is not one job.
  std::function<void(Session&, const Arguments&)> drive;
};

Command add_command();
Command batch_command();
Command denoise_command();
Command doctor_command();
Command dot_command();
Command generate_command();
Command histogram_command();
Command nearest_command();
Command recur_command();
Command score_command();

}  // namespace rankfold::commands
