#pragma once

#include <filesystem>
#include <string>

#include "io/file.hpp"

namespace rankfold::io {

/// A hidden file beside a destination, which takes the destination's place in one step once it is complete.
/// Until then it is removed when its owner is destroyed, or by `remove_staged_files`, unless it is kept.
class StagedFile {
 public:
  /// The hidden file's name is fixed, so that a run replaces what a killed one left.
  static std::filesystem::path path_for(const std::filesystem::path& destination, const std::string& suffix);

  /// Takes charge of `file`, which is open at `path`.
  StagedFile(File file, std::filesystem::path path);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const File& file() const { return file_; }

  /// Whether to leave the file behind, as a checkpoint that names it needs.
  void set_kept(bool kept);
  void rename_to(const std::filesystem::path& destination);

 private:
  friend void remove_staged_files() noexcept;
  /// False once the file has been renamed, or another run has replaced it.
  bool is_at_path() const noexcept;

  File file_;
  std::filesystem::path path_;
  bool kept_ = false;
};

/// For a signal handler that is about to end the process.
void remove_staged_files() noexcept;

}  // namespace rankfold::io
