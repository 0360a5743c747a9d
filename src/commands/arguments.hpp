#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace rankfold::commands {

inline constexpr Index no_limit = std::numeric_limits<Index>::max();

// Each of these reads all of `text`, or throws an InputError that names `option` (given without its dashes).

Index parse_integer(std::string_view option, std::string_view text, Index least, Index most = no_limit);
std::uint64_t parse_unsigned(std::string_view option, std::string_view text);
/// May be infinite, but not NaN.
double parse_number(std::string_view option, std::string_view text);
/// Bytes, such as "512M" or "1.5GiB". The units are powers of 1024.
Index parse_size(std::string_view option, std::string_view text);
/// Such as "160000,128". One extent may be -1.
Shape parse_shape(std::string_view option, std::string_view text);

std::vector<std::string> split_at_commas(std::string_view text);

/// A parsed command line. Options are named without their dashes. Asking for the value of one that was not given and
/// has no fallback is the InputError "--name is required".
struct Arguments {
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>> options;
  std::map<std::string, std::string> fallbacks;

  /// Whether the user gave it.
  bool has(const std::string& name) const { return options.contains(name); }

  const std::string& text(const std::string& name) const;
  std::optional<std::string> text_if_given(const std::string& name) const;
  Index integer(const std::string& name, Index least, Index most = no_limit) const;
  double number(const std::string& name) const;
  /// All the values of an option that takes several.
  std::vector<double> numbers(const std::string& name) const;
  /// The value's position in `choices`.
  std::size_t choice(const std::string& name, const std::vector<std::string>& choices) const;

  /// Throws if `name` was given without `needed`.
  void require_with(const std::string& name, const std::string& needed) const;
  /// Throws if both were given.
  void forbid_together(const std::string& name, const std::string& other) const;
};

}  // namespace rankfold::commands
