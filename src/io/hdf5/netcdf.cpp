#include "core/error.hpp"
#include "io/hdf5/hdf5.hpp"

namespace rankfold::io {

bool is_classic_netcdf(const File& file) {
  const std::string start = file.read_up_to(0, 4);
  return start == "CDF\1" || start == "CDF\2" || start == "CDF\5";
}

void reject_absent_netcdf(const std::string& path) {
  throw InputError("{}: NetCDF needs its library, which this build lacks; install libnetcdf-dev and build again", path);
}

}  // namespace rankfold::io

#ifdef RANKFOLD_NETCDF_LIBRARY

#include <algorithm>

#include "io/arrays/boxes.hpp"
#include "io/arrays/views.hpp"
#include "io/conventions/conventions.hpp"
#include "io/hdf5/chunks.hpp"
#include "io/hdf5/library.hpp"
#include "io/hdf5/netcdf_variables.hpp"

namespace rankfold::io {
namespace {

using namespace netcdf;

class NetcdfSource final : public BoxSource {
 public:
  NetcdfSource(const std::string& name, std::shared_ptr<const Dataset> file, const Variable& variable, Shape chunk)
      : BoxSource(name, variable.type->dtype, variable.shape),
        file_(std::move(file)),
        variable_(variable),
        chunk_(std::move(chunk)) {
    meaning().chunk = chunk_;
  }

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

std::vector<Axis> axes_of(const std::shared_ptr<const Dataset>& file, const std::vector<Variable>& variables,
                          const Variable& variable, bool with_coordinates) {
  std::vector<Axis> axes;
  for (const std::string& name : variable.axes) {
    const Variable* labels = find_beside(variables, variable, name);
    if (!labels || !labels->is_coordinate || !labels->type) {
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
  reject_absent_netcdf(path);
}

Description describe_netcdf(const std::string& /*path*/, const ReadOptions& /*options*/) { return {}; }

void add_netcdf_objects_read(StoredObjects& /*objects*/, const std::string& /*path*/, const std::string& /*part*/) {}

}  // namespace rankfold::io

#endif
