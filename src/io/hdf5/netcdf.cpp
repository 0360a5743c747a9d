#include "core/error.hpp"
#include "io/hdf5/hdf5.hpp"

namespace rankfold::io {

bool is_classic_netcdf(const File& file) {
  const std::string start = file.read_up_to(0, 4);
  return start == "CDF\1" || start == "CDF\2" || start == "CDF\5";
}

}  // namespace rankfold::io

#ifdef RANKFOLD_NETCDF_LIBRARY

#include <algorithm>
#include <array>

#include "io/arrays/boxes.hpp"
#include "io/arrays/views.hpp"
#include "io/conventions/conventions.hpp"
#include "io/hdf5/chunks.hpp"
#include "io/hdf5/library.hpp"
#include "io/hdf5/netcdf_library.hpp"

namespace rankfold::io {
namespace {

using netcdf::Dataset, netcdf::Library;
using Name = std::array<char, NC_MAX_NAME + 1>;

struct NumberType {
  nc_type code;
  DType dtype;
};

constexpr std::array number_types{
    NumberType{NC_BYTE, DType::int8},      NumberType{NC_UBYTE, DType::uint8},   NumberType{NC_SHORT, DType::int16},
    NumberType{NC_USHORT, DType::uint16},  NumberType{NC_INT, DType::int32},     NumberType{NC_UINT, DType::uint32},
    NumberType{NC_INT64, DType::int64},    NumberType{NC_UINT64, DType::uint64}, NumberType{NC_FLOAT, DType::float32},
    NumberType{NC_DOUBLE, DType::float64},
};

/// Null for text and for types that a file defines.
const NumberType* number_type(nc_type code) {
  const auto* found = std::ranges::find(number_types, code, &NumberType::code);
  return found == number_types.end() ? nullptr : found;
}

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

Variable variable_at(const Dataset& file, int group, int id, const std::string& prefix) {
  Name name{};
  nc_type type = NC_NAT;
  int axis_count = 0;
  file.call(&Library::inq_var, group, id, name.data(), &type, &axis_count, nullptr, nullptr);
  std::vector<int> axes(axis_count);
  file.call(&Library::inq_var, group, id, nullptr, nullptr, nullptr, axes.data(), nullptr);
  Variable variable{prefix + name.data(), group, id, number_type(type)};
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
  if (const NumberType* number = number_type(type)) {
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

class NetcdfSource final : public BoxSource {
 public:
  NetcdfSource(const std::string& name, std::shared_ptr<const Dataset> file, const Variable& variable, Shape chunk)
      : BoxSource(name, variable.type->dtype, variable.shape),
        file_(std::move(file)),
        variable_(variable),
        chunk_(std::move(chunk)) {}

 private:
  void read_box(const Box& box, std::byte* destination) const override {
    // The library fills only packed memory, so a box is cut along its first long axis alone.
    const auto long_axis = std::ranges::find_if(box.extent, [](Index extent) { return extent > 1; });
    Shape chunk = chunk_;
    for (std::size_t axis = long_axis - box.extent.begin() + 1; axis < chunk.size(); ++axis)
      chunk[axis] = shape()[axis];
    const hdf5::LibraryLock lock;
    for_each_batch(box, chunk, [&](const Box& batch) {
      const std::vector<std::size_t> start(batch.start.begin(), batch.start.end());
      const std::vector<std::size_t> count(batch.extent.begin(), batch.extent.end());
      file_->call(&Library::get_vara, variable_.group, variable_.id, start.data(), count.data(), destination);
      destination += batch.size() * size_of(dtype());
    });
  }

  std::shared_ptr<const Dataset> file_;
  Variable variable_;
  Shape chunk_;
};

/// A variable that is neither is a virtual data set, whose sources this library does not check.
bool is_ordinary(int storage) { return storage == NC_CHUNKED || storage == NC_CONTIGUOUS || storage == NC_COMPACT; }

std::unique_ptr<Source> open_values(const std::shared_ptr<const Dataset>& file, const Variable& variable,
                                    const std::string& name) {
  element_count(variable.shape, name);
  int storage = NC_CONTIGUOUS;
  std::vector<std::size_t> extents(variable.shape.size());
  file->call(&Library::inq_var_chunking, variable.group, variable.id, &storage, extents.data());
  if (!is_ordinary(storage)) return open_hdf5(file->path(), {.part = variable.name, .stored = true});
  Shape chunk;
  if (storage == NC_CHUNKED) {
    for (const std::size_t extent : extents) chunk.push_back(std::max<Index>(static_cast<Index>(extent), 1));
    file->call(&Library::set_var_chunk_cache, variable.group, variable.id,
               chunk_cache_bytes(chunk, variable.type->dtype, variable.shape), chunk_cache_slots, chunk_preemption);
  }
  return std::make_unique<NetcdfSource>(name, file, variable, std::move(chunk));
}

Attributes lookup_on(const Dataset& file, const Variable& variable) {
  return [&](const char* key) { return attribute_of(file, variable, key); };
}

/// An axis's coordinates are the variable of its name in the same group, or in the nearest above.
std::vector<Axis> axes_of(const std::shared_ptr<const Dataset>& file, const std::vector<Variable>& variables,
                          const Variable& variable, bool with_coordinates) {
  std::vector<Axis> axes;
  for (const std::string& name : variable.axes) {
    const Variable* labels = nullptr;
    for (const Variable& other : variables) {
      const bool is_above = variable.name.starts_with(other.name.substr(0, other.name.rfind('/') + 1));
      if (other.is_coordinate && other.type && other.axes[0] == name && is_above) labels = &other;
    }
    if (!labels) {
      axes.push_back(axis_of(name.starts_with("phony_dim_") ? "" : name));
      continue;
    }
    const Attributes attributes = lookup_on(*file, *labels);
    const auto values =
        with_coordinates ? interpreted(open_values(file, *labels, file->path()), attributes, {}) : nullptr;
    axes.push_back(axis_of(name, attributes, values.get()));
  }
  return axes;
}

}  // namespace

std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& options) {
  const std::string name = with_part(path, options.part);
  const hdf5::LibraryLock lock;
  const auto file = std::make_shared<const Dataset>(path);
  require_whole(*file);
  const std::vector<Variable> variables = variables_of(*file);
  const Variable variable = find_variable(*file, variables, options.part);
  if (!variable.type) throw InputError("{}: holds text, records or the like; name a variable of numbers", name);
  auto values = interpreted(open_values(file, variable, name), lookup_on(*file, variable), options, true);
  if (options.part.empty()) values->meaning().variable = variable.name;
  values->meaning().axes = axes_of(file, variables, variable, options.coordinates);
  return values;
}

Description describe_netcdf(const std::string& path, const ReadOptions& options) {
  const hdf5::LibraryLock lock;
  const Dataset file(path);
  const Variable variable = find_variable(file, variables_of(file), options.part);
  return {describing(attributes_of(file, variable), options.stored),
          attributes_of(file, {.group = file.id(), .id = NC_GLOBAL})};
}

void add_netcdf_objects_read(StoredObjects& objects, const std::string& path, const std::string& part) {
  const hdf5::LibraryLock lock;
  const Dataset file(path);
  const Variable variable = find_variable(file, variables_of(file), part);
  int storage = NC_CONTIGUOUS;
  file.call(&Library::inq_var_chunking, variable.group, variable.id, &storage, nullptr);
  if (!is_ordinary(storage)) add_hdf5_objects_read(objects, path, variable.name);
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& /*options*/) {
  throw InputError("{}: NetCDF needs its library, which this build lacks; install libnetcdf-dev and build again", path);
}

Description describe_netcdf(const std::string& /*path*/, const ReadOptions& /*options*/) { return {}; }

void add_netcdf_objects_read(StoredObjects& /*objects*/, const std::string& /*path*/, const std::string& /*part*/) {}

}  // namespace rankfold::io

#endif
