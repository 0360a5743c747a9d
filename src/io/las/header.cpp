#include "io/las/header.hpp"

#include <cmath>

#include "core/error.hpp"
#include "io/las/formats.hpp"

namespace rankfold::io {
namespace {

using namespace las;

constexpr int compression_bits = 0xc0;  // of the point format

Index point_count(const std::string& header, bool has_wide_count, const std::string& path) {
  const Index legacy = load<std::uint32_t>(&header[at_legacy_count]);
  const Index wide = has_wide_count ? load<Index>(&header[at_count]) : 0;
  if (wide < 0 || (wide != 0 && legacy != 0 && wide != legacy)) {
    throw InputError("{}: the LAS header counts both {} and {} points", path, legacy, static_cast<std::uint64_t>(wide));
  }
  return std::max(legacy, wide);
}

}  // namespace

LasHeader LasHeader::of(const File& file) {
  const std::string& path = file.name();
  const std::string bytes = file.read_up_to(0, longest_header);
  if (!bytes.starts_with("LASF")) throw InputError("{}: is not a LAS or LAZ file: it does not start with 'LASF'", path);
  const Index size =
      std::ssize(bytes) < shortest_header ? shortest_header : load<std::uint16_t>(&bytes[at_header_size]);
  if (file.size() < size) throw InputError("{}: the file is cut short: it ends within the LAS header", path);

  const int major = load<std::uint8_t>(&bytes[at_version]);
  const int format = load<std::uint8_t>(&bytes[at_point_format]);
  LasHeader header{
      {.minor_version = load<std::uint8_t>(&bytes[at_version + 1]), .point_format = format & ~compression_bits},
      (format & compression_bits) != 0};
  if (major != 1 || header.minor_version > 5) {
    throw InputError("{}: is LAS {}.{}; versions 1.0 to 1.5 are read", path, major, header.minor_version);
  }
  const bool has_wide_count = header.minor_version >= 4 && size >= at_count + Index{sizeof(Index)};
  header.points = {.offset = load<std::uint32_t>(&bytes[at_data_offset]),
                   .count = point_count(bytes, has_wide_count, path),
                   .size = load<std::uint16_t>(&bytes[at_record_size])};
  if (size < shortest_header || header.points.offset < size) {
    throw InputError("{}: the LAS header is damaged: it puts the points within itself", path);
  }
  if (header.point_format >= std::ssize(las_formats) || header.points.size < las_formats[header.point_format].size) {
    throw InputError("{}: LAS has no point format {} of {} bytes", path, header.point_format, header.points.size);
  }
  header.record_size = header.points.size;
  header.scale = load<std::array<double, 3>>(&bytes[at_scale]);
  header.offset = load<std::array<double, 3>>(&bytes[at_offset]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!std::isnormal(header.scale[axis]) || !std::isfinite(header.offset[axis])) {
      throw InputError("{}: the LAS header is damaged: its {} scale or offset is unusable", path, "xyz"[axis]);
    }
  }
  header.bytes = bytes.substr(0, std::min(size, header.minor_version == 5   ? longest_header
                                                : has_wide_count            ? at_times
                                                : header.minor_version == 3 ? at_extended_records
                                                                            : shortest_header));
  header.bytes.resize(longest_header);

  list_las_records(file, {size, std::min(header.points.offset, file.size())},
                   load<std::uint32_t>(&bytes[at_record_count]), false, header.records);
  // Version 1.3 has one record after the points, for its waveforms.
  list_las_records(file, {load<Index>(&header.bytes[has_wide_count ? at_extended_records : at_waveforms]), file.size()},
                   has_wide_count ? load<std::uint32_t>(&bytes[at_extended_record_count]) : 1, true, header.records);
  LasRecords known(file, header.records);
  header.system = known.system((bytes[at_encoding] & wkt_bit) != 0);
  header.extra_bytes = std::move(known.extra_bytes);
  return header;
}

}  // namespace rankfold::io
