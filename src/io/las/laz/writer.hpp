#pragma once

// LAZ is compressed in chunks that do not depend on each other, so each can go to a LASzip of its own.

#include "io/output/output_format.hpp"

namespace rankfold::io {

/// The contents of the record that says how points of this kind are compressed. Errors name `path`.
std::string laz_description(int point_format, Index record_size, const std::string& path);

/// Appends the point data of a LAZ file. `records` gives some of the `count` points as a LAS file holds them.
void append_laz_points(Appender& file, Index count, int point_format, Index record_size, const std::string& path,
                       const std::function<std::string(Range rows)>& records);

}  // namespace rankfold::io
