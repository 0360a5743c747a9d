#include "comm/launch.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "comm/mpi.hpp"

namespace rankfold::comm {
namespace {

constexpr double default_patience_seconds = 30;

/// Where launchers say how many tasks they started. An MPI launcher may run inside a Slurm step, so it comes first.
constexpr std::array task_counts{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
constexpr const char* slurm_task_count = task_counts.back();
/// Where they number a host's tasks, in the same order.
constexpr std::array local_ranks{"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK",
                                 "PALS_LOCAL_RANKID", "SLURM_LOCALID"};
/// Any of these shows that something is there to join the tasks.
constexpr std::array manager_signs{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK",  "PMI_RANK", "PMI_ID",
                                   "MV2_COMM_WORLD_SIZE",  "PALS_RANKID"};
/// Only the launchers of MPICH's family set these.
constexpr std::array mpich_signs{"MPI_LOCALRANKID", "MV2_COMM_WORLD_SIZE", "PALS_RANKID"};

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

double number_in(const char* name) {
  const char* text = std::getenv(name);
  return text ? std::strtod(text, nullptr) : 0;
}

bool has_process_manager() { return std::ranges::any_of(manager_signs, is_set); }

/// Null if no launcher says, as in a batch script's own shell, which is no step.
const char* task_count_variable() {
  const auto* found = std::ranges::find_if(task_counts, is_set);
  return found == task_counts.end() ? nullptr : *found;
}

bool may_have_peers() {
  const char* variable = task_count_variable();
  // Some launchers give no count, and the step around them says nothing of theirs.
  const bool launcher_in_step = variable == slurm_task_count && is_set("PMI_ID");
  return has_process_manager() && (!variable || launcher_in_step || number_in(variable) > 1);
}

void refuse_separate_worlds(int world_size) {
  const char* variable = task_count_variable();
  if (!variable || number_in(variable) <= world_size) return;
  const std::string seen = world_size == 1 ? "this one alone" : fmt::format("only {} together", world_size);
  if (variable != slurm_task_count && number_in(variable) != number_in(slurm_task_count)) {
    throw InputError("this process is one of {}, but MPI sees {}; set RANKFOLD_MPI to the launcher's own library",
                     number_in(variable), seen);
  }
  throw InputError(
      "srun started {} tasks, but MPI sees {}, so all would write the same files; use `srun --mpi=pmix` "
      "(`srun --mpi=list` shows the choices) or mpirun, or unset {} if each task "
      "has its own files",
      number_in(variable), seen, variable);
}

}  // namespace

bool launched() { return has_process_manager() || task_count_variable(); }

std::optional<int> local_rank() {
  const auto* found = std::ranges::find_if(local_ranks, is_set);
  if (found == local_ranks.end() || number_in(*found) < 0) return std::nullopt;
  return static_cast<int>(number_in(*found));
}

double patience_seconds() {
  const double given = number_in("RANKFOLD_TIMEOUT");
  return given > 0 ? given : default_patience_seconds;
}

Launch::RunningMpi::RunningMpi() {
  const bool by_open_mpi = is_set("OMPI_COMM_WORLD_SIZE"), by_mpich = std::ranges::any_of(mpich_signs, is_set);
  const bool is_open_mpi = by_open_mpi || (!by_mpich && is_set("PMIX_RANK"));
  MpiLibrary::open(is_open_mpi ? MpiFamily::open_mpi : MpiFamily::mpich, by_open_mpi || by_mpich);
  start_mpi();
}

Launch::RunningMpi::~RunningMpi() { end_mpi(); }

Launch::Launch(const std::function<void(const Fault&)>& last_words) {
  if (may_have_peers()) {
    mpi_.emplace();
    world_.emplace(Communicator{MpiGroup::of_all_ranks().fortran_handle()}, [last_words](const Fault& fault) {
      last_words(fault);
      MpiGroup::of_all_ranks().abort(static_cast<int>(fault.status()));
    });
  } else {
    world_.emplace();
  }
  refuse_separate_worlds(world_->size());
}

}  // namespace rankfold::comm
