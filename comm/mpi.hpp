#pragma once

// Private to comm/.

#include <mpi.h>

#include <mutex>
#include <vector>

namespace rankfold::comm {

/// Starts and ends MPI, and owns the communicators. MPI's own failures abort the launch.
struct Mpi {
  Mpi();
  ~Mpi();

  /// Meetings and alarms have their own communicator, so that a failing rank cannot be mistaken for data.
  MPI_Comm control = MPI_COMM_NULL;
  MPI_Comm data = MPI_COMM_NULL;
  std::vector<MPI_Request> alarms_sent;
  /// Writer threads call MPI-IO while the main thread listens for alarms.
  std::mutex turn;
};

/// Sleeps a little in a polling loop, and longer as the wait grows, so that a waiting rank leaves its core to others.
void pause_after(double seconds_waited);

}  // namespace rankfold::comm
