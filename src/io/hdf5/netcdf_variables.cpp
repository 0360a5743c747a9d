#ifdef RANKFOLD_NETCDF_LIBRARY

#include "io/hdf5/netcdf_variables.hpp"

#include <algorithm>

#include "io/arrays/views.hpp"

namespace rankfold::io::netcdf {
namespace {

constexpr std::array number_types{
    NumberType{NC_BYTE, DType::int8},      NumberType{NC_UBYTE, DType::uint8},   NumberType{NC_SHORT, DType::int16},
    NumberType{NC_USHORT, DType::uint16},  NumberType{NC_INT, DType::int32},     NumberType{NC_UINT, DType::uint32},
    NumberType{NC_INT64, DType::int64},    NumberType{NC_UINT64, DType::uint64}, NumberType{NC_FLOAT, DType::float32},
    NumberType{NC_DOUBLE, DType::float64},
};

/// Null for text and for types that a file defines.
const NumberType* type_with_code(nc_type code) {
  const auto* found = std::ranges::find(number_types, code, &NumberType::code);
  return found == number_types.end() ? nullptr : found;
}

Variable variable_at(const Dataset& file, int group, int id, const std::string& prefix) {
  Name name{};
  nc_type type = NC_NAT;
  int axis_count = 0;
  file.call(&Library::inq_var, group, id, name.data(), &type, &axis_count, nullptr, nullptr);
  std::vector<int> axes(axis_count);
  file.call(&Library::inq_var, group, id, nullptr, nullptr, nullptr, axes.data(), nullptr);
  Variable variable{prefix + name.data(), group, id, type_with_code(type)};
  for (const int axis : axes) {
    Name axis_name{};
    std::size_t extent = 0;
    file.call(&Library::inq_dim, group, axis, axis_name.data(), &extent);
    variable.shape.push_back(static_cast<Index>(extent));
    variable.axes.emplace_back(axis_name.data());
    variable.is_coordinate = axes.size() == 1 && axis_name == name;
  }
  return variable;
}

void collect_variables(const Dataset& file, int group, const std::string& prefix, std::vector<Variable>& variables) {
  int count = 0;
  file.call(&Library::inq, group, nullptr, &count, nullptr, nullptr);
  for (int id = 0; id < count; ++id) variables.push_back(variable_at(file, group, id, prefix));
  file.call(&Library::inq_grps, group, &count, nullptr);
  std::vector<int> children(count);
  file.call(&Library::inq_grps, group, nullptr, children.data());
  for (const int child : children) {
    Name name{};
    file.call(&Library::inq_grpname, child, name.data());
    collect_variables(file, child, prefix + name.data() + "/", variables);
  }
}

}  // namespace

const NumberType* number_type(DType dtype) {
  const auto* found = std::ranges::find(number_types, dtype, &NumberType::dtype);
  return found == number_types.end() ? nullptr : found;
}

const Variable* find_beside(const std::vector<Variable>& variables, const Variable& variable, const std::string& name) {
  const Variable* found = nullptr;
  for (const Variable& other : variables) {
    const std::string group = other.name.substr(0, other.name.rfind('/') + 1);
    if (other.name == group + name && variable.name.starts_with(group)) found = &other;
  }
  return found;
}

std::vector<Variable> variables_of(const Dataset& file) {
  std::vector<Variable> variables;
  collect_variables(file, file.id(), "/", variables);
  return variables;
}

Variable find_variable(const Dataset& file, const std::vector<Variable>& variables, const std::string& wanted) {
  const auto named = std::ranges::find(variables, wanted.starts_with('/') ? wanted : "/" + wanted, &Variable::name);
  if (named != variables.end()) return *named;
  if (wanted.empty()) {
    const auto is_data = [](const Variable& variable) { return variable.type && !variable.is_coordinate; };
    if (std::ranges::count_if(variables, is_data) == 1) return *std::ranges::find_if(variables, is_data);
    if (variables.size() == 1) return variables[0];
  }
  std::vector<std::string> names(variables.size());
  std::ranges::transform(variables, names.begin(), &Variable::name);
  reject_part(file.path(), wanted, "variable", names, [&](std::size_t i) { return to_string(variables[i].shape); });
}

std::optional<Attribute> attribute_of(const Dataset& file, const Variable& variable, const char* key) {
  nc_type type = NC_NAT;
  std::size_t count = 0;
  const int status = file.library.inq_att(variable.group, variable.id, key, &type, &count);
  if (status == NC_ENOTATT) return std::nullopt;
  file.check(status);
  const auto get = [&](void* values) { file.call(&Library::get_att, variable.group, variable.id, key, values); };
  Attribute attribute;
  if (const NumberType* number = type_with_code(type)) {
    attribute.dtype = number->dtype;
    if (count != 1) attribute.shape = {static_cast<Index>(count)};
    visit(number->dtype, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>) {
        std::vector<T> values(count);
        get(values.data());
        attribute.numbers.assign(values.begin(), values.end());
      }
    });
  } else if (type == NC_CHAR) {
    std::string padded(count, '\0');
    get(padded.data());
    attribute.texts = {padded.substr(0, padded.find('\0'))};
  } else if (type == NC_STRING) {
    std::vector<char*> texts(count);
    get(static_cast<void*>(texts.data()));
    for (const char* text : texts) attribute.texts.emplace_back(text ? text : "");
    if (count != 1) attribute.shape = {static_cast<Index>(count)};
    file.library.free_string(count, texts.data());
  }
  return attribute;
}

AttributeMap attributes_of(const Dataset& file, const Variable& variable) {
  AttributeMap attributes;
  Name key{};
  for (int i = 0; file.library.inq_attname(variable.group, variable.id, i, key.data()) == NC_NOERR; ++i) {
    if (auto attribute = attribute_of(file, variable, key.data())) attributes[key.data()] = std::move(*attribute);
  }
  return attributes;
}

}  // namespace rankfold::io::netcdf

#endif
