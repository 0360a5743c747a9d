#pragma once

// Where the Python that has loaded rankfold, if one has, keeps its packages. Some of them bring libraries.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace rankfold {

struct PythonHost {
  std::string executable = "python3";
  /// Its `sys.path` and its prefix.
  std::vector<std::string> folders;
};

/// Set before any job starts.
PythonHost& python_host();

/// A file in those folders whose path there starts with one of these. Empty if there is none.
std::string brought_by_python(std::initializer_list<std::string_view> starts);

}  // namespace rankfold
