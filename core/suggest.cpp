#include <algorithm>
#include <cctype>

#include "core/checks.hpp"
#include "core/error.hpp"

namespace rankfold {
namespace {

constexpr std::size_t most_names_listed = 16;
constexpr std::size_t longest_typed_name = 64;

/// Insertions, deletions, substitutions and swaps of neighbours that turn `from` into `to`, whatever their case.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(from[i - 1])) == std::tolower(static_cast<unsigned char>(to[j - 1]));
  };
  std::vector cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + !same(i, j)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  if (typed.size() > longest_typed_name) return {};
  const std::string* nearest = nullptr;
  std::size_t least = std::max<std::size_t>(typed.size() / 2, 1) + 1;
  for (const std::string& name : names) {
    const bool abbreviated = typed.size() >= 4 && name.starts_with(typed);
    const std::size_t distance = abbreviated ? 1 : edit_distance(typed, name);
    if (distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  return nearest ? fmt::format("; did you mean {}?", *nearest) : std::string();
}

std::size_t choose(std::string_view option, std::string_view typed, const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), typed);
  if (found != names.end()) return found - names.begin();
  if (names.size() > most_names_listed)
    throw InputError("{}: '{}' is unknown{}", option, typed, suggestion(typed, names));
  std::string listed;
  for (const std::string& name : names) listed += (listed.empty() ? "" : ", ") + name;
  throw InputError("{}: '{}' is not one of {}{}", option, typed, listed, suggestion(typed, names));
}

}  // namespace rankfold
