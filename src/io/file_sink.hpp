#pragma once

#include "io/output_file.hpp"
#include "io/sink.hpp"

namespace rankfold::io {

/// Whether an output's name asks for a file for each input file.
bool names_each_file(const std::string& name);

/// The arrays that the output `name` stands for: FILE or FILE:PART, with any {stem} filled in for each file of the
/// input. `whole` describes them together.
std::vector<OutputSpec> outputs_named(const std::string& name, OutputSpec whole);

/// An array whose rows lie in one output file, or in several one after another.
class FileSink final : public Sink {
 public:
  FileSink(const std::string& name, const OutputSpec& whole);

  /// The next rows.
  void add(OutputFile& file, OutputFile::Array& array);

  void write(const Rectangle& part, const std::byte* source) override;
  void flush(bool durable) override;

 private:
  struct Share {
    OutputFile* file;
    OutputFile::Array* array;
    /// Its elements of the whole; or if that is turned, its places along the last axis.
    Range range;
  };

  std::vector<Share>::const_iterator share_at(Index place) const;
  void write_run(Range elements, const std::byte* source) const;
  void write_turned(Range lines, Range places, const std::byte* source) const;

  bool transposed_;
  std::vector<Share> shares_;
};

}  // namespace rankfold::io
