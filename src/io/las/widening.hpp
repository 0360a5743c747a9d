#pragma once

// LAS 1.0 has classes up to 255. In later versions only the point formats from 6 on have those above 31.

#include "io/sets/file_set.hpp"

namespace rankfold::io {

/// Whether a file is of version 1.0 and has such a class. It reads all the points of one that might.
bool has_wide_classes(const Member& member);

/// The format from 6 on that has all that one of 0 to 3 has.
inline int widened(int point_format) { return point_format < 2 ? 6 : 7; }

/// Rewrites a record of `point_format`, with its `extra_bytes`, in the widened format. There must be room.
void widen_record(char* record, int point_format, Index extra_bytes, bool is_las_1_0);

}  // namespace rankfold::io
