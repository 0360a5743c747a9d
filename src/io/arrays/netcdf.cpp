#include "io/arrays/netcdf.hpp"

#include "core/error.hpp"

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
#include "io/arrays/chunks.hpp"
#include "io/arrays/conventions.hpp"
#include "io/arrays/hdf5.hpp"
#include "io/arrays/hdf5_library.hpp"
#include "io/arrays/netcdf_library.hpp"
#include "io/arrays/parts.hpp"

namespace rankfold::io {
namespace {

using netcdf::Dataset;
using netcdf::Library;
using Name = std::array<char, NC_MAX_NAME + 1>;

struct NumberType {
  nc_type code;
  DType dtype;
  long double default_fill;
};

constexpr std::array number_types{
    NumberType{NC_BYTE, DType::int8, NC_FILL_BYTE},      NumberType{NC_UBYTE, DType::uint8, NC_FILL_UBYTE},
    NumberType{NC_SHORT, DType::int16, NC_FILL_SHORT},   NumberType{NC_USHORT, DType::uint16, NC_FILL_USHORT},
    NumberType{NC_INT, DType::int32, NC_FILL_INT},       NumberType{NC_UINT, DType::uint32, NC_FILL_UINT},
    NumberType{NC_INT64, DType::int64, NC_FILL_INT64},   NumberType{NC_UINT64, DType::uint64, NC_FILL_UINT64},
    NumberType{NC_FLOAT, DType::float32, NC_FILL_FLOAT}, NumberType{NC_DOUBLE, DType::float64, NC_FILL_DOUBLE},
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

Variable find_variable(const Dataset& file, const std::string& wanted) {
  std::vector<Variable> variables;
  collect_variables(file, file.id(), "/", variables);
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

/// Bytes have too few values to spare one, unless the file was filled with it.
std::optional<long double> default_fill_of(const Dataset& file, const Variable& variable) {
  int is_unfilled = 0;
  if (size_of(variable.type->dtype) == 1) {
    file.call(&Library::inq_var_fill, variable.group, variable.id, &is_unfilled, nullptr);
  }
  return is_unfilled ? std::nullopt : std::optional(variable.type->default_fill);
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
    const hdf5::Turn turn;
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

}  // namespace

std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& options) {
  const std::string name = with_part(path, options.part);
  const hdf5::Turn turn;
  const auto file = std::make_shared<const Dataset>(path);
  require_whole(*file);
  const Variable variable = find_variable(*file, options.part);
  if (!variable.type) throw InputError("{}: holds text, records or the like; name a variable of numbers", name);
  element_count(variable.shape, name);

  int storage = NC_CONTIGUOUS;
  std::vector<std::size_t> extents(variable.shape.size());
  file->call(&Library::inq_var_chunking, variable.group, variable.id, &storage, extents.data());
  Shape chunk;
  if (storage == NC_CHUNKED) {
    for (const std::size_t extent : extents) chunk.push_back(std::max<Index>(static_cast<Index>(extent), 1));
    file->call(&Library::set_var_chunk_cache, variable.group, variable.id,
               chunk_cache_bytes(chunk, variable.type->dtype, variable.shape), chunk_cache_slots, 1.0F);
  }
  // Anything else is a virtual data set, whose sources this library does not check.
  const bool is_ordinary = storage == NC_CHUNKED || storage == NC_CONTIGUOUS || storage == NC_COMPACT;
  std::unique_ptr<Source> values = is_ordinary ? std::make_unique<NetcdfSource>(name, file, variable, std::move(chunk))
                                               : open_hdf5(path, {.part = variable.name, .stored = true});
  if (options.stored) return values;
  const Attributes attributes = [&](const char* key) { return attribute_of(*file, variable, key); };
  return interpreted(std::move(values), attributes, default_fill_of(*file, variable));
}

Description describe_netcdf(const std::string& path, const ReadOptions& options) {
  const hdf5::Turn turn;
  const Dataset file(path);
  const Variable variable = find_variable(file, options.part);
  return {describing(attributes_of(file, variable), options.stored),
          attributes_of(file, {.group = file.id(), .id = NC_GLOBAL}), variable.axes};
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& /*options*/) {
  throw InputError("{}: NetCDF needs its library, which this build lacks; install libnetcdf-dev and build again", path);
}

Description describe_netcdf(const std::string& /*path*/, const ReadOptions& /*options*/) { return {}; }

}  // namespace rankfold::io

#endif
