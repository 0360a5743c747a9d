#pragma once

// What the attributes of an HDF5 data set or a NetCDF variable say of its values: which are missing, and how the
// rest are packed. The rules are those of the netCDF4 Python module.

#include <functional>
#include <memory>
#include <optional>

#include "io/source.hpp"

namespace rankfold::io {

/// Gives the attribute of this name, if there is one.
using Attributes = std::function<std::optional<Attribute>(const char* name)>;

/// `stored` with NaN for missing values, and the rest unpacked. `default_fill` stands in for an absent _FillValue.
std::unique_ptr<Source> interpreted(std::unique_ptr<Source> stored, const Attributes& attributes,
                                    std::optional<long double> default_fill = std::nullopt);

/// The attributes of a variable that describe it as it is read: without those that `interpreted` applies, unless it is
/// read as `stored`, and without those that tie it to the rest of its file.
AttributeMap describing(AttributeMap attributes, bool stored);

/// Those that still hold once the values have been changed.
AttributeMap without_value_ranges(AttributeMap attributes);

}  // namespace rankfold::io
