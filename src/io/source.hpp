#pragma once

#include <string_view>

#include "io/array.hpp"
#include "io/arrays/boxes.hpp"
#include "io/description.hpp"

namespace rankfold::io {

struct SourceFiles;

/// An array that can be read in parts. Whatever the file holds, reads give C order and the host's byte order.
/// Several threads read at once, each a few mebibytes at a time, and a range may start or end inside a row.
class Source : public Array {
 public:
  virtual void read(Range elements, std::byte* destination) const = 0;
  /// Short runs that lie close together are read in one sweep.
  virtual void read_rectangle(const Rectangle& part, std::byte* destination) const;
  /// One that is stored in chunks decodes each of those once.
  virtual void read_box(const Box& box, std::byte* destination) const;

  /// Whether a read only copies bytes, and so costs no more when it is cut into several.
  virtual bool is_plain() const { return false; }

  /// What the user should be told of how the file was understood.
  virtual std::vector<std::string> notices() const { return {}; }

  /// The extents of what is decoded as one. They are ones if it is not stored in chunks.
  Shape chunk() const;
  bool is_chunked() const { return Box{{}, chunk()}.size() > 1; }

  const Meaning& meaning() const { return meaning_; }
  Meaning& meaning() { return meaning_; }

  /// The files of a job's input. Null for any other source.
  const std::shared_ptr<const SourceFiles>& files() const { return files_; }
  void set_files(std::shared_ptr<const SourceFiles> files) { files_ = std::move(files); }
  /// The attributes of the first of those files that has rows. It opens the file again.
  Description description() const;

 protected:
  using Array::Array;

 private:
  Meaning meaning_;
  std::shared_ptr<const SourceFiles> files_;
};

/// Throws an InputError that says `problem`, and shows the two sources' shapes one above the other.
[[noreturn]] void reject_shapes(std::string_view problem, const Source& first, const Source& second);

}  // namespace rankfold::io
