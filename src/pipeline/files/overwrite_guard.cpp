#include "pipeline/files/overwrite_guard.hpp"

#include "core/error.hpp"

namespace rankfold {

void OverwriteGuard::protect(std::string what, std::function<io::StoredObjects()> find) {
  names_.push_back(std::move(what));
  waiting_.push_back(std::move(find));
}

void OverwriteGuard::require_free(const std::string& output, const io::StoredObjects& objects) {
  if (objects.empty()) return;
  std::size_t name = names_.size() - waiting_.size();
  for (const auto& find : std::exchange(waiting_, {})) {
    for (const io::StoredObject& object : find()) found_.emplace(object.file, Protected{object.bytes, name});
    ++name;
  }
  for (const io::StoredObject& object : objects) {
    for (auto [other, end] = found_.equal_range(object.file); other != end; ++other) {
      if (other->second.bytes.within(object.bytes).empty()) continue;
      throw InputError("{}: the output would replace {}; choose another name", output, names_[other->second.name]);
    }
  }
}

}  // namespace rankfold
