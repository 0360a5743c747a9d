#include "io/hdf5/data_set_output.hpp"

#if RANKFOLD_WITH_HDF5

namespace rankfold::io::hdf5 {
namespace {

constexpr hsize_t page_bytes = 4 * kibibyte;
constexpr hsize_t least_aligned_bytes = 256 * kibibyte;

/// Ample for a data set's header and its attributes.
constexpr Index metadata_bytes = 256 * kibibyte;

}  // namespace

/// The run's own claim guards the staged file, and on NFS the library's lock would meet that.
Handle DataSetOutput::staged_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  turn_locks_off(access);
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_LATEST);  // the first with attributes of any size
  H5Pset_alignment(access, least_aligned_bytes, page_bytes);
  return access;
}

Handle DataSetOutput::open_staged(const std::string& path, unsigned mode) const {
  return Handle(checked(H5Fopen(path.c_str(), mode, staged_access()), spec().path));
}

void DataSetOutput::require_room(const File& file) const {
  const Index size = file.size();
  file.reserve(size + spec().byte_count() + metadata_bytes);
  file.truncate(size);
}

Index DataSetOutput::find_values(const std::string& path) const {
  const LibraryLock lock;
  const Handle file = open_staged(path, H5F_ACC_RDONLY);
  const haddr_t offset =
      H5Dget_offset(Handle(checked(H5Dopen2(file, spec().part.c_str(), H5P_DEFAULT), spec().name())));
  if (offset == HADDR_UNDEF && spec().byte_count() > 0) reject(spec().name());
  return offset == HADDR_UNDEF ? 0 : static_cast<Index>(offset);
}

}  // namespace rankfold::io::hdf5

#endif
