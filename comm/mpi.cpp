#include "comm/mpi.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace rankfold::comm {

Mpi::Mpi() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_dup(MPI_COMM_WORLD, &control);
  MPI_Comm_dup(MPI_COMM_WORLD, &data);
}

Mpi::~Mpi() {
  MPI_Comm_free(&data);
  MPI_Comm_free(&control);
  MPI_Finalize();
}

void pause_after(double seconds_waited) {
  constexpr double spin_seconds = 100e-6;
  constexpr double longest_pause_seconds = 2e-3;
  if (seconds_waited < spin_seconds) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds_waited / 20, longest_pause_seconds)));
}

}  // namespace rankfold::comm
