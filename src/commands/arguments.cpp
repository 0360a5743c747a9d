#include "commands/arguments.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "algorithms/names.hpp"
#include "commands/command.hpp"
#include "core/error.hpp"
#include "io/lines/cells.hpp"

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

Index parse_integer(std::string_view option, std::string_view text) {
  if (const std::optional<Index> value = parse_all<Index>(text)) return *value;
  throw InputError("{}: {} is not a whole number that int64 can hold", mention(option), io::excerpt(text));
}

std::uint64_t parse_unsigned(std::string_view option, std::string_view text) {
  if (const auto value = parse_all<std::uint64_t>(text)) return *value;
  throw InputError("{}: {} is not a whole number from 0 to 2^64 - 1", mention(option), io::excerpt(text));
}

double parse_number(std::string_view option, std::string_view text) {
  if (const auto value = parse_all<double>(text); value && !std::isnan(*value)) return *value;
  throw InputError("{}: {} is not a number that float64 can hold", mention(option), io::excerpt(text));
}

Index parse_size(std::string_view option, std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit;
  for (const unsigned char letter : text.substr(digits)) unit += static_cast<char>(std::toupper(letter));
  std::optional<double> bytes = parse_all<double>(text.substr(0, digits));
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    if (!bytes || *bytes >= static_cast<double>(element_limit)) break;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") {
      if (*bytes < kibibyte)
        throw InputError("{}: {} is under 1K; give a unit, as in 512M or 20G", mention(option), text);
      return static_cast<Index>(*bytes);
    }
    *bytes *= kibibyte;
  }
  throw InputError("{}: '{}' is not a size such as 512M or 20G", mention(option), text);
}

Shape parse_shape(std::string_view option, std::string_view text) {
  Shape shape;
  for (const std::string& extent : split_at_commas(text))
    require_within(option, shape.emplace_back(parse_integer(option, extent)), -1);
  if (std::count(shape.begin(), shape.end(), -1) > 1)
    throw InputError("{}: only one extent may be -1", mention(option));
  return shape;
}

std::vector<Index> parse_integers_and_ranges(std::string_view option, std::string_view text) {
  constexpr Index longest_range = 1 << 16;
  std::vector<Index> values;
  for (const std::string& word : split_at_commas(text)) {
    const std::size_t dash = word.find('-', 1);
    const Index first = parse_integer(option, word.substr(0, dash));
    const Index last = dash == std::string::npos ? first : parse_integer(option, word.substr(dash + 1));
    if (first != last) require_within(option, first, 0, longest_range);
    if (first != last) require_within(option, last, first, longest_range);
    for (Index step = 0; step <= last - first; ++step) values.push_back(first + step);
  }
  return values;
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
  const std::string& fallback = command->find(name)->fallback;
  require({name, !fallback.empty()});
  return fallback;
}

std::optional<std::string> Arguments::text_if_given(const std::string& name) const {
  return has(name) ? std::optional(text(name)) : std::nullopt;
}

std::optional<RawFile> Arguments::raw_layout() const {
  if (command->defines("dtype")) return std::nullopt;
  require_with(given("shape"), given("dtype"));
  if (!has("dtype")) return std::nullopt;
  const bool bfloat16 = text("dtype") == "bfloat16";
  RawFile layout{.dtype = bfloat16 ? DType::float32 : parse_dtype(text("dtype")), .bfloat16 = bfloat16};
  if (has("shape")) layout.shape = parse_shape("shape", text("shape"));
  return layout;
}

Input Arguments::to_be_read(Input input) const {
  input.stored = has("stored");
  input.header = has("header");
  input.ignore_metadata = has("ignore-metadata");
  if (has("comments")) input.comments = parse_choice<Comments>(mention("comments"), text("comments"));
  return input;
}

// The raw layout is for the files that do not describe themselves or, if every operand does, for the operands.
Input Arguments::file(const std::string& path) const {
  std::optional<RawFile> raw = raw_layout();
  if (!raw) return path;
  const auto is_raw_file = [](const std::string& operand) {
    return !operand.empty() && !io::describes_itself(operand);
  };
  const bool for_the_operands = std::ranges::count(operands, path) > 0 && std::ranges::none_of(operands, is_raw_file);
  if (io::describes_itself(path) && !for_the_operands) return path;
  raw->path = path;
  return *raw;
}

Input Arguments::operand(std::size_t position) const {
  const auto bound = inputs.find(command->operands[position]);
  return to_be_read(bound == inputs.end() ? file(operands[position]) : bound->second);
}

Input Arguments::input(const std::string& name) const {
  if (inputs.contains(name)) return to_be_read(inputs.at(name));
  return has(name) ? to_be_read(file(text(name))) : Input();
}

Output Arguments::output(const std::string& name) const {
  if (outputs.contains(name)) return outputs.at(name);
  return has(name) ? Output(text(name)) : Output();
}

}  // namespace rankfold::commands
