#include "commands/arguments.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace rankfold::commands {
namespace {

template <class Number>
std::optional<Number> parse_all(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

Index parse_integer(std::string_view option, std::string_view text, Index least, Index most) {
  const std::optional<Index> value = parse_all<Index>(text);
  if (value && *value >= least && *value <= most) return *value;
  const std::string limits =
      most == no_limit ? fmt::format("of {} or more", least) : fmt::format("from {} to {}", least, most);
  throw InputError("--{}: '{}' is not a whole number {}", option, text, limits);
}

std::uint64_t parse_unsigned(std::string_view option, std::string_view text) {
  if (const auto value = parse_all<std::uint64_t>(text)) return *value;
  throw InputError("--{}: '{}' is not a whole number from 0 to 2^64 - 1", option, text);
}

double parse_number(std::string_view option, std::string_view text) {
  if (const auto value = parse_all<double>(text); value && !std::isnan(*value)) return *value;
  throw InputError("--{}: '{}' is not a number that float64 can hold", option, text);
}

Index parse_size(std::string_view option, std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit;
  for (const unsigned char letter : text.substr(digits)) unit += static_cast<char>(std::toupper(letter));
  std::optional<double> bytes = parse_all<double>(text.substr(0, digits));
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    if (!bytes || *bytes >= static_cast<double>(element_limit)) break;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") {
      if (*bytes < kibibyte) throw InputError("--{}: {} is under 1K; give a unit, as in 512M or 20G", option, text);
      return static_cast<Index>(*bytes);
    }
    *bytes *= kibibyte;
  }
  throw InputError("--{}: '{}' is not a size such as 512M or 20G", option, text);
}

Shape parse_shape(std::string_view option, std::string_view text) {
  Shape shape;
  for (const std::string& extent : split_at_commas(text)) shape.push_back(parse_integer(option, extent, -1));
  if (std::count(shape.begin(), shape.end(), -1) > 1) throw InputError("--{}: only one extent may be -1", option);
  return shape;
}

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> items(1);
  for (const char letter : text) {
    if (letter == ',') {
      items.emplace_back();
    } else if (letter != ' ' || !items.back().empty()) {
      items.back() += letter;
    }
  }
  return items;
}

const std::string& Arguments::text(const std::string& name) const {
  if (has(name)) return options.at(name).front();
  if (fallbacks.contains(name)) return fallbacks.at(name);
  throw InputError("{} is required", name == "output" ? "-o (--output)" : "--" + name);
}

std::optional<std::string> Arguments::text_if_given(const std::string& name) const {
  return has(name) ? std::optional(text(name)) : std::nullopt;
}

Index Arguments::integer(const std::string& name, Index least, Index most) const {
  return parse_integer(name, text(name), least, most);
}

double Arguments::number(const std::string& name) const { return parse_number(name, text(name)); }

std::vector<double> Arguments::numbers(const std::string& name) const {
  std::vector<double> values;
  for (const std::string& value : options.at(name)) values.push_back(parse_number(name, value));
  return values;
}

std::size_t Arguments::choice(const std::string& name, const std::vector<std::string>& choices) const {
  return choose("--" + name, text(name), choices);
}

void Arguments::require_with(const std::string& name, const std::string& needed) const {
  if (has(name) && !has(needed)) throw InputError("--{} needs --{}", name, needed);
}

void Arguments::forbid_together(const std::string& name, const std::string& other) const {
  if (has(name) && has(other)) throw InputError("--{} and --{} cannot be used together", name, other);
}

}  // namespace rankfold::commands
