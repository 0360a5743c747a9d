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
  std::string coordinate_system;
  std::vector<std::string> notices;
  bool has_words = false;

  /// `options.part` says what to take of it.
  static Member survey(const std::string& path, const ReadOptions& options);
  static Member of(const std::string& path, const FileState& state, const Source& source);
  Index row_count() const { return shape.empty() ? 1 : shape.front(); }
  /// Throws if the file has been written, replaced or removed since.
  void require_unchanged() const;
};

struct SourceFiles {
  SourceFiles(std::vector<Member> found, ReadOptions how);

  std::vector<Member> members;
  /// How each is opened.
  ReadOptions options;
  /// Whether any member has.
  bool has_words;
};

/// The first that has rows, or else the first.
const Member& model_of(std::span<const Member> members);
Index row_count_of(std::span<const Member> members);

/// The files as one array, joined along the first axis. Only a few are open at a time. Files that disagree in type or
/// in their other axes are an InputError, but an empty one agrees with any, and text takes one type over the whole set.
std::unique_ptr<Source> joined(const std::string& name, const std::shared_ptr<const SourceFiles>& files);

}  // namespace rankfold::io
