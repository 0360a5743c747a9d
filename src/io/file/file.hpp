#pragma once

#include <sys/types.h>

#include <compare>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/index.hpp"

namespace rankfold::io {

/// What changes when a file is written.
struct FileState {
  Index size = -1;  ///< negative if there is no such file
  Index changed_seconds = 0;
  Index changed_nanoseconds = 0;

  static FileState of(const std::filesystem::path& path);
  auto operator<=>(const FileState&) const = default;
};

/// Which file it is, whatever its name.
struct FileIdentity {
  dev_t device = 0;
  ino_t inode = 0;

  /// A signal handler may call it.
  bool is_at(const char* path) const noexcept;
  auto operator<=>(const FileIdentity&) const = default;
};

/// An open regular file. Reads and writes name their offset, so threads may share it.
class File {
 public:
  /// A file that cannot be read is an InputError.
  static File open_input(const std::string& path);
  /// A new, empty file at `path`, replacing any there. Errors call it `name`.
  static File create(const std::string& path, const std::string& name);
  /// The same, and claimed; or nothing, if the file that is there has been claimed.
  static std::optional<File> create_claimed(const std::string& path, const std::string& name, mode_t permissions);
  /// A file in TMPDIR with no name, so that it goes when the process does. It is for a copy of `owner`.
  static File temporary(const std::string& owner);
  /// A file in memory, which /proc/self/fd can name, and which may be run.
  static File in_memory(const char* title, std::string_view contents);
  /// An existing file, to read and write. Errors call it `name`.
  static File open_existing(const std::string& path, const std::string& name);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  File duplicate() const;

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  Index size() const { return state().size; }
  FileState state() const;
  FileIdentity identity() const;
  /// Whether `path` still names this file.
  bool is_at(const char* path) const { return identity().is_at(path); }

  /// Marks the file as a live run's until it is closed, however the process ends. Returns false if another has done
  /// so. Where the file system has no locks, it always succeeds.
  bool claim() const;
  static bool is_claimed(const std::string& path);
  /// Whether the file system keeps writes from several hosts to disjoint ranges apart by itself, as NFS does not.
  bool is_coherent_across_hosts() const;

  /// Reads all of `bytes`. Readers check the size first, so a file that ends early has shrunk: a RunError.
  /// Copies, since mapping a file costs as much.
  void read(Index offset, void* destination, Index bytes) const;
  /// Up to `most` bytes: fewer where the file ends.
  std::string read_up_to(Index offset, Index most) const;

  void write(Index offset, const void* source, Index bytes) const;
  void write(Index offset, std::string_view text) const { write(offset, text.data(), std::ssize(text)); }
  /// Locking the range makes NFS send just those bytes, and at once.
  void write_under_lock(Index offset, const void* source, Index bytes) const;
  /// Copies some `bytes` of another file to `offset`.
  void copy(Index offset, const File& other, Range bytes) const;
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

[[noreturn]] void reject_changed_file(const std::string& name);
[[noreturn]] void reject_busy_output(const std::string& name);

/// Whether a file exists, even if another host has just made it and NFS remembers that it was absent.
bool exists_now(const std::filesystem::path& path);

/// Returns once the names in a folder would survive a power cut, where the file system can promise that.
void sync_folder(const std::filesystem::path& folder);

}  // namespace rankfold::io
