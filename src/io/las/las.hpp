#pragma once

// LiDAR surveys: LAS 1.0 to 1.5, and LAZ, its compressed form.

#include <string_view>

#include "io/las/columns.hpp"
#include "io/meaning.hpp"

namespace rankfold::io {

/// Either form: the header tells which, whatever the extension.
std::unique_ptr<Source> open_las(const std::string& path, const ReadOptions& options);

/// The `count` points of a file whose header says that they are compressed.
std::unique_ptr<Source> compressed_las_points(const std::string& path, Index count, const LasColumns& columns,
                                              const ReadOptions& options);

/// Copies whole records, which have `size` bytes, from a file of either form to places `pitch` bytes apart.
void read_las_records(const File& file, Range rows, Index size, Index pitch, char* destination);

/// Hands them to `take`, some at a time.
void read_compressed_las_records(const File& file, Range rows, int point_format, Index size,
                                 const std::function<void(std::string_view records)>& take);

/// A LAZ file in memory, with these records in one chunk. Errors name `path`.
File compressed_las_file(std::string_view records, int point_format, Index size, const std::string& path);

// The coordinate system that a file declares.

/// From well-known text, version 1 or 2.
CoordinateSystem system_from_wkt(std::string_view text);

/// From GeoTIFF's directory of keys, and the text that some of them point into.
CoordinateSystem system_from_geo_keys(std::string_view directory, std::string_view text);

/// Its file has the attribute `crs_wkt`, as CF calls it, if it declares its coordinate system so.
Description describe_las(const std::string& path);

}  // namespace rankfold::io
