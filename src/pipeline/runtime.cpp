#include "pipeline/runtime.hpp"

#include <algorithm>
#include <bit>

#include "core/checks.hpp"
#include "core/cpu/simd.hpp"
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
constexpr int most_threads = 4096;

}  // namespace

void check(const Resources& resources) {
  if (resources.threads) require_within("threads", *resources.threads, 1, most_threads);
  if (resources.memory) require_within("memory", *resources.memory, kibibyte);
}

Runtime::JobScope::JobScope(Runtime& runtime, std::optional<CUstream_st*> stream) : runtime_(runtime) {
  runtime.stream_ = stream;
  runtime.nccl_was_busy_ = false;
  if (runtime.cpu_) return;
  runtime.memory_.reset();
  runtime.gpu();
  // Before any rank takes its part of a card, each learns how much there is.
  if (runtime.any_gpu_shared_) {
    try {
      runtime.world_.together([&] { runtime.memory(); });
    } catch (const Error&) {
      runtime.leave_gpu();
      throw;
    }
  }
}

Runtime::JobScope::~JobScope() {
  runtime_.leave_gpu();
  runtime_.nccl_claim_.reset();
}

Runtime::Runtime(comm::World& world, const Resources& resources, Workload workload)
    : world_(world), resources_(resources), workload_(workload) {
  check(resources);
  best_isa();  // so that a mistyped RANKFOLD_ISA is refused before any work
  const comm::HostShare host = comm::share_host(world_);
  open_device(host);
  open_transport();
  const int reader_threads = std::min(device().threads(), most_readers);
  const Index affordable =
      static_cast<Index>(std::bit_floor<std::uint64_t>(memory() / 4 / (reader_threads + writer_threads)));
  const Index piece_bytes = std::clamp(affordable, least_piece_bytes, most_piece_bytes);
  const comm::Cpus cpus =
      gpu_ ? host.cpus.near("/sys/bus/pci/devices/" + gpu_->info().pci_address, reader_threads) : host.cpus;
  readers_ = std::make_unique<Workers>(device(), reader_threads, piece_bytes, cpus);
  writers_ = std::make_unique<Workers>(device(), writer_threads, piece_bytes, cpus);
  leave_gpu();
}

Runtime::~Runtime() {
  try {
    if (gpu_) current_.emplace(gpu_->info().ordinal);  // it is the last member to go
  } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): CUDA has ended, and all that it held with it
  }
}

const Gpu& Runtime::gpu() {
  if (current_) return *gpu_;
  const GpuInfo& info =
      gpu_ ? gpu_->info() : comm::choose_gpu(resources_.device ? resources_.device : current_gpu(), 0);
  current_.emplace(info.ordinal);
  if (!gpu_) gpu_ = open_gpu(info, 1);
  gpu_->borrow(stream_);
  return *gpu_;
}

void Runtime::leave_gpu() noexcept {
  try {
    if (current_ && gpu_) gpu_->settle();
  } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): a job that succeeded has waited already
  }
  current_.reset();
}

void Runtime::open_device(const comm::HostShare& host) {
  if (host.starved) {
    remarks_.emplace_back(
        "each rank is bound to one core while others idle, which slows it; use rankfold-launch, "
        "`mpirun --bind-to none` or `srun --cpus-per-task`");
  }
  const int threads = resources_.threads.value_or(host.threads);
  const comm::GpuBinding binding = comm::bind_gpu(world_, resources_.backend != Backend::cpu, resources_.device);
  if (!binding.gpu) {
    if (resources_.backend == Backend::cuda) throw InputError("{}: {}", mention("backend", "cuda"), binding.why_none);
    if (resources_.backend == Backend::automatic) remarks_.push_back("using the CPU: " + binding.why_none);
    cpu_.emplace(threads);
    memory_ = resources_.memory.value_or(static_cast<double>(host.memory) * host_memory_share);
    return;
  }
  if (binding.idle_gpus > 0) {
    remarks_.push_back(
        fmt::format("{} more GPUs here are idle; start one rank for each, as rankfold-launch does", binding.idle_gpus));
  }
  current_.emplace(binding.gpu->ordinal);
  gpu_ = open_gpu(*binding.gpu, threads, workload_);
  gpu_sharers_ = binding.sharers;
  any_gpu_shared_ = binding.any_shared;
}

void Runtime::open_transport() {
  const bool demanded = resources_.transport == Transport::nccl;
  if (demanded && cpu_) {
    throw InputError("{} needs GPUs, and this run is on the CPU; use {}", mention("comm", "nccl"),
                     mention("comm", "mpi"));
  }
  mpi_ = comm::mpi_transport(world_, device());
  if (world_.size() == 1 || cpu_) return;
  // NCCL takes ranks with different NCCL_HOSTIDs for separate hosts, and then lets them share a card.
  const bool refused = any_gpu_shared_ && !std::getenv("NCCL_HOSTID");
  const bool declined = resources_.transport == Transport::mpi;
  for (const std::string& obstacle : world_.gather(declined  ? "another rank asks for MPI"
                                                   : refused ? "ranks share a GPU, which NCCL refuses"
                                                             : comm::why_no_nccl())) {
    if (obstacle.empty()) continue;
    if (demanded) throw InputError("{}: {}; use {}", mention("comm", "nccl"), obstacle, mention("comm", "mpi"));
    if (!declined) remarks_.push_back("merging through MPI: " + obstacle);
    return;
  }
  nccl_ = comm::nccl_transport(world_, *gpu_);
}

comm::Transport& Runtime::transport(comm::Traffic traffic) {
  const bool demanded = resources_.transport == Transport::nccl;
  if (nccl_ && !nccl_claim_ && !nccl_claim_.emplace(world_, demanded).granted()) {
    nccl_was_busy_ = true;
    remarks_.emplace_back("merging through MPI: another thread is using NCCL");
  }
  if (!nccl_ || nccl_was_busy_) return *mpi_;
  if (!rehearsed_.insert(traffic).second) return *nccl_;
  world_.barrier();  // so that no other failure is taken for NCCL's
  try {
    world_.together([&] { nccl_->rehearse(traffic); });
  } catch (const comm::SharedError& error) {
    if (demanded) throw;
    remarks_.push_back("merging through MPI: " + error.message());
    failed_nccl_ = std::move(nccl_);
  }
  return nccl_ ? *nccl_ : *mpi_;
}

io::Team Runtime::team() const {
  const auto join = [this](const std::vector<Index>& own) { return world_.join(own); };
  return {world_.rank(), world_.size(), device().threads(), join};
}

void Runtime::reset_volumes() {
  volumes_ = {};
  world_.counts() = {};
  device().take_most_allocated();
}

std::vector<Volumes> Runtime::gather_volumes() {
  volumes_.exchanged = world_.counts().exchanged;
  volumes_.received = volumes_.exchanged + world_.counts().received;
  volumes_.waits = world_.counts().waits;
  volumes_.held = device().take_most_allocated();
  std::vector<Volumes> all;
  for (const std::vector<Volumes>& one : world_.gather_values(std::vector{volumes_})) all.push_back(one.front());
  return all;
}

Index Runtime::memory() const {
  if (!memory_) {
    const auto available = static_cast<double>(gpu_->free_memory() + gpu_->allocated());
    const auto share = static_cast<Index>(available * gpu_memory_share / gpu_sharers_);
    memory_ = std::min(share, resources_.memory.value_or(share));
  }
  return *memory_;
}

void Runtime::require_memory(Index bytes, const std::string& purpose) const {
  if (bytes == 0 || bytes - overdraft <= memory_left()) return;
  const std::string remedy =
      resources_.memory == memory() ? "raise " + mention("memory")
      : cpu_                        ? fmt::format("raise {}, or start fewer ranks on each host", mention("memory"))
             : "that is all of the GPU's free memory, so free some or use " + mention("backend", "cpu");
  throw InputError("not enough memory for {}: a rank needs {} and has {}; {}", purpose,
                   format_bytes(bytes + device().allocated()), format_bytes(memory()), remedy);
}

}  // namespace rankfold
