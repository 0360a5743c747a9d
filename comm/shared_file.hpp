#pragma once

#include <memory>
#include <string>

#include "comm/world.hpp"

namespace rankfold::comm {

/// One rank's handle on an existing file that ranks on several hosts write, through MPI-IO. Plain writes from several
/// hosts can undo each other on NFS, even in disjoint ranges. No call is collective, and any thread may make one.
class SharedFile {
 public:
  virtual ~SharedFile() = default;
  /// `bytes` is below 2^31.
  virtual void write(Index offset, const void* source, Index bytes) = 0;
  virtual void sync() = 0;
};

/// Errors call the file `name`.
std::unique_ptr<SharedFile> open_shared_file(World& world, const std::string& path, const std::string& name);

}  // namespace rankfold::comm
