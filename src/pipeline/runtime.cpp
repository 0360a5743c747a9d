#include "pipeline/runtime.hpp"

#include <algorithm>
#include <bit>

#include "comm/binding.hpp"
#include "core/simd.hpp"
#include "pipeline/workers.hpp"

namespace rankfold {
namespace {

// The rest is left to the page cache, or to CUDA's and NCCL's own needs.
constexpr double host_memory_share = 0.5;
constexpr double gpu_memory_share = 0.8;

// A reader copies about 4 GB/s out of the page cache, so this many fill a PCIe 5 link. Writes to one file take turns in
// the kernel, so a second writer only overlaps the first one's copy from the GPU.
constexpr int most_readers = 14;
constexpr int writer_threads = 2;
constexpr Index least_piece_bytes = 64 * kibibyte;
constexpr Index most_piece_bytes = 4 * mebibyte;

}  // namespace

Runtime::Runtime(comm::World& world, const Resources& resources) : world_(world), resources_(resources) {
  best_isa();  // so that a mistyped RANKFOLD_ISA is refused before any work
  open_transport(open_device());
  const int reader_threads = std::min(device_->threads(), most_readers);
  const Index affordable =
      static_cast<Index>(std::bit_floor<std::uint64_t>(memory_ / 4 / (reader_threads + writer_threads)));
  const Index piece_bytes = std::clamp(affordable, least_piece_bytes, most_piece_bytes);
  readers_ = std::make_unique<Workers>(*device_, reader_threads, piece_bytes);
  writers_ = std::make_unique<Workers>(*device_, writer_threads, piece_bytes);
}

Runtime::~Runtime() = default;

bool Runtime::open_device() {
  const comm::HostShare host = comm::share_host(world_);
  if (host.starved) {
    notices_.emplace_back(
        "each rank is bound to one core while others idle, which slows it; use rankfold-launch, "
        "`mpirun --bind-to none` or `srun --cpus-per-task`");
  }
  const int threads = resources_.threads.value_or(host.threads);
  const comm::GpuBinding binding = resources_.backend == Backend::cpu ? comm::GpuBinding{} : comm::bind_gpu(world_);
  if (!binding.gpu) {
    if (resources_.backend == Backend::cuda) throw InputError("--backend cuda: {}", binding.why_none);
    if (resources_.backend == Backend::automatic) notices_.push_back("using the CPU: " + binding.why_none);
    device_ = std::make_unique<Cpu>(threads);
    memory_ = resources_.memory.value_or(static_cast<double>(host.memory) * host_memory_share);
    return false;
  }
  if (binding.idle_gpus > 0) {
    notices_.push_back(
        fmt::format("{} more GPUs here are idle; start one rank for each, as rankfold-launch does", binding.idle_gpus));
  }
  std::unique_ptr<Gpu> gpu = open_gpu(*binding.gpu, threads);
  world_.meet();  // ranks that share the card have all taken what CUDA itself needs
  memory_ = static_cast<Index>(static_cast<double>(gpu->free_memory()) * gpu_memory_share / binding.sharers);
  memory_ = std::min(memory_, resources_.memory.value_or(memory_));
  device_ = std::move(gpu);
  return binding.any_shared;
}

void Runtime::open_transport(bool gpus_shared) {
  const bool demanded = resources_.comm == Comm::nccl;
  if (demanded && !device_->is_gpu())
    throw InputError("--comm nccl needs GPUs, and this run is on the CPU; use --comm mpi");
  bool use_nccl = world_.size() > 1 && device_->is_gpu() && resources_.comm != Comm::mpi;
  if (use_nccl) {
    // NCCL takes ranks with different NCCL_HOSTIDs for separate hosts, and then lets them share a card.
    const bool refused = gpus_shared && !(demanded && std::getenv("NCCL_HOSTID"));
    for (const std::string& obstacle :
         world_.gather(refused ? "ranks share a GPU, which NCCL refuses" : comm::why_no_nccl())) {
      if (obstacle.empty()) continue;
      if (demanded) throw InputError("--comm nccl: {}; use --comm mpi", obstacle);
      notices_.push_back("merging through MPI: " + obstacle);
      use_nccl = false;
      break;
    }
  }
  comm_name_ = world_.size() == 1 ? "none" : use_nccl ? "nccl" : "mpi";
  transport_ = use_nccl ? comm::nccl_transport(world_, static_cast<const Gpu&>(*device_))
                        : comm::mpi_transport(world_, *device_);
}

void Runtime::require_memory(Index bytes, const std::string& purpose) const {
  if (bytes - overdraft <= memory_left()) return;
  const char* remedy = resources_.memory == memory_ ? "raise --memory"
                       : device_->is_gpu() ? "that is all of the GPU's free memory, so free some or use --backend cpu"
                                           : "raise --memory, or start fewer ranks on each host";
  throw InputError("not enough memory for {}: a rank needs {} and has {}; {}", purpose,
                   format_bytes(bytes + device_->allocated()), format_bytes(memory_), remedy);
}

}  // namespace rankfold
