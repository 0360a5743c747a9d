#include "io/hdf5/hdf5.hpp"

#if RANKFOLD_WITH_HDF5

#include <algorithm>

#include "core/error.hpp"
#include "io/conventions/conventions.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/data_set_output.hpp"

namespace rankfold::io {
namespace {

using namespace hdf5;

Handle timeless(hid_t kind) {
  Handle creation(H5Pcreate(kind));
  H5Pset_obj_track_times(creation, false);
  return creation;
}

class Hdf5Output final : public DataSetOutput {
 public:
  using DataSetOutput::DataSetOutput;

  StoredObjects objects_replaced() const override {
    StoredObjects objects;
    add_stored(objects, spec().path, StoredObject::extended);
    if (FileState::of(spec().path).size <= 0 || !is_hdf5(File::open_input(spec().path))) return objects;
    const LibraryLock lock;
    const OpenFile opened = open_file(spec().path);
    const Handle data_set(opened.open_data_set(spec().part));
    if (data_set >= 0) add_data_set(objects, data_set, spec().name());
    return objects;
  }

  Index lay_out(const Draft& draft) const override {
    const Description inherited = spec().inherited();
    const LibraryLock lock;
    const bool is_new = draft.file.size() == 0 && !holds_more(draft, inherited);
    if (draft.file.size() == 0 && !is_new) {
      const File original = File::open_input(draft.destination);
      draft.file.copy(0, original, {0, original.size()});
    }
    require_room(draft.file);
    {
      const Handle file = is_new ? Handle(written(H5Fcreate(draft.path.c_str(), H5F_ACC_TRUNC,
                                                            timeless(H5P_FILE_CREATE), staged_access())))
                                 : open_staged(draft.path, H5F_ACC_RDWR);
      if (is_new) set_attributes(file, inherited.file_attributes);
      AttributeMap for_the_root = spec().file_attributes;
      // In a file that is kept, other data sets may depend on what it says.
      if (!is_new)
        std::erase_if(for_the_root, [&](const auto& entry) { return H5Aexists(file, entry.first.c_str()) != 0; });
      set_attributes(file, for_the_root);
      clear_place(file);
      create_data_set(file, inherited);
      written(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    return draft.file.size();
  }

 private:
  /// Whether the file that will be replaced has anything that this run does not write again.
  bool holds_more(const Draft& draft, const Description& inherited) const {
    if (FileState::of(draft.destination).size <= 0) return false;
    const Handle file = open_file(spec().path).file;
    hsize_t user_block = 0;
    H5Pget_userblock(Handle(H5Fget_create_plist(file)), &user_block);
    if (user_block > 0) return true;
    for (const auto& [key, attribute] : attributes_of(file, spec().path)) {
      const auto again = inherited.file_attributes.find(key);
      const bool is_inherited = again != inherited.file_attributes.end() && attribute.is_read() &&
                                again->second.texts == attribute.texts && again->second.numbers == attribute.numbers &&
                                (again->second.hdf5_type.empty() || again->second.hdf5_bytes == attribute.hdf5_bytes);
      const auto sets_it = [&, &key = key](const OutputSpec* array) { return array->file_attributes.contains(key); };
      if (!is_inherited && std::ranges::none_of(draft.arrays, sets_it)) return true;
    }
    const auto is_kept = [](hid_t root, const char* link, const H5L_info_t* kind, void* arrays) -> herr_t {
      if (kind->type != H5L_TYPE_HARD) return 1;
      const Handle object(H5Oopen(root, link, H5P_DEFAULT));
      const bool is_group = H5Iget_type(object) == H5I_GROUP;
      const auto any = [](hid_t, const char*, const H5A_info_t*, void*) -> herr_t { return 1; };
      if (is_group && H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, any, nullptr) != 0) return 1;
      const std::string name = fmt::format("/{}", link);
      return std::ranges::none_of(*static_cast<std::vector<const OutputSpec*>*>(arrays), [&](const OutputSpec* array) {
        return is_group ? array->part.starts_with(name + "/") : array->part == name;
      });
    };
    std::vector<const OutputSpec*> arrays = draft.arrays;
    return checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, is_kept, &arrays), spec().path) > 0;
  }

  /// Makes the groups on the way, and removes a data set of this name.
  void clear_place(hid_t file) const {
    const std::string& part = spec().part;
    for (std::size_t end = 0; end != std::string::npos;) {
      end = part.find('/', end + 1);
      const bool is_last = end == std::string::npos;
      const std::string name = part.substr(0, end);
      if (checked(H5Lexists(file, name.c_str(), H5P_DEFAULT), spec().name()) == 0) {
        if (is_last) return;
        const Handle group(
            written(H5Gcreate2(file, name.c_str(), H5P_DEFAULT, timeless(H5P_GROUP_CREATE), H5P_DEFAULT)));
        continue;
      }
      // A link could lead to another file, which must not be written.
      H5L_info_t link{};
      checked(H5Lget_info(file, name.c_str(), &link, H5P_DEFAULT), spec().name());
      const H5I_type_t kind =
          link.type == H5L_TYPE_HARD ? H5Iget_type(Handle(H5Oopen(file, name.c_str(), H5P_DEFAULT))) : H5I_BADID;
      if (kind != (is_last ? H5I_DATASET : H5I_GROUP)) {
        throw InputError("{}: the file already has {}, which is not a {}; choose another name", spec().name(), name,
                         is_last ? "data set" : "group");
      }
      if (is_last) written(H5Ldelete(file, name.c_str(), H5P_DEFAULT));
    }
  }

  void create_data_set(hid_t file, const Description& inherited) const {
    const Handle creation = timeless(H5P_DATASET_CREATE);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    const Handle data_set(written(H5Dcreate2(file, spec().part.c_str(), type_of(spec().dtype), space_of(spec().shape),
                                             H5P_DEFAULT, creation, H5P_DEFAULT)));
    AttributeMap attributes = without_value_ranges(inherited.attributes);
    if (!inherited.axes.empty() && inherited.axes.size() == spec().shape.size()) {
      attributes["DIMENSION_LABELS"] = {.texts = inherited.axes, .shape = {std::ssize(inherited.axes)}};
    }
    // A plain data set has no coordinates, so those that are its own become attributes.
    for (const OutputAxis& axis : spec().axes) {
      if (axis.coordinates.is_read()) attributes[axis.name] = axis.coordinates;
    }
    const std::vector<std::string>& columns = spec().column_names.empty() ? inherited.columns : spec().column_names;
    if (!columns.empty()) attributes["columns"] = {.texts = columns, .shape = {std::ssize(columns)}};
    set_attributes(data_set, attributes);
  }

  void set_attributes(hid_t object, const AttributeMap& attributes) const {
    for (const auto& [key, attribute] : attributes) written(set_attribute(object, key, attribute) ? 0 : -1);
  }
};

}  // namespace

std::unique_ptr<OutputFormat> hdf5_output(OutputSpec spec) {
  if (spec.part.empty()) spec.part = spec.role == "out" ? "data" : spec.role;
  const std::filesystem::path part = (std::filesystem::path("/") / spec.part).lexically_normal();
  if (!part.has_filename() || spec.shape.size() > H5S_MAX_RANK) {
    throw InputError("{}: name a data set of at most {} axes, as in {}:/data", spec.name(), H5S_MAX_RANK, spec.path);
  }
  spec.part = std::filesystem::path("/") / part.relative_path();
  return std::make_unique<Hdf5Output>(std::move(spec));
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<OutputFormat> hdf5_output(OutputSpec spec) { reject_absent_hdf5(spec.path); }

}  // namespace rankfold::io

#endif
