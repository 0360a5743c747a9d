#pragma once

// Numeric data sets of HDF5 files.

#include "io/formats.hpp"

namespace rankfold::io {

/// Whether the file has the signature, at its start or after a user block such as MATLAB's.
bool is_hdf5(const File& file);

/// The part names the data set, unless the file holds only one.
std::unique_ptr<Source> open_hdf5(const std::string& path, const ReadOptions& options);
Description describe_hdf5(const std::string& path, const ReadOptions& options);

/// For a build without the library.
[[noreturn]] void reject_absent_hdf5(const std::string& path);

}  // namespace rankfold::io
