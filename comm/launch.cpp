#include "comm/launch.hpp"

#include <cstdlib>

#include "core/error.hpp"

namespace rankfold::comm {
namespace {

constexpr double default_patience_seconds = 30;

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

double number_in(const char* name) {
  const char* text = std::getenv(name);
  return text ? std::strtod(text, nullptr) : 0;
}

bool started_by_mpirun() { return is_set("OMPI_COMM_WORLD_SIZE"); }
bool has_process_manager() { return is_set("PMIX_RANK") || is_set("PMI_RANK"); }

/// Zero in a batch script's own shell, which is no step.
double tasks_in_step() { return number_in("SLURM_STEP_NUM_TASKS"); }

}  // namespace

bool launched() { return started_by_mpirun() || has_process_manager() || tasks_in_step() > 0; }

bool may_have_peers() {
  if (started_by_mpirun()) return number_in("OMPI_COMM_WORLD_SIZE") > 1;
  return has_process_manager() && tasks_in_step() != 1;
}

void refuse_separate_worlds() {
  if (started_by_mpirun()) return;
  if (tasks_in_step() == 0 && number_in("PMI_SIZE") > 1) {
    throw InputError("this process is one of {}, but MPI sees it alone; use the mpirun of the MPI that built rankfold",
                     number_in("PMI_SIZE"));
  }
  if (tasks_in_step() <= 1) return;
  throw InputError(
      "srun started {} tasks, but MPI sees this one alone, so all would write the same files; use `srun --mpi=pmix` "
      "(`srun --mpi=list` shows the choices) or mpirun, or unset SLURM_STEP_NUM_TASKS if each task has its own files",
      tasks_in_step());
}

double patience_seconds() {
  const double given = number_in("RANKFOLD_TIMEOUT");
  return given > 0 ? given : default_patience_seconds;
}

}  // namespace rankfold::comm
