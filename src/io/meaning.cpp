#include "io/meaning.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io {
namespace {

/// Far more than the two kinds of foot differ by, which does not show in a height.
constexpr double height_tolerance = 1e-4;
/// Less than that, which in map coordinates is a step.
constexpr double plan_tolerance = 1e-7;

/// EPSG has a code for each unit of one vertical datum: NAVD88, NGVD29 and mean sea level.
Index in_metres(Index height_code) {
  static const std::map<Index, Index> twins{{6360, 5703}, {8228, 5703}, {5702, 7968}, {8050, 5714}, {8052, 5714}};
  const auto twin = twins.find(height_code);
  return twin == twins.end() ? height_code : twin->second;
}

template <class Value>
bool both_differ(const Value& first, const Value& second) {
  return first != Value{} && second != Value{} && first != second;
}

bool units_differ(double first, double second, double tolerance) {
  return both_differ(first, second) && std::abs(first / second - 1) > tolerance;
}

bool is_heeded(const Meaning& first, const Meaning& second) { return !first.is_ignored && !second.is_ignored; }

std::string listed(const std::vector<std::string>& names) { return excerpt(fmt::format("{}", fmt::join(names, ", "))); }

/// An axis or a column with no name agrees with any.
std::optional<Difference> compare_names(const char* aspect, const std::vector<std::string>& first,
                                        const std::vector<std::string>& second) {
  if (first.size() != second.size()) return std::nullopt;
  const auto agree = [](const std::string& a, const std::string& b) {
    return !both_differ(lower_case(a), lower_case(b));
  };
  const auto [a, b] = std::ranges::mismatch(first, second, agree);
  if (a == first.end()) return std::nullopt;
  return Difference{aspect, listed({a, first.end()}), listed({b, second.end()})};
}

std::string in_words(const CoordinateSystem& system) {
  const std::string unit = system.in_degrees      ? "in degrees"
                           : system.plan_unit > 0 ? fmt::format("in units of {:.8g} m", system.plan_unit)
                                                  : "";
  const std::string heights = system.height_unit > 0 && system.height_unit != system.plan_unit
                                  ? fmt::format(" with heights in units of {:.8g} m", system.height_unit)
                                  : "";
  return std::string(trimmed(system.name() + " " + unit + heights));
}

constexpr std::array flags{
    &Meaning::columns_are_guessed, &Meaning::is_ignored,         &Meaning::is_widened, &Meaning::is_rearranged,
    &Meaning::has_classes,         &Meaning::has_scaled_heights, &Meaning::is_grid,    &Meaning::keeps_text,
    &Meaning::is_las_1_0,          &Meaning::has_nulls};

/// The one list of what travels.
template <class Whole, class Visit>
void for_each_member(Whole& meaning, const Visit& visit) {
  for (auto* text : {&meaning.variable, &meaning.units, &meaning.calendar, &meaning.system.title}) visit(*text);
  for (auto& name : meaning.columns) visit(name);
  for (auto& axis : meaning.axes) {
    visit(axis.name);
    visit(axis.timeliness);
    for (auto* hash : {&axis.exact_hash, &axis.narrow_hash}) visit(*hash);
    for (auto* end : {&axis.first, &axis.last}) visit(*end);
  }
  for (auto* code : {&meaning.system.plan_code, &meaning.system.height_code}) visit(*code);
  for (auto* unit : {&meaning.system.plan_unit, &meaning.system.height_unit}) visit(*unit);
  visit(meaning.system.in_degrees);
  for (const auto flag : flags) visit(meaning.*flag);
}

}  // namespace

bool Axis::contradicts(const Axis& other) const {
  return both_differ(exact_hash, other.exact_hash) || both_differ(narrow_hash, other.narrow_hash);
}

std::string CoordinateSystem::name() const {
  if (plan_code == 0) return title.empty() ? "" : fmt::format("'{}'", printable(title));
  return height_code == 0 ? fmt::format("EPSG:{}", plan_code) : fmt::format("EPSG:{}+{}", plan_code, height_code);
}

double CoordinateSystem::height_scale() const {
  return declares_units() && units_differ(height_unit, plan_unit, height_tolerance) ? height_unit / plan_unit : 1;
}

bool CoordinateSystem::contradicts(const CoordinateSystem& other) const {
  if (both_differ(plan_code, other.plan_code) || units_differ(plan_unit, other.plan_unit, plan_tolerance)) return true;
  if (declares_units() && other.declares_units())
    return both_differ(in_metres(height_code), in_metres(other.height_code));
  // Without both units, heights cannot be brought to one.
  return both_differ(height_code, other.height_code) || units_differ(height_unit, other.height_unit, height_tolerance);
}

bool CoordinateSystem::is_named_otherwise(const CoordinateSystem& other) const {
  return plan_code != 0 && other.plan_code != 0 ? contradicts(other) : both_differ(name(), other.name());
}

std::vector<std::string> Meaning::axis_names() const {
  std::vector<std::string> names;
  if (std::ranges::all_of(axes, &std::string::empty, &Axis::name)) return names;
  std::ranges::transform(axes, std::back_inserter(names), &Axis::name);
  return names;
}

void Meaning::put_in(MessageBuffer& message_buffer) const {
  message_buffer.put(chunk);
  message_buffer.put(std::ssize(columns));
  message_buffer.put(std::ssize(axes));
  for_each_member(*this, [&]<class T>(const T& member) {
    if constexpr (std::is_same_v<T, std::string>) {
      message_buffer.put(member);
    } else if constexpr (std::is_same_v<T, double>) {
      message_buffer.put(std::bit_cast<Index>(member));
    } else {
      message_buffer.put(static_cast<Index>(member));
    }
  });
}

Meaning Meaning::from(MessageBuffer& message_buffer) {
  Meaning meaning;
  meaning.chunk = message_buffer.list(&MessageBuffer::number);
  meaning.columns.resize(message_buffer.number());
  meaning.axes.resize(message_buffer.number());
  for_each_member(meaning, [&]<class T>(T& member) {
    if constexpr (std::is_same_v<T, std::string>) {
      member = message_buffer.text();
    } else if constexpr (std::is_same_v<T, double>) {
      member = std::bit_cast<double>(message_buffer.number());
    } else {
      member = static_cast<T>(message_buffer.number());
    }
  });
  return meaning;
}

std::optional<std::vector<Index>> order_of(const std::vector<std::string>& wanted,
                                           const std::vector<std::string>& names) {
  if (wanted.size() != names.size()) return std::nullopt;
  std::map<std::string, Index> positions;
  for (Index position = 0; position < std::ssize(names); ++position) positions[lower_case(names[position])] = position;
  std::vector<Index> order;
  for (const std::string& name : wanted) {
    const auto found = positions.extract(lower_case(name));
    if (found.empty()) return std::nullopt;
    order.push_back(found.mapped());
  }
  return order;
}

void Difference::reject(const std::string& first_name, const std::string& second_name) const {
  throw InputError(
      "{} and {} differ in their {}: {}, and {}; make them agree, or give {} to take the numbers as they lie",
      first_name, second_name, aspect, first, second, mention_flag("ignore-metadata"));
}

std::optional<Difference> compare_variables(const Meaning& first, const Meaning& second) {
  if (!is_heeded(first, second) || !both_differ(first.variable, second.variable)) return std::nullopt;
  return Difference{"variables", excerpt(first.variable), excerpt(second.variable)};
}

std::optional<Difference> compare_columns(const Meaning& first, const Meaning& second) {
  if (!is_heeded(first, second) || first.columns_are_guessed || second.columns_are_guessed) return std::nullopt;
  return compare_names("columns", first.columns, second.columns);
}

std::optional<Difference> compare_axes(const Meaning& first, const Meaning& second) {
  return is_heeded(first, second) ? compare_names("axes", first.axis_names(), second.axis_names()) : std::nullopt;
}

std::optional<Difference> compare_units(const Meaning& first, const Meaning& second) {
  if (!is_heeded(first, second)) return std::nullopt;
  if (both_differ(first.units, second.units)) return Difference{"units", excerpt(first.units), excerpt(second.units)};
  if (!both_differ(first.calendar, second.calendar)) return std::nullopt;
  return Difference{"calendars", excerpt(first.calendar), excerpt(second.calendar)};
}

std::optional<Difference> compare_systems(const Meaning& first, const Meaning& second) {
  if (!is_heeded(first, second) || !first.system.contradicts(second.system)) return std::nullopt;
  return Difference{"coordinate systems", in_words(first.system), in_words(second.system)};
}

std::optional<Difference> compare_coordinates(const Meaning& first, const Meaning& second,
                                              std::optional<std::size_t> except) {
  for (std::size_t i = 0; is_heeded(first, second) && i < first.axes.size(); ++i) {
    const Axis& a = first.axes[i];
    const auto b = std::ranges::find(second.axes, a.name, &Axis::name);
    if (i == except || a.name.empty() || b == second.axes.end()) continue;
    if (i >= second.axes.size() || second.axes[i].name != a.name) return compare_axes(first, second);
    if (!a.contradicts(second.axes[i])) continue;
    return Difference{"coordinates along " + excerpt(a.name), fmt::format("from {} to {}", a.first, a.last),
                      fmt::format("from {} to {}", b->first, b->last)};
  }
  return std::nullopt;
}

}  // namespace rankfold::io
