#pragma once

// What the attributes of an HDF5 data set, a NetCDF variable or a caller's array say of its values, by the CF
// conventions: which are missing, how the rest are packed, and what they are.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "io/formats.hpp"

namespace rankfold::io {

/// Gives the attribute of this name, if there is one.
using Attributes = std::function<std::optional<Attribute>(const char* name)>;

Attributes lookup_in(const AttributeMap& attributes);

/// Unless `options.stored`: `stored` with NaN for missing values, and the rest unpacked. Its meaning has its units.
/// With `has_default_fill`, NetCDF's fill value for its type stands in for an absent _FillValue.
std::unique_ptr<Source> interpreted(std::unique_ptr<Source> stored, const Attributes& attributes,
                                    const ReadOptions& options, bool has_default_fill = false);

/// An axis, with the attributes and the values of its coordinates. Either may be null.
Axis axis_of(const std::string& name, const Attributes& attributes = {}, const Source* coordinates = nullptr);

/// The attributes of a variable that describe it as it is read: without those that `interpreted` applies, unless it is
/// read as `stored`, and without those that tie it to the rest of its file.
AttributeMap describing(AttributeMap attributes, bool stored);

/// With any calendar.
AttributeMap units_of(const Meaning& meaning);

/// Those that still hold once the values have been changed.
AttributeMap without_value_ranges(AttributeMap attributes);

/// `source` with its axes in the order of `options.like`, if it has the same ones, and its times counted as that
/// counts them. Columns are put in order by their readers: see ColumnList.
std::unique_ptr<Source> arranged(std::unique_ptr<Source> source, const ReadOptions& options);

// Times as the CF conventions count them: "days since 2001-01-01", in one of their calendars.

struct TimeUnits {
  /// Both in seconds: one unit, and from the start of 1970 to the epoch.
  long double step = 1, epoch = 0;

  /// Nothing if they are no such units. `calendar` is as `canonical_calendar` gives it.
  static std::optional<TimeUnits> of(const std::string& units, const std::string& calendar);
};

/// One name for each calendar, which is "standard" if there is none.
std::string canonical_calendar(const std::string& name);

}  // namespace rankfold::io
