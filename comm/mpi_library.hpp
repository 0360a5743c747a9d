#pragma once

// Private to comm/. MPI is opened at run time, so that one build serves a machine with none, Open MPI, and the MPIs
// that share MPICH's binary interface.

#include <cstdint>
#include <optional>
#include <string>

namespace rankfold::comm {

enum class MpiFamily { open_mpi, mpich };

/// Open MPI's are pointers, and MPICH's are ints, which it reads from the low half and writes there.
using MpiHandle = std::uintptr_t;

class MpiLibrary {
 public:
  /// The one that this process has started, by itself or through another library. Null if there is none.
  static const MpiLibrary* running();
  /// Opens one for the process to start, of that family if it can. It is then the one that `get` gives.
  static const MpiLibrary& open(MpiFamily family, bool is_family_sure);
  /// Only after either has given one.
  static const MpiLibrary& get();

  void* function(const char* name) const;
  bool is_running() const;
  MpiHandle from_fortran(int communicator) const;
  /// Its name, its version and its file.
  std::string description() const;

  MpiFamily family;
  // What mpi.h would define.
  MpiHandle world, null_communicator, null_info, byte, int64, uint64, sum, min, max, in_place;
  int any_source, shared_memory;

 private:
  explicit MpiLibrary(void* handle);
  void* find(const char* name) const;

  void* handle_;
};

}  // namespace rankfold::comm
