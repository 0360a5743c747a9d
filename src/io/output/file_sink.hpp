#pragma once

#include "io/output/output_file.hpp"
#include "io/sets/joint.hpp"
#include "io/sink.hpp"

namespace rankfold::io {

/// Whether an output's name asks for a file for each input file.
bool names_each_file(const std::string& name);

/// The arrays that the output `name` stands for: FILE or FILE:PART, with any {stem} filled in for each file of the
/// input. `whole` describes them together.
std::vector<OutputSpec> outputs_named(const std::string& name, OutputSpec whole);

/// An array that lies in one output file, or in several that join as its input's files do.
class FileSink final : public Sink {
 public:
  FileSink(const std::string& name, const OutputSpec& whole);

  /// The next share.
  void add(OutputFile& file, OutputFile::Array& array);

  void write(const Rectangle& part, const std::byte* source) override;
  void flush(bool durable) override;

 private:
  struct Share {
    OutputFile* file;
    OutputFile::Array* array;
  };

  std::size_t axis_;
  Joint joint_;
  std::vector<Share> shares_;
};

/// A sink with the axes of `destination` in reverse order. Every rank collects all of it, in memory if that is where
/// the destination is and otherwise in a temporary file, and turns its own rows into the destination at the end.
std::unique_ptr<Sink> transposed_sink(std::unique_ptr<Sink> destination, int rank, int ranks);

}  // namespace rankfold::io
