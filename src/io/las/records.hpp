#pragma once

// The variable-length records of a LAS file, which stand before its points or, from version 1.4, after them too.

#include <vector>

#include "io/file/file.hpp"
#include "io/las/las.hpp"

namespace rankfold::io {

struct LasRecord {
  std::string user;
  int id = 0;
  /// Whether it follows the points, and so has a longer header.
  bool is_extended = false;
  /// Bytes of the file.
  Range whole;
  Range contents;

  bool describes_extra_bytes() const { return user == "LASF_Spec" && id == 4; }
};

/// Adds up to `count` records from the start of `bytes`. The points can be read without them, so it just stops at one
/// that does not fit there.
void list_las_records(const File& file, Range bytes, Index count, bool extended, std::vector<LasRecord>& records);

/// The contents of those that the reader uses. Each is empty if the file lacks it.
struct LasRecords {
  LasRecords(const File& file, const std::vector<LasRecord>& records);

  std::string wkt;
  std::string geo_keys;
  std::string geo_text;
  std::string extra_bytes;

  /// `prefers_wkt` settles a file that has both forms.
  CoordinateSystem system(bool prefers_wkt) const;
};

}  // namespace rankfold::io
