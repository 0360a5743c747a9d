#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "comm/binding.hpp"
#include "comm/nccl_claim.hpp"
#include "comm/transport.hpp"
#include "comm/world.hpp"
#include "io/file/team.hpp"
#include "pipeline/settings.hpp"

namespace rankfold {

class Workers;

void check(const Resources& resources);

/// What a job has cost a rank.
struct Volumes {
  /// The bytes of elements that were read from files or a caller's store, and written to them.
  Index read = 0;
  Index written = 0;
  /// The bytes of arrays that came from other ranks; those with all else that came; and the most that Buffers held.
  Index exchanged = 0;
  Index received = 0;
  Index held = 0;
  /// In the job's own unit.
  Index work = 0;
  Index waits = 0;
};

/// A rank's device, transport, memory budget and file threads. One serves any number of jobs in scope.
class Runtime {
 public:
  /// How far a job may overdraw its memory when its smallest step does not fit.
  static constexpr Index overdraft = 16 * mebibyte;

  /// Collective. While it lives the runtime may be used, on this thread, with its GPU current and on the stream given.
  /// It ends by waiting for the GPU, so that nothing touches a caller's arrays afterwards.
  class JobScope : NonCopyable {
   public:
    explicit JobScope(Runtime& runtime, std::optional<CUstream_st*> stream = {});
    ~JobScope();

   private:
    Runtime& runtime_;
  };

  /// Collective.
  Runtime(comm::World& world, const Resources& resources, Workload workload);
  ~Runtime();

  comm::World& world() const { return world_; }
  const Resources& resources() const { return resources_; }
  const Device& device() const { return cpu_ ? static_cast<const Device&>(*cpu_) : *gpu_; }
  /// The GPU that a caller's arrays are on: the device, unless that is the CPU.
  const Gpu& gpu();
  /// Collective. The first time for each kind of traffic it tries NCCL out, and may fall back to MPI. So may a
  /// turn that finds another thread using NCCL.
  comm::Transport& transport(comm::Traffic traffic);
  /// All the ranks, for work on one file.
  io::Team team() const;
  Workers& readers() const { return *readers_; }
  Workers& writers() const { return *writers_; }

  /// "cuda" or "cpu".
  const char* backend_name() const { return cpu_ ? "cpu" : "cuda"; }
  /// "nccl", "mpi", or "none" for one rank.
  const char* comm_name() const { return world_.size() == 1 ? "none" : nccl_ && !nccl_was_busy_ ? "nccl" : "mpi"; }

  /// The budget for Buffers: in the GPU's memory, if there is one.
  Index memory() const;
  /// Negative when it is overdrawn.
  Index memory_left() const { return memory() - device().allocated(); }
  /// Throws an InputError unless `bytes` more, needed for `purpose`, fit.
  void require_memory(Index bytes, const std::string& purpose) const;

  Volumes& volumes() { return volumes_; }
  void reset_volumes();
  /// Collective. Each rank's since then.
  std::vector<Volumes> gather_volumes();

  /// What was chosen otherwise than a user might expect, with the remedies. Each is given once.
  std::vector<std::string> take_remarks() { return std::exchange(remarks_, {}); }

 private:
  void open_device(const comm::HostShare& host);
  void open_transport();
  void leave_gpu() noexcept;

  comm::World& world_;
  Resources resources_;
  Workload workload_;
  std::optional<CurrentGpu> current_;
  std::optional<CUstream_st*> stream_;
  std::optional<Cpu> cpu_;
  std::unique_ptr<Gpu> gpu_;
  int gpu_sharers_ = 1;
  bool any_gpu_shared_ = false;
  /// A caller's own use of the GPU changes it between jobs. Asking is slow, so it waits until a job needs it.
  mutable std::optional<Index> memory_;
  std::vector<std::string> remarks_;
  Volumes volumes_;
  std::unique_ptr<comm::Transport> mpi_;
  std::unique_ptr<comm::Transport> nccl_;
  /// An Exchange may still refer to it.
  std::unique_ptr<comm::Transport> failed_nccl_;
  std::set<comm::Traffic> rehearsed_;
  /// From a job's first transfer to its end.
  std::optional<comm::NcclClaim> nccl_claim_;
  bool nccl_was_busy_ = false;
  std::unique_ptr<Workers> readers_;
  std::unique_ptr<Workers> writers_;
};

}  // namespace rankfold
