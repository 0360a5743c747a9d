#pragma once

#include "io/file/file.hpp"

namespace rankfold::io {

/// An existing file whose extended copy will take its place, so that whatever another process writes to it would be
/// lost. While this lives it holds the lock that HDF5's readers take, which keeps out the writers that lock.
class OriginalFile {
 public:
  /// It is an InputError if the file is being written, or if a copy could not stand for it. Errors call it `name`.
  OriginalFile(const std::string& path, const std::string& name);

  const File& file() const { return file_; }

  /// From now on, watches for writers that do not lock. It is a RunError if there is one.
  void watch() const;
  /// A RunError if one has come since.
  void require_unopened() const;

 private:
  /// False if another has the file open for writing.
  bool take_lease() const;
  void end_lease() const;

  File file_;
  std::string name_;
  mutable bool has_lease_ = false;
};

}  // namespace rankfold::io
