#include "program/command_line.hpp"

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/checks.hpp"
#include "core/error.hpp"

namespace rankfold::program {
namespace {

namespace po = boost::program_options;
using commands::Arguments, commands::Command, commands::Option;

constexpr unsigned help_width = 100;

/// A fixed number of words. Boost then takes a word such as -5 as a value, and not as an option.
class Words final : public po::untyped_value {
 public:
  explicit Words(std::string names) : names_(std::move(names)) {}
  std::string name() const override { return names_; }
  unsigned min_tokens() const override {
    return names_.empty() ? 0 : 1 + std::count(names_.begin(), names_.end(), ' ');
  }
  unsigned max_tokens() const override { return min_tokens(); }

 private:
  std::string names_;
};

po::options_description describe(const std::string& caption, const std::vector<Option>& options) {
  po::options_description description(caption, help_width);
  for (const Option& option : options) {
    const std::string names = option.name + (option.name == "output" ? ",o" : option.name == "help" ? ",h" : "");
    const std::string help = option.help + (option.fallback.empty() ? "" : " (default: " + option.fallback + ")");
    description.add_options()(names.c_str(), new Words(option.values), help.c_str());
  }
  return description;
}

std::string usage(const Command& command) {
  std::string line = "rankfold " + command.name;
  for (const std::string& operand : command.operands) line += " " + operand;
  return line + " [options]";
}

std::vector<po::option> parse_words(const Command& command, const std::vector<Option>& options,
                                    const std::vector<std::string>& words) {
  // No abbreviations: a later option could make one ambiguous, and break a script.
  constexpr int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  try {
    return po::command_line_parser(words).options(describe("", options)).style(style).run().options;
  } catch (const po::unknown_option& error) {
    std::vector<std::string> names;
    names.reserve(options.size());
    for (const Option& option : options) names.push_back("--" + option.name);
    const std::string typed = error.get_option_name().substr(0, error.get_option_name().find('='));
    const std::string nearest = suggestion(typed, names);
    throw InputError("{} has no option {}{}", command.name, typed,
                     nearest.empty() ? fmt::format("; see `rankfold {} --help`", command.name) : nearest);
  } catch (const po::error& error) {
    throw InputError("{}", error.what());
  }
}

/// Moves the options that are given by one of their `or_words` from `words` to `arguments`, since Boost counts values.
void take_single_words(const std::vector<Option>& options, std::vector<std::string>& words, Arguments& arguments) {
  for (const Option& option : options) {
    for (const std::string& word : option.or_words) {
      const std::array pair{"--" + option.name, word};
      const auto apart = std::ranges::search(words, pair);
      const bool is_apart = !apart.empty();
      words.erase(apart.begin(), apart.end());
      if (std::erase(words, pair[0] + "=" + word) > 0 || is_apart) arguments.options[option.name] = {word};
    }
  }
}

}  // namespace

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  std::vector<Option> options = command.common_options();
  options.insert(options.begin(), command.options.begin(), command.options.end());
  Arguments arguments{&command};
  std::vector<std::string> others = words;
  take_single_words(options, others, arguments);
  for (const po::option& given : parse_words(command, options, others)) {
    if (given.position_key >= 0) {
      arguments.operands.push_back(given.value.front());
      continue;
    }
    for (const std::string& value : given.value) {
      if (value.empty() || value.starts_with("--")) throw InputError("--{} is missing a value", given.string_key);
    }
    arguments.options[given.string_key] = given.value;
  }

  const std::size_t count = arguments.operands.size();
  if (arguments.has("help") || count == command.operands.size()) return arguments;
  if (count + 1 == command.operands.size() && command.operands.back().starts_with('[')) return arguments;
  if (count < command.operands.size())
    throw InputError("{} is missing; usage: {}", command.operands[count], usage(command));
  throw InputError("'{}' is one operand too many; usage: {}", arguments.operands[command.operands.size()],
                   usage(command));
}

std::string help_text(const Command& command) {
  std::ostringstream text;
  text << "Usage: " << usage(command) << "\n\n" << command.purpose << "\n\n";
  if (!command.options.empty()) text << describe("Options", command.options) << '\n';
  text << describe("Options of every command", command.common_options()) << "\nExample:\n  " << command.example << '\n';
  return text.str();
}

std::string help_text(const std::vector<Command>& commands) {
  std::string text =
      "Usage: [mpirun -n RANKS] rankfold COMMAND [operands] [options]\n\n"
      "Big array jobs on many GPUs, with the same bytes on any number of ranks, on CPU or GPU.\n\nCommands:\n";
  for (const Command& command : commands) text += fmt::format("  {:<11}{}\n", command.name, command.purpose);
  return text +
         "\n`rankfold COMMAND --help` gives a command's options and an example; `rankfold --version` the version.\n";
}

}  // namespace rankfold::program
