#include "io/hdf5/hdf5.hpp"

#include "core/error.hpp"

namespace rankfold::io {

bool is_hdf5(const File& file) {
  constexpr std::string_view signature = "\211HDF\r\n\032\n";
  constexpr Index least_user_block = 512;
  for (Index offset = 0; offset < file.size(); offset = std::max(2 * offset, least_user_block)) {
    if (file.read_up_to(offset, signature.size()) == signature) return true;
  }
  return false;
}

void reject_absent_hdf5(const std::string& path) {
  throw InputError("{}: HDF5 needs its library, which this build lacks; install libhdf5-dev and build again", path);
}

}  // namespace rankfold::io

#if RANKFOLD_WITH_HDF5

#include <algorithm>

#include "io/arrays/raw.hpp"
#include "io/arrays/views.hpp"
#include "io/columns.hpp"
#include "io/conventions/conventions.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/chunks.hpp"
#include "io/hdf5/records.hpp"
#include "io/hdf5/virtual.hpp"
#include "io/lines/cells.hpp"
#include "io/lzf.hpp"

namespace rankfold::io {
namespace {

using namespace hdf5;

constexpr H5Z_filter_t lzf_filter = 32000;

using Extents = std::vector<hsize_t>;

/// The filter behind h5py's compression="lzf", which the library lacks. Its third setting is the size of a chunk.
std::size_t unpack_lzf_chunk(unsigned /*flags*/, std::size_t count, const unsigned* settings, std::size_t bytes,
                             std::size_t* room, void** buffer) {
  void* chunk = count > 2 ? H5allocate_memory(settings[2], false) : nullptr;
  if (!chunk) return 0;
  const std::size_t size =
      unpack_lzf({static_cast<const char*>(*buffer), bytes}, {static_cast<char*>(chunk), settings[2]});
  H5free_memory(std::exchange(*buffer, chunk));
  *room = settings[2];
  return size;
}

void check_filters(hid_t creation, const std::string& name) {
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 64> title{};
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, title.size(), title.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    if (filter != lzf_filter) {
      throw InputError("{}: needs the HDF5 filter {} ({}); install its plugin, and name the folder in HDF5_PLUGIN_PATH",
                       name, excerpt(title.data()), filter);
    }
    require_lzf(name);
    static const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, unpack_lzf_chunk};
    checked(H5Zregister(&lzf), name);
  }
}

DType dtype_for(hid_t stored, const std::string& name) {
  if (const std::optional<DType> dtype = number_type_of(stored)) return *dtype;
  throw InputError("{}: holds strings or the like; name a data set of integers or floats of up to 64 bits", name);
}

/// A data set, and the columns that are chosen of it, if any.
struct Choice {
  std::string inner, columns;
};

/// The data set that `wanted` names or, if it is empty, the only one. Otherwise an InputError that lists them.
Choice find_data_set(const OpenFile& opened, const std::string& path, const std::string& wanted) {
  const auto exists = [&](const std::string& name) {
    return Handle(opened.open_data_set(name)) >= 0 || failed_at_a_later_format();
  };
  if (exists(wanted)) return {wanted};
  if (const std::size_t colon = wanted.rfind(':'); colon != std::string::npos && exists(wanted.substr(0, colon)))
    return {wanted.substr(0, colon), wanted.substr(colon + 1)};
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->push_back(std::string("/") + name);
    return 0;
  };
  checked(H5Lvisit(opened.file, H5_INDEX_NAME, H5_ITER_INC, collect, &names), path);
  // MATLAB keeps the insides of cells and objects under /#refs# and /#subsystem#.
  std::erase_if(names,
                [&](const std::string& name) { return (opened.is_matlab && name.starts_with("/#")) || !exists(name); });
  if (wanted.empty() && names.size() == 1) return {names[0]};
  reject_part(path, wanted, "data set", names, [&](std::size_t i) {
    const Handle data_set(opened.open_data_set(names[i]));
    if (data_set < 0)
      return fmt::format("needs a later HDF5 than {}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
    Shape shape = shape_of(data_set, path);
    if (opened.is_matlab) std::ranges::reverse(shape);
    return to_string(shape);
  });
}

/// MATLAB stores text, objects and the extents of an empty matrix as integers too.
void require_matlab_numbers(const Attributes& attributes, const std::string& name) {
  if (attributes("MATLAB_empty")) throw InputError("{}: is an empty MATLAB array", name);
  const std::string kind = attributes("MATLAB_class").value_or(Attribute{}).text();
  const auto is_named = [&](DType dtype) { return name_of(dtype) == kind; };
  if (kind.empty() || kind == "double" || kind == "single" || kind == "logical" ||
      std::ranges::any_of(all_dtypes, is_named))
    return;
  throw InputError("{}: is of the MATLAB class {}; name a matrix of numbers", name, excerpt(kind));
}

/// The extents of a chunk. None if the data set is not chunked.
Shape chunk_of(hid_t creation) {
  if (H5Pget_layout(creation) != H5D_CHUNKED) return {};
  Extents extents(H5S_MAX_RANK);
  extents.resize(std::max(H5Pget_chunk(creation, H5S_MAX_RANK, extents.data()), 0));
  Shape chunk(extents.begin(), extents.end());
  for (Index& extent : chunk) extent = std::max<Index>(extent, 1);
  return chunk;
}

/// The chunks of a virtual data set of `axes` axes, if it is chunked like this source.
Shape chunk_behind(hid_t source_creation, std::size_t axes) {
  Shape chunk = chunk_of(source_creation);
  if (chunk.empty() || chunk.size() > axes) return {};
  chunk.insert(chunk.begin(), axes - chunk.size(), 1);  // as where frames are stacked
  return chunk;
}

/// Selects `box`, whose start is counted from `origin`.
void select(hid_t space, const Box& box, const Shape& origin, const std::string& name) {
  if (origin.empty()) return;
  Extents start(origin.size());
  std::ranges::transform(box.start, origin, start.begin(), std::minus());
  const Extents count(box.extent.begin(), box.extent.end());
  checked(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr), name);
}

/// How the library is to read a data set.
struct Storage {
  std::shared_ptr<const OpenFile> opened;
  std::string inner;
  Shape chunk;
  /// Of a virtual data set.
  std::vector<Mapping> mappings;
};

class Hdf5Source final : public BoxSource {
 public:
  Hdf5Source(const std::string& name, DType dtype, const Shape& shape, Storage storage)
      : BoxSource(name, dtype, shape),
        storage_(std::move(storage)),
        is_virtual_(!storage_.mappings.empty()),
        type_(type_of(dtype, H5T_ORDER_LE)) {
    meaning().chunk = storage_.chunk;
    if (std::ssize(storage_.mappings) > most_open_sources()) {
      reopened_.emplace(std::move(storage_.mappings), [this] { return open_data_set(); });
    } else {
      data_set_.emplace(open_data_set());
    }
  }

 private:
  Handle open_data_set() const { return Handle(checked(storage_.opened->open_data_set(storage_.inner), name())); }

  void read_box(const Box& box, std::byte* destination) const override {
    const LibraryLock lock;
    const Extents extents(box.extent.begin(), box.extent.end());
    const Handle in_memory(
        checked(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr), name()));
    const auto read_part = [&](hid_t data_set, const Box& part) {
      const Handle in_file(checked(H5Dget_space(data_set), name()));
      for_each_batch(part, storage_.chunk, [&](const Box& batch) {
        select(in_file, batch, Shape(extents.size()), name());
        select(in_memory, batch, box.start, name());
        checked(H5Dread(data_set, type_, in_memory, in_file, H5P_DEFAULT, destination), name());
      });
      if (is_virtual_) require_spare_descriptor(name());
    };
    if (data_set_) read_part(*data_set_, box);
    if (reopened_) reopened_->for_each_part(box, read_part);
  }

  Storage storage_;
  bool is_virtual_;
  Handle type_;
  /// One of these two is set.
  std::optional<Handle> data_set_;
  std::optional<ReopenedDataSet> reopened_;
};

/// Values that lie packed in one place are read without the library, and so by all threads at once.
class PackedDataSet final : public Source {
 public:
  PackedDataSet(const std::string& name, std::unique_ptr<Source> values)
      : Source(name, values->dtype(), values->shape()), values_(std::move(values)) {}

  void read(Range elements, std::byte* destination) const override { values_->read(elements, destination); }
  bool is_plain() const override { return true; }

 private:
  std::unique_ptr<Source> values_;
};

/// Null unless the values lie packed.
std::unique_ptr<Source> as_packed(const std::string& name, hid_t data_set, hid_t stored, DType dtype,
                                  const Shape& shape) {
  const haddr_t offset = H5Dget_offset(data_set);
  const H5T_order_t order = H5Tget_order(stored);
  if (offset == HADDR_UNDEF || H5Dget_storage_size(data_set) == 0 || H5Tequal(stored, type_of(dtype, order)) <= 0) {
    return nullptr;
  }
  const std::string path = file_name_of(data_set, name);
  const std::endian endian = order == H5T_ORDER_BE ? std::endian::big : std::endian::little;
  return std::make_unique<PackedDataSet>(
      name, packed_source(File::open_input(path), static_cast<Index>(offset), dtype, shape, endian));
}

std::unique_ptr<Source> open_values(Storage storage, const std::string& name) {
  DType dtype{};
  Shape shape;
  {
    // The cache is set as a data set is first opened, and its size depends on what is found there.
    const Handle data_set(checked(storage.opened->open_data_set(storage.inner), name));
    const Handle stored(checked(H5Dget_type(data_set), name));
    const Handle creation(checked(H5Dget_create_plist(data_set), name));
    dtype = dtype_for(stored, name);
    shape = shape_of(data_set, name);
    if (auto packed = as_packed(name, data_set, stored, dtype, shape)) return packed;
    check_filters(creation, name);
    // The library would lock the files behind it all the same, and put the fill value for those that it cannot open.
    if (storage.opened->needs_locks_off && H5Pget_layout(creation) == H5D_VIRTUAL) {
      throw InputError("{}: is a virtual data set on a file system without locks; set HDF5_USE_FILE_LOCKING=FALSE",
                       name);
    }
    Shape& chunk = storage.chunk = chunk_of(creation);
    if (!chunk.empty()) chunk.resize(shape.size(), 1);  // a damaged file may give the two different axes
    H5Pset_chunk_cache(storage.opened->data_set_access, chunk_cache_slots, chunk_cache_bytes(chunk, dtype, shape),
                       chunk_preemption);
    storage.mappings = checked_mappings(data_set, shape, name, [&](hid_t source) {
      const Handle source_creation(checked(H5Dget_create_plist(source), name));
      check_filters(source_creation, name);
      if (chunk.empty()) chunk = chunk_behind(source_creation, shape.size());
    });
  }
  return std::make_unique<Hdf5Source>(name, dtype, shape, std::move(storage));
}

Attributes lookup_on(hid_t object, const std::string& name) {
  return [object, name](const char* key) { return attribute_of(object, key, name); };
}

std::string path_of(hid_t object) {
  std::string path(std::max<ssize_t>(H5Iget_name(object, nullptr, 0), 0), '\0');
  H5Iget_name(object, path.data(), path.size() + 1);
  return path;
}

/// Each is called by its label, or else by the last part of its scale's name.
std::vector<Axis> axes_of(const std::shared_ptr<const OpenFile>& opened, hid_t data_set, bool with_coordinates,
                          const std::string& name) {
  const std::vector<std::string> labels = labels_of(data_set, name);
  const std::vector<Handle> scales = scales_of(data_set, name);
  std::vector<Axis> axes(std::max(labels.size(), scales.size()));
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::string label = labels.empty() ? "" : labels[axis];
    if (scales.empty() || scales[axis] < 0) {
      axes[axis] = axis_of(label);
      continue;
    }
    const std::string inner = path_of(scales[axis]);
    const Attributes attributes = lookup_on(scales[axis], name);
    // NetCDF-4 gives an axis with no coordinates a scale that was never written.
    const bool is_read = with_coordinates && H5Dget_storage_size(scales[axis]) > 0 &&
                         number_type_of(Handle(H5Dget_type(scales[axis]))) &&
                         file_name_of(scales[axis], name) == file_name_of(opened->file, name);
    const auto values = is_read ? interpreted(open_values({opened, inner, {}, {}}, name), attributes, {}) : nullptr;
    axes[axis] = axis_of(label.empty() ? inner.substr(inner.rfind('/') + 1) : label, attributes, values.get());
  }
  return axes;
}

std::unique_ptr<Source> open_numbers(const std::shared_ptr<const OpenFile>& opened, const Choice& choice,
                                     const ReadOptions& options, const std::string& name) {
  std::unique_ptr<Source> values = open_values({opened, choice.inner, {}, {}}, name);
  const Handle data_set(checked(opened->open_data_set(choice.inner), name));
  const Attributes attributes = lookup_on(data_set, name);
  if (opened->is_matlab) require_matlab_numbers(attributes, name);
  values = interpreted(std::move(values), attributes, options);
  Meaning meaning = values->meaning();
  if (opened->is_matlab) values = transposed(std::move(values));
  if (opened->is_matlab || !choice.columns.empty()) meaning.chunk.clear();
  const bool is_table = values->shape().size() == 2;
  ColumnList columns{is_table ? values->shape()[1] : 0, attributes("columns").value_or(Attribute{}).texts};
  if (std::ssize(columns.names) != columns.count) columns.names.clear();
  if (!choice.columns.empty() && !is_table) {
    throw InputError("{}: has shape {}, and only an array of two axes has columns; leave out :{}", name,
                     to_string(values->shape()), choice.columns);
  }
  if (choice.columns.empty()) meaning.axes = axes_of(opened, data_set, options.coordinates, name);
  if (!choice.columns.empty() || !columns.names.empty()) {
    const std::vector<Index> chosen = columns.arranged(
        choice.columns.empty() ? columns.all() : columns.choose(choice.columns, name), options, meaning);
    if (chosen != columns.all()) values = columns_of(std::move(values), chosen);
  }
  values->meaning() = std::move(meaning);
  return values;
}

/// Null unless it holds records.
std::unique_ptr<Source> open_if_records(const OpenFile& opened, const Choice& choice, ReadOptions options,
                                        const std::string& path) {
  const std::string name = with_part(path, choice.inner);
  Handle data_set(checked(opened.open_data_set(choice.inner), name));
  if (H5Tget_class(Handle(H5Dget_type(data_set))) != H5T_COMPOUND) return nullptr;
  check_filters(Handle(checked(H5Dget_create_plist(data_set), name)), name);
  checked_mappings(data_set, shape_of(data_set, name), name, [](hid_t) {});
  options.part = choice.columns;
  return open_records(std::move(data_set), options, name);
}

}  // namespace

std::unique_ptr<Source> open_hdf5(const std::string& path, const ReadOptions& options) {
  const LibraryLock lock;
  const auto opened = std::make_shared<const OpenFile>(open_file(path));
  const Choice choice = find_data_set(*opened, path, options.part);
  std::unique_ptr<Source> values = open_if_records(*opened, choice, options, path);
  if (!values) values = open_numbers(opened, choice, options, with_part(path, options.part));
  if (options.part.empty()) values->meaning().variable = choice.inner;
  return values;
}

Description describe_hdf5(const std::string& path, const ReadOptions& options) {
  const std::string name = with_part(path, options.part);
  const LibraryLock lock;
  const OpenFile opened = open_file(path);
  const Handle data_set(checked(opened.open_data_set(find_data_set(opened, path, options.part).inner), name));
  return {describing(attributes_of(data_set, name), options.stored),
          describing(attributes_of(opened.file, path), true)};
}

void add_hdf5_objects_read(StoredObjects& objects, const std::string& path, const std::string& part) {
  const std::string name = with_part(path, part);
  const LibraryLock lock;
  const OpenFile opened = open_file(path);
  const Handle data_set(checked(opened.open_data_set(find_data_set(opened, path, part).inner), name));
  const auto add = [&](hid_t reached) { add_data_set(objects, reached, name); };
  add(data_set);
  checked_mappings(data_set, shape_of(data_set, name), name, add);
  for (const std::string& passed : *opened.passed_files) add_stored(objects, passed, StoredObject::passed_through);
}

}  // namespace rankfold::io

#else

namespace rankfold::io {

std::unique_ptr<Source> open_hdf5(const std::string& path, const ReadOptions& /*options*/) { reject_absent_hdf5(path); }

Description describe_hdf5(const std::string& /*path*/, const ReadOptions& /*options*/) { return {}; }

void add_hdf5_objects_read(StoredObjects& /*objects*/, const std::string& /*path*/, const std::string& /*part*/) {}

}  // namespace rankfold::io

#endif
