#pragma once

// The variables of an open NetCDF file. The caller holds an hdf5::LibraryLock.

#include <array>
#include <optional>

#include "io/description.hpp"
#include "io/hdf5/netcdf_library.hpp"

namespace rankfold::io::netcdf {

using Name = std::array<char, NC_MAX_NAME + 1>;

struct NumberType {
  nc_type code;
  DType dtype;
};

/// Null for float16.
const NumberType* number_type(DType dtype);

struct Variable {
  /// Such as "/forecast/wind".
  std::string name;
  int group = 0;
  int id = 0;
  const NumberType* type = nullptr;
  Shape shape;
  std::vector<std::string> axes;
  /// It only labels an axis.
  bool is_coordinate = false;
};

std::vector<Variable> variables_of(const Dataset& file);
/// With no name, the only one that is not a coordinate. Any doubt is an InputError.
Variable find_variable(const Dataset& file, const std::vector<Variable>& variables, const std::string& wanted);
/// The one of that name in the same group as `variable`, or in the nearest above. It may be null.
const Variable* find_beside(const std::vector<Variable>& variables, const Variable& variable, const std::string& name);

std::optional<Attribute> attribute_of(const Dataset& file, const Variable& variable, const char* key);
AttributeMap attributes_of(const Dataset& file, const Variable& variable);

}  // namespace rankfold::io::netcdf
