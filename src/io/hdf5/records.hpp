#pragma once

// Data sets of a compound type, as tables of their fields. The caller holds a LibraryLock.

#include "io/formats.hpp"
#include "io/hdf5/library.hpp"

#if RANKFOLD_WITH_HDF5

namespace rankfold::io::hdf5 {

/// Nothing unless it is an integer or a float of up to 64 bits.
std::optional<DType> number_type_of(hid_t stored);

/// The fields of `options.part`, or else x, y and z. Errors call it `name`.
std::unique_ptr<Source> open_records(Handle data_set, const ReadOptions& options, const std::string& name);

}  // namespace rankfold::io::hdf5

#endif
