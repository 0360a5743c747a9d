#pragma once

// Operands that stand for many files: a pattern, a folder, or a list.

#include <optional>
#include <string>
#include <vector>

#include "io/file/file.hpp"

namespace rankfold::io {

/// Whether the operand `name` is one, with or without a part. A file that really has such a name is not.
bool names_many_files(const std::string& name);

struct Listing {
  std::vector<std::string> paths;
  /// What followed the colon, for each of them.
  std::string part;
  /// The folder, or the one that a pattern starts from. None for a list.
  std::optional<std::string> folder;
};

/// A list keeps its order. Otherwise numbers in names sort by value, and hidden files are left out. It is an InputError
/// if there is no file, or unless `ignore_metadata`, if they lie in a table whose log says which of its files count.
Listing list_files(const std::string& name, bool ignore_metadata = true);

/// The file that the operand `name` lists its files in, if it does.
std::optional<std::string> list_file_of(const std::string& name);

/// Whether `first` would come after `second` if digits after a point were read as a fraction, as in t0.5 and t0.25.
bool is_later_as_a_decimal(const std::string& first, const std::string& second);

/// Stands for the names and states of many files, taken in order.
class SetState {
 public:
  void add(const std::string& path, const FileState& state);
  Index count() const { return count_; }
  /// Checkpoints store it.
  std::uint32_t checksum() const { return checksum_; }
  FileState as_one() const { return {count_, checksum_}; }

 private:
  Index count_ = 0;
  std::uint32_t checksum_ = 0;
};

/// As FileState::of, for a path or for an operand that stands for many.
FileState state_of(const std::string& name);

/// Whether the pattern or folder `name` would take in a file at `path`, were there one.
bool would_list(const std::string& name, const std::string& path);

}  // namespace rankfold::io
