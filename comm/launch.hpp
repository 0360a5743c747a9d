#pragma once

// How the program was started, as the environment tells it.

#include <functional>
#include <optional>

#include "comm/world.hpp"

namespace rankfold::comm {

/// Whether a launcher, such as mpirun or srun, started this process.
bool launched();

/// This process's number among the ranks on its host, if the launcher says.
std::optional<int> local_rank();

/// How long a failed rank waits for the others before it aborts them: RANKFOLD_TIMEOUT, or 30.
double patience_seconds();

/// The program's world. MPI runs for as long as this lives, if the launcher may have started other ranks.
class Launch {
 public:
  /// Throws if a launcher started more tasks than MPI joins, since each group would write the same files.
  /// A rank that has failed, and waited for the others in vain, calls `last_words` and then aborts them.
  explicit Launch(const std::function<void(const Fault&)>& last_words);

  World& world() { return *world_; }

 private:
  struct RunningMpi {
    RunningMpi();
    RunningMpi(const RunningMpi&) = delete;
    ~RunningMpi();
  };

  std::optional<RunningMpi> mpi_;
  std::optional<World> world_;
};

}  // namespace rankfold::comm
