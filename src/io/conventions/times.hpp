#pragma once

// Times as the CF conventions count them: "days since 2001-01-01", in one of their calendars.

#include <optional>
#include <string>

namespace rankfold::io {

struct TimeUnits {
  /// Both in seconds: one unit, and from the start of 1970 to the epoch.
  long double step = 1, epoch = 0;

  /// Nothing if they are no such units. `calendar` is as `canonical_calendar` gives it.
  static std::optional<TimeUnits> of(const std::string& units, const std::string& calendar);
};

/// One name for each calendar, which is "standard" if there is none.
std::string canonical_calendar(const std::string& name);

}  // namespace rankfold::io
