#pragma once

// Numeric data sets of HDF5 files.

#include "io/formats.hpp"

namespace rankfold::io {

/// Whether the file has the signature, at its start or after a user block such as MATLAB's.
bool is_hdf5(const File& file);

/// The part names the data set, unless the file holds only one. After another colon it may choose columns or fields.
std::unique_ptr<Source> open_hdf5(const std::string& path, const ReadOptions& options);
Description describe_hdf5(const std::string& path, const ReadOptions& options);
/// The data set, the sources of a virtual one, and the files that links lead through.
void add_hdf5_objects_read(StoredObjects& objects, const std::string& path, const std::string& part);

/// For a build without the library.
[[noreturn]] void reject_absent_hdf5(const std::string& path);

}  // namespace rankfold::io
