#include "core/device.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace rankfold {
namespace {

constexpr Index huge_page = 2 * mebibyte;

class DirectChannel final : public StagingChannel {
 public:
  void fill(std::byte* destination, Index bytes, bool, const Producer& produce) override {
    produce({0, bytes}, destination);
  }
  void drain(const std::byte* source, Index, const std::function<void(const std::byte*)>& consume) override {
    consume(source);
  }
};

}  // namespace

void Cpu::upload(void* destination, const void* host_source, Index bytes) const {
  copy(destination, host_source, bytes);
}

void Cpu::download(void* host_destination, const void* source, Index bytes) const {
  copy(host_destination, source, bytes);
}

void Cpu::copy(void* destination, const void* source, Index bytes) const {
  if (bytes > 0) std::memcpy(destination, source, bytes);
}

void Cpu::set_bytes(void* destination, int value, Index bytes) const {
  if (bytes > 0) std::memset(destination, value, bytes);
}

std::unique_ptr<StagingChannel> Cpu::open_channel(Index) const { return std::make_unique<DirectChannel>(); }

void* Cpu::allocate(Index bytes) const {
  const bool large = bytes >= 2 * huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? huge_page : device_alignment, bytes) != 0) {
    throw RunError("out of host memory when asking for {}; lower {}", format_bytes(bytes), mention("memory"));
  }
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void Cpu::release(void* memory, Index /*bytes*/) const noexcept { std::free(memory); }

std::shared_ptr<std::byte> Cpu::allocate_lasting(Index bytes) const {
  return {static_cast<std::byte*>(allocate(bytes)), std::free};
}

#if !RANKFOLD_WITH_CUDA
const GpuSearch& find_gpus() {
  static const GpuSearch none{{}, "this build has no CUDA; install the CUDA toolkit, 12 or later, and build again"};
  return none;
}

std::optional<int> current_gpu() { return std::nullopt; }
CurrentGpu::CurrentGpu(int /*ordinal*/) {}
CurrentGpu::~CurrentGpu() {}  // NOLINT(modernize-use-equals-default,performance-trivially-destructible): as with CUDA
void release_cached_memory() {}

std::unique_ptr<Gpu> open_gpu(const GpuInfo&, int, Workload) { throw RunError("{}", find_gpus().why_none); }
#endif

}  // namespace rankfold
