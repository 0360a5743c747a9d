#pragma once

// Numeric variables of NetCDF files, classic and 4.

#include "io/formats.hpp"

namespace rankfold::io {

/// Whether the file has the signature of a classic format. That of NetCDF-4 is HDF5's.
bool is_classic_netcdf(const File& file);

/// The part names the variable, unless the file holds only one beside its coordinates.
std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& options);
Description describe_netcdf(const std::string& path, const ReadOptions& options);
/// Those in other files, if the variable is a virtual data set.
void add_netcdf_objects_read(StoredObjects& objects, const std::string& path, const std::string& part);

}  // namespace rankfold::io
