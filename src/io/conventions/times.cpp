#include <array>
#include <chrono>
#include <cstdio>
#include <map>

#include "io/conventions/conventions.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io {
namespace {

constexpr long double minute = 60, hour = 60 * minute, day = 24 * hour;

std::optional<long double> seconds_in(std::string unit) {
  static const std::map<std::string, long double> known{
      {"day", day},           {"d", day},      {"hour", hour},         {"hr", hour},  {"h", hour},
      {"minute", minute},     {"min", minute}, {"second", 1},          {"sec", 1},    {"s", 1},
      {"millisecond", 1e-3L}, {"ms", 1e-3L},   {"microsecond", 1e-6L}, {"us", 1e-6L}, {"nanosecond", 1e-9L},
      {"ns", 1e-9L}};
  if (!known.contains(unit) && unit.ends_with('s')) unit.pop_back();
  return known.contains(unit) ? std::optional(known.at(unit)) : std::nullopt;
}

Index days_from_1970(int year, int month, int date, const std::string& calendar) {
  constexpr std::array days_before{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  const Index years = year - 1970, in_a_plain_year = days_before[month - 1] + date - 1;
  if (calendar == "360_day") return years * 360 + (month - 1) * Index{30} + date - 1;
  if (calendar == "noleap") return years * 365 + in_a_plain_year;
  if (calendar == "all_leap") return years * 366 + in_a_plain_year + (month > 2);
  const bool is_julian =
      calendar == "julian" || (calendar == "standard" && std::tuple(year, month, date) < std::tuple(1582, 10, 15));
  if (is_julian) {
    constexpr Index leap_days_before_1970 = 493, behind_in_1970 = 13;
    return years * 365 + in_a_plain_year + (year + (month > 2 ? 4 : 3)) / 4 - leap_days_before_1970 + behind_in_1970;
  }
  const std::chrono::sys_days first = std::chrono::year(year) / month / 1;
  return first.time_since_epoch().count() + date - 1;
}

/// Such as " 12:30:00.5 +01:00" or "t12:00z", in seconds from midnight at Greenwich.
std::optional<long double> time_of_day(std::string_view text) {
  const std::size_t sign = std::min(text.find_first_of("+-"), text.size());
  const std::string clock(text.substr(0, sign)), zone(text.substr(sign));
  if (clock.find_first_not_of("0123456789:. tzuc") != std::string::npos) return std::nullopt;
  int hours = 0, minutes = 0, zone_hours = 0, zone_minutes = 0;
  long double seconds = 0;
  std::sscanf(clock.c_str(), "%*[ t]%2d:%2d:%Lf", &hours, &minutes, &seconds);
  if (std::sscanf(zone.c_str(), "%*c%2d:%2d", &zone_hours, &zone_minutes) < 2)
    std::sscanf(zone.c_str(), "%*c%2d%2d", &zone_hours, &zone_minutes);
  const long double ahead = (zone.starts_with('-') ? -1 : 1) * (zone_hours * hour + zone_minutes * minute);
  return hours * hour + minutes * minute + seconds - ahead;
}

}  // namespace

std::optional<TimeUnits> TimeUnits::of(const std::string& units, const std::string& calendar) {
  const std::string text = lower_case(units);
  std::array<char, 16> unit{};
  int year = 0, month = 0, date = 0, length = 0;
  if (std::sscanf(text.c_str(), "%15s since %4d-%2d-%2d%n", unit.data(), &year, &month, &date, &length) != 4 ||
      year < 0 || month < 1 || month > 12) {
    return std::nullopt;
  }
  const std::optional<long double> step = seconds_in(unit.data()), time = time_of_day(text.substr(length));
  if (!step || !time) return std::nullopt;
  return TimeUnits{*step, days_from_1970(year, month, date, calendar) * day + *time};
}

std::string canonical_calendar(const std::string& name) {
  const std::string lower = lower_case(trimmed(name));
  if (lower.empty() || lower == "gregorian") return "standard";
  return lower == "365_day" ? "noleap" : lower == "366_day" ? "all_leap" : lower;
}

}  // namespace rankfold::io
