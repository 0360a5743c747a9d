// netCDF-C writes all but the arrays' values into a small file. That becomes the draft, in which HDF5 then makes room.

#include "io/hdf5/hdf5.hpp"

#if defined(RANKFOLD_NETCDF_LIBRARY) && RANKFOLD_WITH_HDF5

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "io/conventions/conventions.hpp"
#include "io/hdf5/data_set_output.hpp"
#include "io/hdf5/netcdf_variables.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

using namespace netcdf;

constexpr Index elements_per_copy = 256 * kibibyte;

std::string last_part_of(const std::string& name) { return name.substr(name.rfind('/') + 1); }

std::vector<std::size_t> as_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

class Skeleton {
 public:
  Skeleton(const std::string& path, const std::string& name) : file_(path, name) {}

  void add(const OutputSpec& spec) const {
    Description kept = spec.inherited();
    kept.axes.resize(spec.shape.size());
    for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
      std::string& name = kept.axes[axis];
      if (name.empty()) name = fmt::format("dim_{}", axis);
      if (extent_of(name).value_or(spec.shape[axis]) != spec.shape[axis]) name += "_" + spec.role;
      add_dimension(name, spec.shape[axis]);
      if (axis < spec.axes.size() && spec.axes[axis].coordinates.is_read() && !has_variable(name)) {
        const Attribute& values = spec.axes[axis].coordinates;
        const int id = define(name, number_type(values.dtype)->code, {name}, {});
        put(id, {{0}, values.shape}, packed(values).data());
      }
    }
    AttributeMap attributes = without_value_ranges(kept.attributes);
    const bool has_names = spec.likeness != Likeness::none && !spec.members.empty() &&
                           !model_of(spec.members).meaning->axis_names().empty();
    if (has_names) attributes.merge(add_coordinates(spec, kept.axes));
    const int id = define(last_part_of(spec.part), number_type(spec.dtype)->code, kept.axes, attributes);
    file_.call(&Library::def_var_fill, file_.id(), id, NC_NOFILL, nullptr);
    for (const AttributeMap& of_root : {kept.file_attributes, spec.file_attributes})
      set(NC_GLOBAL, describing(of_root, true));
  }

 private:
  std::optional<Index> extent_of(const std::string& dimension) const {
    int id = 0;
    std::size_t extent = 0;
    if (file_.library.inq_dimid(file_.id(), dimension.c_str(), &id) != NC_NOERR) return std::nullopt;
    file_.call(&Library::inq_dim, file_.id(), id, nullptr, &extent);
    return extent;
  }

  void add_dimension(const std::string& name, Index extent) const {
    int id = 0;
    if (!extent_of(name)) file_.call(&Library::def_dim, file_.id(), name.c_str(), extent, &id);
  }

  bool has_variable(const std::string& name) const {
    int id = 0;
    return file_.library.inq_varid(file_.id(), name.c_str(), &id) == NC_NOERR;
  }

  int define(const std::string& name, nc_type type, const std::vector<std::string>& axes,
             const AttributeMap& attributes) const {
    std::vector<int> dimensions(axes.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis)
      file_.call(&Library::inq_dimid, file_.id(), axes[axis].c_str(), &dimensions[axis]);
    int id = 0;
    file_.call(&Library::def_var, file_.id(), name.c_str(), type, static_cast<int>(axes.size()), dimensions.data(),
               &id);
    set(id, attributes);
    return id;
  }

  void put(int id, const Box& box, const void* values) const {
    file_.call(&Library::put_vara, file_.id(), id, as_sizes(box.start).data(), as_sizes(box.extent).data(), values);
  }

  static std::string packed(const Attribute& attribute) {
    std::string bytes;
    visit(number_type(attribute.dtype) ? attribute.dtype : DType::float32, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>) {
        for (const long double number : attribute.numbers) bytes += bytes_of_value(static_cast<T>(number));
      }
    });
    return bytes;
  }

  /// One whose name NetCDF reserves or forbids is left out.
  void set(int id, const AttributeMap& attributes) const {
    for (const auto& [key, attribute] : attributes) {
      const auto put_as = [&, &key = key](nc_type type, std::size_t count, const void* values) {
        const int status = file_.library.put_att(file_.id(), id, key.c_str(), type, count, values);
        if (status != NC_EBADNAME && status != NC_ENAMEINUSE) file_.check(status);
      };
      std::vector<const char*> texts(attribute.texts.size());
      std::ranges::transform(attribute.texts, texts.begin(), &std::string::c_str);
      const NumberType* type = number_type(attribute.dtype);
      if (texts.size() == 1) put_as(NC_CHAR, attribute.texts[0].size(), texts[0]);
      if (texts.size() > 1) put_as(NC_STRING, texts.size(), static_cast<const void*>(texts.data()));
      if (!attribute.numbers.empty())
        put_as(type ? type->code : NC_FLOAT, attribute.numbers.size(), packed(attribute).data());
    }
  }

  /// Copies the input's variables that say where the values are, as far as the output has their axes. Returns the
  /// attributes that name them.
  AttributeMap add_coordinates(const OutputSpec& spec, const std::vector<std::string>& axes) const {
    const Member& model = model_of(spec.members);
    const Dataset input(model.path);
    const std::vector<Variable> variables = variables_of(input);
    const Variable data = find_variable(
        input, variables, spec.input->options.part.empty() ? model.meaning->variable : spec.input->options.part);
    const auto add_named = [&](const std::string& name) {
      const Variable* found = find_beside(variables, data, name);
      if (!found) return false;
      const bool is_own = std::ranges::any_of(
          spec.axes, [&](const OutputAxis& axis) { return axis.name == name && axis.coordinates.is_read(); });
      // Texts of a fixed length have an axis for it.
      const auto end = found->axes.end() - (type_of(input, *found) == NC_CHAR && !found->axes.empty());
      const auto is_kept = [&](const std::string& axis) { return std::ranges::count(axes, axis) > 0; };
      if (is_own || !std::all_of(found->axes.begin(), end, is_kept)) return false;
      return has_variable(name) || add_companion(spec, input, variables, *found);
    };
    std::ranges::for_each(axes, add_named);
    AttributeMap references;
    for (const char* key : {"coordinates", "grid_mapping"}) {
      std::vector<std::string> added;
      std::istringstream names(attribute_of(input, data, key).value_or(Attribute{}).text());
      for (std::string name; names >> name;) {
        if (add_named(name)) added.push_back(name);
      }
      if (!added.empty()) references[key] = Attribute::of(fmt::format("{}", fmt::join(added, " ")));
    }
    return references;
  }

  static nc_type type_of(const Dataset& input, const Variable& variable) {
    nc_type type = NC_NAT;
    input.call(&Library::inq_var, variable.group, variable.id, nullptr, &type, nullptr, nullptr, nullptr);
    return type;
  }

  bool add_companion(const OutputSpec& spec, const Dataset& input, const std::vector<Variable>& variables,
                     const Variable& variable) const {
    const std::string& joint = model_of(spec.members).meaning->axes[spec.input->axis].name;
    const auto along = std::ranges::find(variable.axes, joint);
    const bool is_joined = spec.members.size() > 1 && along != variable.axes.end();
    if (type_of(input, variable) > NC_STRING) return false;
    AttributeMap attributes = attributes_of(input, variable);
    const Variable* bounds = find_beside(
        variables, variable, std::as_const(attributes).contains("bounds") ? attributes["bounds"].text() : "");
    const bool has_bounds = bounds && !is_joined && bounds->type && bounds->axes.size() == variable.axes.size() + 1;
    // Files may each count their times from another epoch, or pack their values otherwise.
    const bool is_decoded = is_joined && variable.type;
    attributes = describing(std::move(attributes), !is_decoded);
    if (has_bounds) attributes["bounds"] = Attribute::of(last_part_of(bounds->name));
    for (std::size_t axis = 0; axis < variable.axes.size(); ++axis)
      add_dimension(variable.axes[axis], variable.shape[axis]);
    const int id = define(last_part_of(variable.name), is_decoded ? NC_DOUBLE : type_of(input, variable), variable.axes,
                          attributes);
    if (!is_joined) {
      copy_stored(input, variable, id, Shape(variable.shape.size()));
    } else {
      join(spec, variable, along - variable.axes.begin(), id);
    }
    if (has_bounds && !has_variable(last_part_of(bounds->name))) add_companion(spec, input, variables, *bounds);
    return true;
  }

  void copy_stored(const Dataset& input, const Variable& variable, int id, const Shape& start) const {
    for_each_piece(variable.shape, start, [&](const Box& from, const Box& to) {
      std::vector<char*> values(from.size());  // no element is wider
      input.call(&Library::get_vara, variable.group, variable.id, as_sizes(from.start).data(),
                 as_sizes(from.extent).data(), static_cast<void*>(values.data()));
      put(id, to, static_cast<const void*>(values.data()));
      if (type_of(input, variable) == NC_STRING) input.library.free_string(values.size(), values.data());
    });
  }

  void join(const OutputSpec& spec, const Variable& variable, std::size_t axis, int id) const {
    ReadOptions options{.part = variable.name};
    if (variable.type)
      options.like = std::make_shared<Meaning>(open_netcdf(model_of(spec.members).path, options)->meaning());
    Shape start(variable.shape.size());
    for (const Member& member : spec.members) {
      const Index extent = row_count_of({&member, 1}, spec.input->axis);
      if (extent == 0) continue;
      if (variable.type) {
        copy_decoded(*arranged(open_netcdf(member.path, options), options), id, start);
      } else {
        const Dataset input(member.path);
        copy_stored(input, find_variable(input, variables_of(input), variable.name), id, start);
      }
      start[axis] += extent;
    }
  }

  void copy_decoded(const Source& values, int id, const Shape& start) const {
    for_each_piece(values.shape(), start, [&](const Box& from, const Box& to) {
      visit(values.dtype(), [&]<class T>(T) {
        std::vector<T> read(from.size());
        values.read_box(from, reinterpret_cast<std::byte*>(read.data()));
        std::vector<double> wide(read.size());
        std::ranges::transform(read, wide.begin(), [](T value) { return static_cast<double>(value); });
        put(id, to, wide.data());
      });
    });
  }

  /// Gives each piece of an array, and where that goes if the array goes to `start`.
  static void for_each_piece(const Shape& shape, const Shape& start,
                             const std::function<void(const Box&, const Box&)>& take) {
    const BoxGrid grid = BoxGrid::of(shape, Shape(shape.size()), elements_per_copy);
    for (Index piece = 0; piece < grid.count(); ++piece) {
      Box to = grid[piece];
      std::ranges::transform(to.start, start, to.start.begin(), std::plus());
      take(grid[piece], to);
    }
  }

  Dataset file_;
};

class NetcdfOutput final : public hdf5::DataSetOutput {
 public:
  using DataSetOutput::DataSetOutput;

  Index lay_out(const Draft& draft) const override {
    const hdf5::LibraryLock lock;
    if (draft.file.size() == 0) copy_skeleton(draft);
    require_room(draft.file);
    {
      const hdf5::Handle file = open_staged(draft.path, H5F_ACC_RDWR);
      if (H5Lexists(file, spec().part.c_str(), H5P_DEFAULT) <= 0)
        throw InputError("{}: the size of {} is not known in time to share a NetCDF file; give it its own", spec().path,
                         spec().role);
      if (spec().byte_count() > 0) allocate(hdf5::Handle(written(H5Dopen2(file, spec().part.c_str(), H5P_DEFAULT))));
      written(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    return draft.file.size();
  }

 private:
  /// The library needs a name, and takes a lock that on NFS would meet the run's own claim on the draft.
  void copy_skeleton(const Draft& draft) const {
    std::string path = std::filesystem::temp_directory_path() / "rankfold-XXXXXX";
    const int descriptor = mkstemp(path.data());
    if (descriptor < 0) throw RunError("{}: cannot make the temporary file {}", spec().path, path);
    close(descriptor);
    const std::shared_ptr<const char> removal(path.c_str(), unlink);
    {
      const Skeleton skeleton(path, spec().path);
      for (const OutputSpec* array : draft.arrays) skeleton.add(*array);
    }
    const File made = File::open_input(path);
    draft.file.copy(0, made, {0, made.size()});
  }

  /// Writing one element makes room for all.
  void allocate(hid_t data_set) const {
    const hdf5::Handle in_file(H5Dget_space(data_set)), in_memory(H5Screate(H5S_SCALAR));
    const std::vector<hsize_t> first(spec().shape.size());
    if (!first.empty()) written(H5Sselect_elements(in_file, H5S_SELECT_SET, 1, first.data()));
    const Index zero = 0;
    written(H5Dwrite(data_set, hdf5::type_of(spec().dtype), in_memory, in_file, H5P_DEFAULT, &zero));
  }
};

}  // namespace

std::unique_ptr<OutputFormat> netcdf_output(OutputSpec spec) {
  if (!number_type(spec.dtype))
    throw InputError("{}: NetCDF has no {}; use .h5 or .npy", spec.path, name_of(spec.dtype));
  {
    const hdf5::LibraryLock lock;
    netcdf::Library::load(spec.path);  // so that its absence shows before the work
  }
  std::string name = spec.role;
  if (name == "out" && spec.likeness != Likeness::none && !spec.members.empty() &&
      !model_of(spec.members).meaning->axes.empty())
    name = last_part_of(spec.input->options.part.empty() ? model_of(spec.members).meaning->variable
                                                         : spec.input->options.part);
  const bool is_taken = std::ranges::count(spec.axes, name, &OutputAxis::name) > 0;
  spec.part = fmt::format("/{}", name.empty() || name == "out" || is_taken ? "data" : name);
  return std::make_unique<NetcdfOutput>(std::move(spec));
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<OutputFormat> netcdf_output(OutputSpec spec) { reject_absent_netcdf(spec.path); }

}  // namespace rankfold::io

#endif
