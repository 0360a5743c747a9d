#include "comm/mpi.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "comm/world.hpp"

namespace rankfold::comm {
namespace {

bool is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started && !ended;
}

}  // namespace

Mpi::Mpi(MPI_Comm communicator) {
  check_mpi(MPI_Comm_dup(communicator, &control));
  check_mpi(MPI_Comm_dup(communicator, &data));
}

Mpi::~Mpi() {
  if (!is_running()) return;
  MPI_Comm_free(&data);
  MPI_Comm_free(&control);
}

void check_mpi(int result) {
  if (result == MPI_SUCCESS) return;
  char cause[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(result, cause, &length);
  throw RunError("MPI failed: {}", cause);
}

void require_usable_mpi() {
  if (!is_running()) {
    throw InputError(
        "a communicator was given, but MPI is not running; start it first, and use the MPI that rankfold was built "
        "with");
  }
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  // MPI_THREAD_SERIALIZED would do while calls never overlap. But ranks that found out at different calls would hang.
  if (!is_main && level < MPI_THREAD_MULTIPLE) {
    throw InputError(
        "only the thread that started MPI may use a communicator; call from that thread, or start MPI with "
        "MPI_THREAD_MULTIPLE");
  }
}

void pause_after(double seconds_waited) {
  constexpr double spin_seconds = 100e-6;
  constexpr double longest_pause_seconds = 2e-3;
  if (seconds_waited < spin_seconds) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds_waited / 20, longest_pause_seconds)));
}

}  // namespace rankfold::comm
