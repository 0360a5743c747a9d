#pragma once

// Binds each option of a command to the member of its job's options that it sets. The member's type says how the
// option is parsed, and whether it is an input or an output.

#include <fmt/ranges.h>

#include <array>
#include <cctype>
#include <variant>

#include "algorithms/names.hpp"
#include "commands/command.hpp"
#include "core/dtype.hpp"

namespace rankfold::commands {

/// An option that was given, for a member to take its value from.
struct Value {
  const Arguments& arguments;
  const std::string& name;

  const std::vector<std::string>& words() const { return arguments.options.at(name); }
  const std::string& text() const { return words().front(); }

  void operator>>(bool& flag) const { flag = true; }
  void operator>>(Input& input) const { input = arguments.input(name); }
  void operator>>(Output& output) const { output = arguments.output(name); }
  template <class T>
  void operator>>(T& value) const {
    value = parsed<T>(text());
  }
  template <class T>
  void operator>>(std::optional<T>& value) const {
    *this >> value.emplace();
  }
  template <class T>
  void operator>>(std::vector<T>& list) const {
    list.clear();
    for (const std::string& item : split_at_commas(text())) list.push_back(parsed<T>(item));
  }
  template <class T>
  void operator>>(std::pair<T, T>& ends) const {
    ends = {parsed<T>(words()[0]), parsed<T>(words()[1])};
  }
  template <class T, std::size_t count>
  void operator>>(std::array<T, count>& values) const {
    for (std::size_t i = 0; i < count; ++i) values[i] = parsed<T>(words()[i]);
  }
  template <Named Choice>
  void operator>>(std::variant<Choice, double>& either) const {
    if (std::isalpha(static_cast<unsigned char>(text()[0]))) return *this >> either.template emplace<Choice>();
    either = parsed<double>(text());
  }

  template <class T>
  T parsed(const std::string& word) const {
    if constexpr (Named<T>) {
      return parse_choice<T>(mention(name), word);
    } else if constexpr (std::is_same_v<T, DType>) {
      return parse_dtype(word);
    } else if constexpr (std::is_same_v<T, Index>) {
      return parse_integer(name, word);
    } else if constexpr (std::is_same_v<T, std::uint64_t>) {
      return parse_unsigned(name, word);
    } else if constexpr (std::is_same_v<T, double>) {
      return parse_number(name, word);
    } else if constexpr (std::is_same_v<T, AxisKey>) {
      return word.find_first_not_of("+-.0123456789") == std::string::npos ? AxisKey(parse_integer(name, word)) : word;
    } else {
      return word;
    }
  }
};

/// Such as "auto|on|off".
template <Named Choice>
std::string one_of() {
  return fmt::format("{}", fmt::join(words_of<Choice>(), "|"));
}

template <class Settings>
class OptionTable {
 public:
  using Reader = std::function<void(Value, Settings&)>;

  struct Row {
    template <class Member, class Owner>
    Row(Member Owner::*member, Option declared)
        : option(std::move(declared)), read([member](Value value, Settings& into) { value >> into.*member; }) {
      if (std::is_same_v<Member, Input>) option.role = Option::Role::input;
      if (std::is_same_v<Member, Output>) option.role = Option::Role::output;
    }
    /// For an option with a syntax of its own.
    Row(Reader reader, Option declared) : option(std::move(declared)), read(std::move(reader)) {}

    Option option;
    Reader read;
  };

  OptionTable(std::initializer_list<Row> rows) : rows_(rows) {}

  std::vector<Option> options() const {
    std::vector<Option> all;
    for (const Row& row : rows_) all.push_back(row.option);
    return all;
  }

  /// What was not given keeps its member's default.
  Settings read(const Arguments& arguments) const {
    Settings settings;
    for (const auto& [option, read] : rows_) {
      const std::string& name = option.name;
      if (arguments.has(name) || arguments.inputs.contains(name) || arguments.outputs.contains(name))
        read({arguments, name}, settings);
    }
    return settings;
  }

 private:
  std::vector<Row> rows_;
};

/// A job's options, for a command that can draw its result.
template <class JobOptions>
struct Plotted : JobOptions {
  std::string plot;

  /// Null if none is wanted.
  Document* declare_plot(Job& job) const { return plot.empty() ? nullptr : job.document(plot, ".svg"); }
};

/// For `--classes`, whose list may hold ranges.
template <class Settings>
void read_classes(Value value, Settings& settings) {
  settings.classes = parse_integers_and_ranges(value.name, value.text());
}

}  // namespace rankfold::commands
