#include "io/hdf5/library.hpp"

#include <pthread.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "core/error.hpp"
#include "io/file/file.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io::hdf5 {
namespace {

std::recursive_mutex library_mutex;
int nested_locks = 0;

// A fork waits for the lock, so that the child finds the library at rest. Its one thread is not the mutex's owner.
[[maybe_unused]] const int fork_handlers = pthread_atfork([] { library_mutex.lock(); }, [] { library_mutex.unlock(); },
                                                          [] { std::construct_at(&library_mutex); });

#if RANKFOLD_WITH_HDF5

/// Counted as it lies in the file. In memory, an index of chunks is about ten times as large.
constexpr std::size_t metadata_cache_bytes = 512 * kibibyte;
constexpr std::string_view matlab_mark = "MATLAB 7.3";

/// How a file is opened, and with it the files that its links lead to.
void set_file_access(hid_t access, bool locking) {
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access, &cache);
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = metadata_cache_bytes;
  cache.incr_mode = H5C_incr__off;  // misses do not grow it; an entry that is too large for it still does
  H5Pset_mdc_config(access, &cache);
  if (!locking) turn_locks_off(access);
}

/// A list of properties in its place would crash the library at exit, once a data set had failed to open.
template <bool locking>
herr_t follow_external_link(const char* from, const char* /*group*/, const char* /*to*/, const char* /*object*/,
                            unsigned* /*flags*/, hid_t access, void* passed_files) {
  set_file_access(access, locking);
  auto& passed = *static_cast<std::vector<std::string>*>(passed_files);
  if (std::ranges::count(passed, from) == 0) passed.emplace_back(from);
  return 0;
}

/// Whether the file system has no locks at all, which is not the same as a writer holding one.
bool lacks_locks(const File& file) {
  const bool lacking = flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno != EWOULDBLOCK;
  flock(file.descriptor(), LOCK_UN);
  return lacking;
}

/// The host's way of printing errors, which it may have set through either version of the interface.
struct Printer {
  unsigned is_version_2 = 1;
  H5E_auto2_t print = nullptr;
#ifndef H5_NO_DEPRECATED_SYMBOLS
  H5E_auto1_t old_print = nullptr;
#endif
  void* data = nullptr;
} host_printer;

void silence() {
  H5Eauto_is_v2(H5E_DEFAULT, &host_printer.is_version_2);
  if (host_printer.is_version_2) H5Eget_auto2(H5E_DEFAULT, &host_printer.print, &host_printer.data);
#ifndef H5_NO_DEPRECATED_SYMBOLS
  if (!host_printer.is_version_2) H5Eget_auto1(&host_printer.old_print, &host_printer.data);
#endif
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

void restore_printing() {
  if (host_printer.is_version_2) H5Eset_auto2(H5E_DEFAULT, host_printer.print, host_printer.data);
#ifndef H5_NO_DEPRECATED_SYMBOLS
  if (!host_printer.is_version_2) H5Eset_auto1(host_printer.old_print, host_printer.data);
#endif
}

#else

void silence() {}
void restore_printing() {}

#endif

}  // namespace

LibraryLock::LibraryLock() : lock_(library_mutex) {
  if (nested_locks++ == 0) silence();
}

LibraryLock::~LibraryLock() {
  if (--nested_locks == 0) restore_printing();
}

#if RANKFOLD_WITH_HDF5

std::string last_cause() {
  std::string cause;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
  return printable(cause);
}

bool failed_at_a_later_format() { return last_cause().find("version") != std::string::npos; }

void reject(const std::string& name) {
  if (last_cause().starts_with("unable to lock file, errno = 11"))
    throw InputError("{}: another program has the file open for writing; close it there", name);
  if (!failed_at_a_later_format()) throw InputError("{}: cannot be read as HDF5: {}", name, last_cause());
  throw InputError(
      "{}: is damaged, or needs a later HDF5 library than this one, {}.{}.{}: {}; build with a later one, or save it "
      "without libver='latest'",
      name, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE, last_cause());
}

Handle type_of(DType dtype, H5T_order_t order) {
  const std::array bases{H5T_STD_I8LE,  H5T_STD_U8LE,  H5T_STD_I16LE,  H5T_STD_U16LE,  H5T_STD_I32LE, H5T_STD_U32LE,
                         H5T_STD_I64LE, H5T_STD_U64LE, H5T_IEEE_F32LE, H5T_IEEE_F32LE, H5T_IEEE_F64LE};
  Handle type(H5Tcopy(bases[static_cast<std::size_t>(dtype)]));
  if (dtype == DType::float16) {
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, 15);
  }
  H5Tset_order(type, order);
  return type;
}

Handle space_of(const Shape& shape) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return Handle(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
}

void turn_locks_off([[maybe_unused]] hid_t access) {
#if H5_VERSION_GE(1, 10, 7) && !(H5_VERS_MINOR == 12 && H5_VERS_RELEASE == 0)
  H5Pset_file_locking(access, false, true);
#endif
}

OpenFile open_file(const std::string& path) {
  const File input = File::open_input(path);
  for (bool locking = true;; locking = false) {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    set_file_access(access, locking);
    const hid_t id = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
    if (id < 0 && locking && lacks_locks(input)) continue;
    OpenFile opened{Handle(checked(id, path)), Handle(H5Pcreate(H5P_DATASET_ACCESS)), !locking};
    opened.is_matlab = input.read_up_to(0, matlab_mark.size()) == matlab_mark;
    opened.passed_files = std::make_shared<std::vector<std::string>>();
    H5Pset_elink_cb(opened.data_set_access, locking ? follow_external_link<true> : follow_external_link<false>,
                    opened.passed_files.get());
    return opened;
  }
}

Shape shape_in(hid_t space, const std::string& name) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(space), name));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  Shape shape(extents.begin(), extents.end());
  element_count(shape, name);
  return shape;
}

Shape shape_of(hid_t data_set, const std::string& name) {
  return shape_in(Handle(checked(H5Dget_space(data_set), name)), name);
}

std::string file_name_of(hid_t object, const std::string& name) {
  std::string path(checked(H5Fget_name(object, nullptr, 0), name), '\0');
  H5Fget_name(object, path.data(), path.size() + 1);
  return path;
}

void add_data_set(StoredObjects& objects, hid_t data_set, const std::string& name) {
  const std::string path = file_name_of(data_set, name);
  hobj_ref_t address = 0;
  hsize_t user_block = 0;
  checked(H5Rcreate(&address, data_set, ".", H5R_OBJECT, -1), name);
  H5Pget_userblock(Handle(H5Fget_create_plist(Handle(H5Iget_file_id(data_set)))), &user_block);
  const auto header = static_cast<Index>(user_block + address);
  add_stored(objects, path, {header, header + 1});
  if (const haddr_t first = H5Dget_offset(data_set); first != HADDR_UNDEF)
    add_stored(objects, path, {static_cast<Index>(first), static_cast<Index>(first + H5Dget_storage_size(data_set))});

  const Handle creation(checked(H5Dget_create_plist(data_set), name));
  for (int i = 0; i < H5Pget_external_count(creation); ++i) {
    std::array<char, PATH_MAX> external{};
    H5Pget_external(creation, i, external.size() - 1, external.data(), nullptr, nullptr);
    add_stored(objects, external.data());
    add_stored(objects, std::filesystem::path(path).parent_path() / external.data());
  }
}

#endif

}  // namespace rankfold::io::hdf5
