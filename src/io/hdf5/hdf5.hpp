#pragma once

// Numeric data sets of HDF5 files.

#include "io/formats.hpp"
#include "io/output/output_format.hpp"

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

// Numeric variables of NetCDF files, classic and 4.

/// Whether the file has the signature of a classic format. That of NetCDF-4 is HDF5's.
bool is_classic_netcdf(const File& file);

/// The part names the variable, unless the file holds only one beside its coordinates.
std::unique_ptr<Source> open_netcdf(const std::string& path, const ReadOptions& options);
Description describe_netcdf(const std::string& path, const ReadOptions& options);
/// Those in other files, if the variable is a virtual data set.
void add_netcdf_objects_read(StoredObjects& objects, const std::string& path, const std::string& part);

/// A contiguous data set. The library only makes room for it, so ranks and threads write the values as in a flat file.
/// A file that exists is copied and extended.
std::unique_ptr<OutputFormat> hdf5_output(OutputSpec spec);
/// NetCDF-4, written in the same way. A file that exists is replaced.
std::unique_ptr<OutputFormat> netcdf_output(OutputSpec spec);
[[noreturn]] void reject_absent_netcdf(const std::string& path);

}  // namespace rankfold::io
