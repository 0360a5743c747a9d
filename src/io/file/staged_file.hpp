#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "io/file/file.hpp"

namespace rankfold::io {

/// Where the output that a user calls `name` goes: through any symbolic link. It must be able to be a regular file.
std::filesystem::path destination_of(const std::string& name);

/// A hidden file beside a destination, which takes the destination's place in one step once it is complete.
/// Until then it is removed when its owner is destroyed, or by `remove_staged_files`, unless it is kept.
class StagedFile : NonCopyable {
 public:
  /// The hidden file's name is fixed, so that a run replaces what a killed one left.
  static std::filesystem::path path_for(const std::filesystem::path& destination, const std::string& suffix);

  /// A new, empty file for `destination`, which no more users can read than can read what is there now. It is claimed.
  static std::unique_ptr<StagedFile> create(const std::filesystem::path& destination, const std::string& suffix,
                                            const std::string& name);

  /// A new, empty, claimed file at `path`, or null if another run has claimed the one that is there.
  static std::unique_ptr<StagedFile> try_to_create(const std::filesystem::path& path, const std::string& name,
                                                   mode_t permissions);

  /// Takes charge of `file`, which is open at `path`.
  StagedFile(File file, const std::filesystem::path& path);
  ~StagedFile();

  /// Not after `close`.
  const File& file() const { return *file_; }
  /// Gives up the descriptor, and with it the claim.
  void close() { file_.reset(); }
  /// A second handle. NFS promises to show other hosts' writes only to a file that is opened afterwards.
  File reopen() const;

  /// Gives it the owner, the group and the extended attributes of the file at `other`. Returns false if the first two
  /// cannot be given.
  bool take_owner_of(const std::filesystem::path& other) const;
  /// Removes the second name that a run gave the destination's file before it was killed.
  static void remove_earlier(const std::filesystem::path& destination);

  /// Whether to leave the file behind, as a checkpoint that names it needs.
  void set_kept(bool kept) { kept_ = kept; }

  /// Puts the file in place. What was there stays under a hidden name, for `take_back`, until this is destroyed.
  /// Unless it `may_replace`, a file there is a RunError.
  void rename_to(const std::filesystem::path& destination, bool may_replace = true);
  /// Undoes `rename_to`, as far as the file system allows.
  void take_back() noexcept;

 private:
  friend void remove_staged_files() noexcept;
  bool is_at_path() const noexcept;
  void require_at_path() const;
  void remove() const noexcept;

  std::optional<File> file_;
  std::string name_;
  FileIdentity identity_;
  std::string path_;
  std::string earlier_path_;
  std::optional<std::string> destination_;
  bool replaced_ = false;
  std::atomic<bool> holds_earlier_ = false;
  std::atomic<bool> kept_ = false;
  std::atomic<const StagedFile*>& entry_;
};

/// For a signal handler that is about to end the process.
void remove_staged_files() noexcept;

}  // namespace rankfold::io
