#pragma once

// Formats that are known and not read. Taken as raw values, they would give garbage.

#include <string>

namespace rankfold::io {

/// If the file or folder is of such a format, throws an InputError that names it and the way through Python.
void reject_unread_format(const std::string& path);

}  // namespace rankfold::io
