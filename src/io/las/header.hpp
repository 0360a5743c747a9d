#pragma once

// The public header block of a LAS or LAZ file.

#include "io/las/columns.hpp"
#include "io/las/records.hpp"

namespace rankfold::io {

/// Offsets in the header, and bits there.
namespace las {
inline constexpr Index at_source = 4;
inline constexpr Index at_encoding = 6;
inline constexpr Index at_version = 24;
inline constexpr Index at_software = 58;
inline constexpr Index at_header_size = 94;
inline constexpr Index at_data_offset = 96;
inline constexpr Index at_record_count = 100;
inline constexpr Index at_point_format = 104;
inline constexpr Index at_record_size = 105;
inline constexpr Index at_legacy_count = 107;
inline constexpr Index at_legacy_returns = 111;
inline constexpr Index at_scale = 131;
inline constexpr Index at_offset = 155;
inline constexpr Index at_bounds = 179;
// From version 1.3.
inline constexpr Index at_waveforms = 227;
// From version 1.4.
inline constexpr Index at_extended_records = 235;
inline constexpr Index at_extended_record_count = 243;
inline constexpr Index at_count = 247;
inline constexpr Index at_returns = 255;
// From version 1.5.
inline constexpr Index at_times = 375;
inline constexpr Index at_time_offset = 391;

inline constexpr Index shortest_header = 227;
inline constexpr Index longest_header = 393;
inline constexpr int compressed_bit = 0x80;  // of the point format
inline constexpr int wkt_bit = 0x10;         // of the encoding
}  // namespace las

struct LasHeader : LasLayout {
  bool compressed = false;
  Records points;
  CoordinateSystem system;
  /// As long as version 1.5 has it, with zeros for what this version lacks.
  std::string bytes;
  std::vector<LasRecord> records;

  /// A file that is not LAS, or is damaged, is an InputError.
  static LasHeader of(const File& file);
};

}  // namespace rankfold::io
