#pragma once

// Private to comm/.

#include <mpi.h>

#include <vector>

#include "core/index.hpp"

namespace rankfold::comm {

/// A world's own copies of a communicator, so that its messages never meet the caller's.
struct Mpi : NonCopyable {
  explicit Mpi(MPI_Comm communicator);
  ~Mpi();

  /// Meetings and failure messages have their own communicator, so that a failing rank cannot be mistaken for data.
  MPI_Comm control = MPI_COMM_NULL;
  MPI_Comm data = MPI_COMM_NULL;
  std::vector<MPI_Request> failures_sent;
};

/// For a communicator whose error handler returns. The RunError is thrown on this rank alone.
void check_mpi(int result);

/// Sleeps a little in a polling loop, and longer as the wait grows, so that a waiting rank leaves its core to others.
void pause_after(double seconds_waited);

}  // namespace rankfold::comm
