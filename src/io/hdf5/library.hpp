#pragma once

// What every use of the HDF5 library needs.

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/dtype.hpp"
#include "core/shape.hpp"
#include "io/file/stored_object.hpp"

#if RANKFOLD_WITH_HDF5
#include <hdf5.h>
#endif

namespace rankfold::io::hdf5 {

/// Holds the library for one thread, since most builds of it are not thread-safe, and keeps it from printing
/// meanwhile. netCDF-C, which calls it and is no safer, takes the same turns.
class LibraryLock {
 public:
  LibraryLock();
  ~LibraryLock();

 private:
  std::lock_guard<std::recursive_mutex> lock_;
};

#if RANKFOLD_WITH_HDF5

/// The innermost cause of the library's last failure.
std::string last_cause();

/// Whether that failure was at something that a later version of the library has written.
bool failed_at_a_later_format();

/// Throws an InputError with that cause.
[[noreturn]] void reject(const std::string& name);

/// Returns `result`, unless it is the library's sign of failure.
template <class Result>
Result checked(Result result, const std::string& name) {
  if (result < 0) reject(name);
  return result;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  ~Handle() {
    const LibraryLock lock;
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

struct OpenFile {
  Handle file;
  Handle data_set_access;
  bool needs_locks_off = false;
  bool is_matlab = false;
  /// The files that external links have led out of so far.
  std::shared_ptr<std::vector<std::string>> passed_files;

  hid_t open_data_set(const std::string& name) const { return H5Dopen2(file, name.c_str(), data_set_access); }
};

/// Locks stay on where they work, since they keep a reader from a file that is being written.
OpenFile open_file(const std::string& path);

/// The element type in a given byte order.
Handle type_of(DType dtype, H5T_order_t order = H5T_ORDER_LE);

/// A single value if there are no axes.
Handle space_of(const Shape& shape);

/// In a list of file access properties, where the library allows that.
void turn_locks_off(hid_t access);

Shape shape_in(hid_t space, const std::string& name);
Shape shape_of(hid_t data_set, const std::string& name);

/// The file that holds `object`, to which a link may have led.
std::string file_name_of(hid_t object, const std::string& name);

/// Adds a data set's header, and its values if they lie in one piece or in external files.
void add_data_set(StoredObjects& objects, hid_t data_set, const std::string& name);

#endif

}  // namespace rankfold::io::hdf5
