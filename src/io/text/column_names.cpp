#include "io/text/column_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace rankfold::io {
namespace {

/// The names of each axis, its own letter first.
constexpr std::array<std::array<std::string_view, 7>, 3> axis_names{{
    {"x", "easting", "east"},
    {"y", "northing", "north"},
    {"z", "elevation", "elev", "height", "altitude", "alt", "depth"},
}};

/// Surveyors' and ParaView's names, in the same order.
constexpr std::array<std::array<std::string_view, 7>, 3> other_axis_names{{
    {"e", "rechtswert", "ost", "points0"},
    {"n", "hochwert", "nord", "points1"},
    {"h", "u", "rl", "h\u00f6he", "hoehe", "points2"},
}};

constexpr std::size_t longest_name = 1024;

/// The runs of letters and digits in a name, in lower case, without a unit in brackets. "posX" is two of them.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  unsigned char previous = 0;
  for (const unsigned char c : name.substr(0, name.find_first_of("([", 1))) {
    const bool in_word = std::isalnum(c) != 0;
    if ((!in_word || (std::isupper(c) && std::islower(previous))) && !words.back().empty()) words.emplace_back();
    if (in_word) words.back() += static_cast<char>(std::tolower(c));
    previous = c;
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

/// How well a column's name fits an axis: best its letter, then another of its names, then either among further words.
int fit(std::string_view name, std::size_t axis) {
  if (name.size() > longest_name) return 0;
  const std::vector<std::string> words = words_of(name);
  const auto has = [&](std::string_view word) { return std::ranges::find(words, word) != words.end(); };
  if (std::ranges::none_of(axis_names[axis], has)) return 0;
  if (has("normal") || has("norm") || has("error") || has("sigma") || has("std")) return 0;
  return words.size() > 1 ? 1 : has(axis_names[axis][0]) ? 3 : 2;
}

/// Beside E and N, z may still have a usual name, though H fits better.
int other_fit(std::string_view name, std::size_t axis) {
  if (name.size() > longest_name) return 0;
  std::string joined = lower_case(name.substr(0, name.find_first_of("([", 1)));
  std::erase_if(joined, [](char c) { return c == ' ' || c == '_' || c == ':'; });
  if (!joined.empty() && std::ranges::count(other_axis_names[axis], joined) > 0) return 2;
  return axis == 2 && fit(name, axis) > 0 ? 1 : 0;
}

using Fit = int (*)(std::string_view name, std::size_t axis);

/// The first and the last of the columns whose names fit an axis best.
std::vector<Index> best_columns(const Cells& names, std::size_t axis, Fit fit_of) {
  std::vector<Index> columns;
  int best = 1;
  for (Index column = 0; column < std::ssize(names); ++column) {
    const int quality = fit_of(names[column], axis);
    if (quality > best) columns.clear();
    if (quality >= best) {
      if (columns.size() == 2) columns.pop_back();
      columns.push_back(column);
    }
    best = std::max(best, quality);
  }
  return columns;
}

std::vector<Index> find_axes(const Cells& names, Fit fit_of) {
  const std::array candidates{best_columns(names, 0, fit_of), best_columns(names, 1, fit_of),
                              best_columns(names, 2, fit_of)};
  // One cell that mentions both is a title.
  if (candidates[0].empty() || candidates[1].empty() || candidates[0] == candidates[1]) return {};
  std::vector<Index> columns;
  for (std::size_t axis = 0; axis < candidates.size() && !candidates[axis].empty(); ++axis) {
    const std::vector<Index>& found = candidates[axis];
    if (found.size() > 1 || std::ranges::count(columns, found[0]) > 0) {
      throw CellError{found.back(), fmt::format("the header leaves in doubt which column is {}; choose the columns "
                                                "after the file's name, as in FILE:1,2,3",
                                                axis_names[axis][0])};
    }
    columns.push_back(found[0]);
  }
  const Index after = std::max(columns[0], columns[1]) + 1;
  if (columns.size() == 2 && after < std::ssize(names)) columns.push_back(after);
  return columns;
}

bool starts_or_ends_in(std::string_view name, std::initializer_list<std::string_view> known) {
  const std::vector<std::string> words = words_of(name.substr(0, longest_name));
  return !words.empty() &&
         (std::ranges::count(known, words.front()) > 0 || std::ranges::count(known, words.back()) > 0);
}

}  // namespace

NamedAxes named_axes(const Cells& names) {
  NamedAxes axes{find_axes(names, fit), true};
  for (std::size_t axis = 0; axis < axes.columns.size(); ++axis) {
    axes.are_plain = axes.are_plain && fit(names[axes.columns[axis]], axis) > 1;
  }
  return axes;
}

std::vector<Index> axes_by_other_names(const Cells& names) {
  try {
    return find_axes(names, other_fit);
  } catch (const CellError&) {
    return {};
  }
}

bool names_an_identifier(std::string_view name) {
  return starts_or_ends_in(name, {"id", "ids", "index", "idx", "unnamed"});
}

bool may_name_an_identifier(std::string_view name) {
  return names_an_identifier(name) || starts_or_ends_in(name, {"key", "row", "label"});
}

bool names_an_angle(std::string_view name) {
  constexpr std::array<std::string_view, 5> known{"latitude", "lat", "longitude", "lon", "lng"};
  const std::vector<std::string> words = words_of(name.substr(0, longest_name));
  return std::ranges::find_first_of(words, known) != words.end();
}

CellError unfit_header(Index names, Index cells) {
  return {std::min(names, cells),
          fmt::format("the header has {} names, and the rows have {} cells; name every column, start the line with # "
                      "if it is a title, or choose columns by position, as in FILE:1,2",
                      names, cells)};
}

}  // namespace rankfold::io
