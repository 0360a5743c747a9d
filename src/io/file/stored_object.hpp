#pragma once

// Which stored object an input or an output is, whatever name, link or handle reaches it.

#include <limits>
#include <vector>

#include "io/file/file.hpp"

namespace rankfold::io {

/// Some bytes of a file. Two are the same object if they overlap. An HDF5 data set is the first byte of its header,
/// and its values too where they lie in one piece. A folder, such as a Zarr array's, is whole.
struct StoredObject {
  static constexpr Range whole{0, std::numeric_limits<Index>::max()};
  /// For one who writes beside the other data sets of a file, and one who only passes through it by a link. Neither
  /// meets anything but the whole file.
  static constexpr Range extended{0, 1}, passed_through{1, 2};

  FileIdentity file;
  Range bytes = whole;
};

using StoredObjects = std::vector<StoredObject>;

/// Adds those bytes of the file at `path`, if there is one.
void add_stored(StoredObjects& objects, const std::string& path, Range bytes = StoredObject::whole);

/// The parts of files that are mapped at these addresses of the host's memory. If they are `written`, private mappings
/// do not count.
StoredObjects mapped_at(Range addresses, bool written);

}  // namespace rankfold::io
