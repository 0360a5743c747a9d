#pragma once

#include <functional>
#include <map>

#include "io/file/stored_object.hpp"

namespace rankfold {

/// Keeps a job's outputs off the stored objects that it reads, and off each other's.
class OverwriteGuard {
 public:
  /// `what` is such as "the input a.npy". Its objects are looked for only if an output turns out to exist already.
  void protect(std::string what, std::function<io::StoredObjects()> find);
  bool is_empty() const { return names_.empty(); }
  /// Throws an InputError if writing to these objects would change a protected one.
  void require_free(const std::string& output, const io::StoredObjects& objects);

 private:
  struct Protected {
    Range bytes;
    std::size_t name;
  };

  std::vector<std::string> names_;
  /// For the last of those.
  std::vector<std::function<io::StoredObjects()>> waiting_;
  std::multimap<io::FileIdentity, Protected> found_;
};

}  // namespace rankfold
