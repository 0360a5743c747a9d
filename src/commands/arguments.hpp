#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/checks.hpp"
#include "core/shape.hpp"
#include "rankfold/arrays.hpp"

namespace rankfold::commands {

struct Command;

// Each of these reads all of `text`, or throws an InputError that mentions `option`.

Index parse_integer(std::string_view option, std::string_view text);
std::uint64_t parse_unsigned(std::string_view option, std::string_view text);
/// May be infinite, but not NaN.
double parse_number(std::string_view option, std::string_view text);
/// Bytes, such as "512M" or "1.5GiB". The units are powers of 1024.
Index parse_size(std::string_view option, std::string_view text);
/// Such as "160000,128". One extent may be -1.
Shape parse_shape(std::string_view option, std::string_view text);

/// Such as "2,3-5", which stands for 2,3,4,5.
std::vector<Index> parse_integers_and_ranges(std::string_view option, std::string_view text);
std::vector<std::string> split_at_commas(std::string_view text);

/// What a command was given. Options are named without their dashes. Reading one only parses it: what values a job
/// accepts, and what it takes for an option that is absent, is for the job to say.
struct Arguments {
  const Command* command = nullptr;
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>> options;
  /// What the library was given in place of file names, by the option's name or the operand's. Such an operand's text
  /// is empty.
  std::map<std::string, Input> inputs;
  std::map<std::string, Output> outputs;

  /// Whether the user gave it as text.
  bool has(const std::string& name) const { return options.contains(name); }
  Given given(const char* name) const { return {name, has(name)}; }

  /// As given, or else the option's fallback. With neither it is the InputError that the option is required.
  const std::string& text(const std::string& name) const;

  std::optional<std::string> text_if_given(const std::string& name) const;

  Input operand(std::size_t position) const;
  Input input(const std::string& name) const;
  Output output(const std::string& name) const;

  /// The type and shape that were given for raw input, with no path.
  std::optional<RawFile> raw_layout() const;

 private:
  Input file(const std::string& path) const;
  /// With the options that say how any input is read.
  Input to_be_read(Input input) const;
};

}  // namespace rankfold::commands
