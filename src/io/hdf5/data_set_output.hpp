#pragma once

// What HDF5 and NetCDF outputs share. The caller of each protected function holds a LibraryLock.

#include "core/error.hpp"
#include "io/hdf5/library.hpp"
#include "io/output/output_format.hpp"

#if RANKFOLD_WITH_HDF5

namespace rankfold::io::hdf5 {

/// A contiguous data set, which the spec's part names.
class DataSetOutput : public OutputFormat {
 public:
  using OutputFormat::OutputFormat;

  bool shares_files() const override { return true; }
  Index find_values(const std::string& path) const override;

 protected:
  static Handle staged_access();
  Handle open_staged(const std::string& path, unsigned mode) const;
  /// The library crashes at exit after a write that found no room, so that must show first.
  void require_room(const File& file) const;

  template <class Result>
  Result written(Result result) const {
    if (result < 0) throw RunError("{}: cannot write: {}", spec().name(), last_cause());
    return result;
  }
};

}  // namespace rankfold::io::hdf5

#endif
