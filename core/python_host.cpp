#include "core/python_host.hpp"

#include <filesystem>

namespace rankfold {

PythonHost& python_host() {
  static PythonHost host;
  return host;
}

std::string brought_by_python(std::initializer_list<std::string_view> starts) {
  for (const std::filesystem::path folder : python_host().folders) {
    for (const std::string_view start : starts) {
      const std::filesystem::path wanted = folder / start;
      std::error_code absent;
      for (const auto& entry : std::filesystem::directory_iterator(wanted.parent_path(), absent)) {
        if (entry.path().native().starts_with(wanted.native())) return entry.path();
      }
    }
  }
  return {};
}

}  // namespace rankfold
