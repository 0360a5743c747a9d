#pragma once

// How an array is laid out in a file.
//
// An output is first staged in a form in which every element has a fixed place, so that ranks and threads can write it
// in any order. For most formats that is the finished file. The others are converted at the end.

#include <functional>
#include <span>

#include "io/file/team.hpp"
#include "io/output/table.hpp"
#include "io/sets/file_set.hpp"

namespace rankfold::io {

struct OutputSpec {
  std::string path;
  DType dtype = DType::float64;
  Shape shape;
  /// What the columns are called. An output can be a point file only if they start with x, y and z.
  std::vector<std::string> column_names;
  /// The job writes the array with its axes reversed, and it is turned to `shape` at the end.
  bool transposed = false;
  /// What followed the file's name and a colon.
  std::string part;
  /// Its part in the job, which names it in a file of several arrays if `part` does not.
  std::string role = "out";
  /// For the root of a file that has attributes.
  AttributeMap file_attributes;

  /// The input for each of whose rows it has a row, if that came from files, and those of them that it covers.
  std::shared_ptr<const SourceFiles> input;
  std::span<const Member> members;
  Likeness likeness = Likeness::none;
  /// Only if `holds_tables` says so.
  std::optional<Tabulation> table;
  /// One for each, or none.
  std::vector<OutputAxis> axes;
  AttributeMap attributes;
  std::optional<Placement> placement;
  /// Of the input's points as the job has read them. It is known only by the time of `convert`.
  std::shared_ptr<const Motion> motion;

  std::string name() const { return part.empty() ? path : path + ":" + part; }
  Index byte_count() const { return element_count(shape, path) * size_of(dtype); }
  /// Of a table: one if it has a single axis.
  Index column_count() const { return shape.size() > 1 ? shape[1] : 1; }
  /// What all of its members say alike, as far as `likeness` lets that hold, with its own axes and attributes.
  Description inherited() const;
};

/// Writes bytes at an offset of a file.
using Put = std::function<void(Index offset, const void* bytes, Index count)>;

/// Fills an empty file from its start. Every rank of the team makes the same calls.
class Appender {
 public:
  Appender(const Team& team, Put put) : team_(team), put_(std::move(put)) {}

  const Team& team() const { return team_; }
  Index size() const { return size_; }

  void append(std::string_view bytes);
  /// Appends `make(items)` for each `step` of `count` items, and returns their sizes. Ranks and threads share the work.
  std::vector<Index> append_each(Index count, Index step, const std::function<std::string(Range items)>& make);
  /// Replaces bytes that `append` wrote.
  void amend(Index offset, std::string_view bytes) const;

 private:
  const Team& team_;
  Put put_;
  Index size_ = 0;
};

/// A hidden file that will take an output's place.
struct Draft {
  const File& file;
  std::string path;
  std::string destination;
  /// The arrays that it will hold, as far as they are known.
  std::vector<const OutputSpec*> arrays;
};

/// By itself, a header and then the elements, packed and little-endian.
class OutputFormat {
 public:
  explicit OutputFormat(OutputSpec spec, std::string header = {})
      : spec_(std::move(spec)), header_(std::move(header)) {}
  OutputFormat(const OutputFormat&) = delete;
  virtual ~OutputFormat() = default;

  const OutputSpec& spec() const { return spec_; }
  const std::string& header() const { return header_; }
  virtual std::vector<std::string> notices() const { return {}; }

  /// What it would replace of the files as they are now.
  virtual StoredObjects objects_replaced() const;
  /// Whether its file may hold other arrays too.
  virtual bool shares_files() const { return false; }
  /// The size of a staged file that is not shared.
  virtual Index staged_size() const { return std::ssize(header_) + spec_.byte_count(); }
  /// Adds all but the values to a file that is empty, or holds other arrays. Returns the size that it must then have.
  virtual Index lay_out(const Draft& draft) const;
  /// Where the values start in the file at `path`, once it is laid out.
  virtual Index find_values(const std::string& /*path*/) const { return std::ssize(header_); }
  /// `start` is what `find_values` gave. Several threads write at once.
  virtual void write(Index start, Range elements, const std::byte* values, const Put& put) const;

  /// Whether the format has `convert`.
  virtual bool converts() const { return false; }
  /// Whether this staged file, now complete, needs it.
  virtual bool needs_conversion(const File& /*staged*/) const { return converts(); }
  /// What `convert` is given.
  virtual std::unique_ptr<Source> staged_values(File staged) const;
  virtual void convert(const Source& /*values*/, Appender& /*file*/) const {}

 private:
  OutputSpec spec_;
  std::string header_;
};

/// By the extension. One that cannot be written, or cannot hold this array, is an InputError.
std::unique_ptr<OutputFormat> output_format(OutputSpec spec);

}  // namespace rankfold::io
