#pragma once

#include <map>
#include <string>

#include "io/file/file.hpp"
#include "io/source.hpp"

namespace rankfold {

/// All that a result depends on, as named facts. A checkpoint may be resumed only by a job with the same ones.
using Identity = std::map<std::string, std::string>;

/// A source, and its file as that was just before it was opened.
struct InputFile {
  io::File file;
  io::FileState state;
  std::shared_ptr<const io::Source> source;
};

/// Adds an input's type, shape, size, time of change and a checksum of samples of it. Reading it all would cost as
/// much as many jobs do.
void add_input(Identity& identity, const InputFile& input);

/// For telling hosts' copies of a file apart: a hash of all of it, or of 256 MiB distributed over it. It is never
/// stored.
Index content_hash(const io::File& file);

/// The first difference, in words, or nothing.
std::string difference(const Identity& saved, const Identity& current);

}  // namespace rankfold
