#pragma once

#include <span>

#include "io/formats.hpp"

namespace rankfold::io {

/// What opening one file of a set has shown.
struct Member {
  std::string path;
  FileState state;
  DType dtype = DType::float64;
  Shape shape;
  /// Never null. Members that agree may share one.
  std::shared_ptr<const Meaning> meaning;
  std::vector<std::string> notices;

  /// `options.part` says what to take of it.
  static Member survey(const std::string& path, const ReadOptions& options);
  static Member of(const std::string& path, const FileState& state, const Source& source);
  Index row_count() const { return shape.empty() ? 1 : shape.front(); }
  Index extent(std::size_t axis) const { return axis == 0 ? row_count() : axis < shape.size() ? shape[axis] : 0; }
  /// Throws if the file has been written, replaced or removed since.
  void require_unchanged() const;
};

struct SourceFiles {
  std::vector<Member> members;
  /// How each is opened.
  ReadOptions options;
  /// The axis along which they join.
  std::size_t axis = 0;
  /// The folder that a pattern starts from. None for a list, whose order is the user's own, and for one file.
  std::optional<std::string> folder;
};

/// The first that has rows, or else the first.
const Member& model_of(std::span<const Member> members);
Index row_count_of(std::span<const Member> members, std::size_t axis = 0);

/// The files as one array. Only a few are open at a time. Files that disagree in type, in their other axes or in
/// meaning are an InputError, but an empty one agrees with any, and integers are widened if others' had to be.
std::unique_ptr<Source> joined(const std::string& name, const std::shared_ptr<const SourceFiles>& files);

}  // namespace rankfold::io
