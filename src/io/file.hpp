#pragma once

#include <string>
#include <string_view>

#include "core/index.hpp"

namespace rankfold::io {

/// An open regular file. Reads and writes name their offset, so threads may share it.
class File {
 public:
  /// A file that cannot be read is an InputError.
  static File open_input(const std::string& path);
  /// A new, empty file at `path`, replacing any there. Errors call it `name`.
  static File create(const std::string& path, const std::string& name);
  /// An existing file, to read and write. Errors call it `name`.
  static File open_existing(const std::string& path, const std::string& name);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  Index size() const;

  /// Reads all of `bytes`. Readers check the size first, so a file that ends early has shrunk: a RunError.
  void read(Index offset, void* destination, Index bytes) const;
  /// Up to `most` bytes: fewer where the file ends.
  std::string read_up_to(Index offset, Index most) const;

  void write(Index offset, const void* source, Index bytes) const;
  void write(Index offset, std::string_view text) const { write(offset, text.data(), std::ssize(text)); }
  void truncate(Index bytes) const;
  /// Sets the size, and claims the disk space now where the file system can.
  void reserve(Index bytes) const;
  /// Returns once what was written would survive a power cut.
  void sync() const;
  /// Reports the write errors that network file systems hold back until a file is closed.
  void flush() const;

 private:
  File(int descriptor, std::string name);

  int descriptor_;
  std::string name_;
};

}  // namespace rankfold::io
