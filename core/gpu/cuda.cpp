#include "core/gpu/cuda.hpp"

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "core/gpu/cuda_mailbox.hpp"
#include "core/gpu/cuda_pool.hpp"
#include "core/shape.hpp"
#include "core/shared_library.hpp"

namespace rankfold {
namespace {

constexpr int least_compute_capability = 75;
// Even the pool takes some microseconds, which shows in a short job. So a few small blocks skip it.
constexpr Index largest_spare_bytes = 256 * kibibyte;
constexpr std::size_t most_spare_blocks = 8;

class CudaGpu final : public Gpu {
 public:
  CudaGpu(const GpuInfo& info, int threads, Workload workload)
      : Gpu(threads),
        info_(info),
        pool_(workload == Workload::many_jobs ? MemoryPool::of(info.ordinal) : MemoryPool::none()) {
    if (workload == Workload::many_jobs) mailbox_.emplace();
    spare_.reserve(most_spare_blocks + 1);
  }

  ~CudaGpu() override {
    for (const Block& block : spare_) pool_.release(block.memory, stream_.get());
    cudaStreamSynchronize(stream_.get());
  }

  CUstream_st* stream() const override {
    may_be_busy_ = true;
    return borrowed_.value_or(stream_.get());
  }
  const GpuInfo& info() const override { return info_; }

  Index free_memory() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
    return static_cast<Index>(free) + pool_.cached();
  }

  void upload(void* destination, const void* host_source, Index bytes) const override {
    copy_and_wait(destination, host_source, bytes, cudaMemcpyHostToDevice);
  }

  void download(void* host_destination, const void* source, Index bytes) const override {
    if (!mailbox_ || !Mailbox::takes(source, bytes))
      return copy_and_wait(host_destination, source, bytes, cudaMemcpyDeviceToHost);
    mailbox_->fetch(*this, host_destination, source, bytes);
    may_be_busy_ = false;
  }

  void copy(void* destination, const void* source, Index bytes) const override {
    if (bytes <= 0) return;
    check_cuda(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToDevice, stream()), "copying on the GPU");
  }

  void copy_runs(void* destination, Index destination_pitch, const void* source, Index source_pitch, Index bytes,
                 Index runs) const override {
    constexpr const char* doing = "copying an array";
    if (bytes == 0) return;
    if (runs > 1 && std::max(destination_pitch, source_pitch) <= std::numeric_limits<int>::max()) {
      return check_cuda(cudaMemcpy2DAsync(destination, destination_pitch, source, source_pitch, bytes, runs,
                                          cudaMemcpyDefault, stream()),
                        doing);
    }
    for (Index run = 0; run < runs; ++run) {
      check_cuda(cudaMemcpyAsync(static_cast<std::byte*>(destination) + run * destination_pitch,
                                 static_cast<const std::byte*>(source) + run * source_pitch, bytes, cudaMemcpyDefault,
                                 stream()),
                 doing);
    }
  }

  void set_bytes(void* destination, int value, Index bytes) const override {
    if (bytes > 0) check_cuda(cudaMemsetAsync(destination, value, bytes, stream()), "filling GPU memory");
  }

  void synchronize() const override {
    check_cuda(cudaStreamSynchronize(stream()), "waiting for the GPU");
    may_be_busy_ = false;
  }

  std::unique_ptr<StagingChannel> open_channel(Index capacity) const override {
    return open_pinned_channel(info_.ordinal, uploads_.get(), downloads_.get(), capacity);
  }

  std::shared_ptr<std::byte> allocate_pinned(Index bytes) const override {
    void* memory = nullptr;
    check_cuda(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), "pinning host memory");
    return {static_cast<std::byte*>(memory), cudaFreeHost};
  }

  void copy_beside_kernels(void* destination, const void* source, Index bytes) const override {
    check_cuda(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, downloads_.get()), "staging a message");
    check_cuda(cudaStreamSynchronize(downloads_.get()), "staging a message");
  }

  void finish_fills() const override { wait_for_queued(uploads_.get()); }

  void borrow(std::optional<CUstream_st*> stream) override { borrowed_ = stream; }

  void settle() const override {
    if (may_be_busy_ || pool_.cached() > most_cached_bytes) synchronize();
    pool_.trim(most_cached_bytes);
  }

  std::shared_ptr<std::byte> allocate_lasting(Index bytes) const override {
    void* memory = nullptr;
    if (!found_room(cudaMalloc(&memory, bytes))) {
      synchronize();
      MemoryPool::trim_all();
      if (!found_room(cudaMalloc(&memory, bytes))) reject_allocation(bytes);
    }
    return {static_cast<std::byte*>(memory), [ordinal = info_.ordinal](void* block) {
              try {
                const CurrentGpu current(ordinal);
                cudaFree(block);
              } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): CUDA has ended, and the memory with it
              }
            }};
  }

 private:
  struct Block {
    void* memory;
    Index bytes;
  };

  void copy_and_wait(void* destination, const void* source, Index bytes, cudaMemcpyKind kind) const {
    if (bytes > 0)
      check_cuda(cudaMemcpyAsync(destination, source, bytes, kind, stream()), "copying to or from the GPU");
    synchronize();
  }

  void* allocate(Index bytes) const override {
    if (const auto spare = std::ranges::find(spare_, bytes, &Block::bytes); spare != spare_.end()) {
      void* memory = spare->memory;
      spare_.erase(spare);
      return memory;
    }
    void* memory = pool_.allocate(bytes, stream());
    if (!memory) reject_allocation(bytes);
    return memory;
  }

  void release(void* memory, Index bytes) const noexcept override {
    if (bytes > largest_spare_bytes) return pool_.release(memory, stream());
    spare_.push_back({memory, bytes});
    if (spare_.size() <= most_spare_blocks) return;
    pool_.release(spare_.front().memory, stream());
    spare_.erase(spare_.begin());
  }

  [[noreturn]] void reject_allocation(Index bytes) const {
    throw RunError("out of GPU memory: {} more is needed, and {} is free on the {}; lower {}", format_bytes(bytes),
                   format_bytes(free_memory()), info_.name, mention("memory"));
  }

  GpuInfo info_;
  Stream stream_ = open_stream(info_.ordinal);
  std::optional<cudaStream_t> borrowed_;
  mutable std::atomic<bool> may_be_busy_ = false;
  mutable std::vector<Block> spare_;
  MemoryPool& pool_;
  mutable std::optional<Mailbox> mailbox_;
  // Channels share these. Small copies from many streams leave gaps on the link.
  Stream uploads_ = open_stream(info_.ordinal);
  Stream downloads_ = open_stream(info_.ordinal);
};

GpuInfo describe(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  std::string uuid;
  for (const char byte : properties.uuid.bytes) uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {.ordinal = ordinal,
          .name = properties.name,
          .uuid = uuid,
          .pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID,
                                     properties.pciDeviceID),
          .compute_capability = properties.major * 10 + properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .shared_bytes_per_block = static_cast<int>(properties.sharedMemPerBlockOptin)};
}

std::string older_driver_remedy() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return fmt::format("update the driver, or build again with CUDACXX naming the nvcc of CUDA {}.{} or earlier",
                     driver / 1000, driver % 1000 / 10);
}

std::string remedy_for(cudaError_t result) {
  switch (result) {
    case cudaErrorNoKernelImageForDevice:
      return "; build again on this machine, or with this GPU in CUDAARCHS";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return "; the driver is older than the toolkit, so build with this GPU in CUDAARCHS, or " + older_driver_remedy();
    case cudaErrorMemoryAllocation:
      return fmt::format("; lower {}, or free the GPU", mention("memory"));
    default:
      return {};
  }
}

std::string explain_no_gpu(cudaError_t result) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  if (result == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}, and this build needs {}; {}", driver / 1000,
                       CUDART_VERSION / 1000, older_driver_remedy());
  }
  if (result == cudaErrorNoDevice) return "no GPU is visible; check CUDA_VISIBLE_DEVICES and the job's GPU request";
  return fmt::format("CUDA did not start: {}", cudaGetErrorString(result));
}

GpuSearch search_for_gpus() {
  int count = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess || count == 0) {
    return {{}, explain_no_gpu(result == cudaSuccess ? cudaErrorNoDevice : result)};
  }
  GpuSearch search;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const GpuInfo info = describe(ordinal);
    if (info.compute_capability >= least_compute_capability) {
      search.usable.push_back(info);
    } else {
      search.why_none = fmt::format("the {} is sm_{}, and rankfold needs sm_{} or later", info.name,
                                    info.compute_capability, least_compute_capability);
    }
  }
  return search;
}

/// The driver's own calls. Going back through cudaSetDevice would start a GPU that the caller never used.
struct Contexts {
  SharedLibrary driver{"libcuda.so.1"};
  int (*current)(void**) = driver.function<int(void**)>("cuCtxGetCurrent");
  int (*make_current)(void*) = driver.function<int(void*)>("cuCtxSetCurrent");
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

}  // namespace

void check_cuda(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  throw RunError("CUDA failed in {}: {}{}", doing, cudaGetErrorString(result), remedy_for(result));
}

bool found_room(cudaError_t result) {
  if (result != cudaErrorMemoryAllocation) check_cuda(result, "allocating GPU memory");
  if (result != cudaSuccess) cudaGetLastError();  // or the next launch would report it again
  return result == cudaSuccess;
}

Stream open_stream(int ordinal) {
  check_cuda(cudaSetDevice(ordinal), "starting the GPU");
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting the GPU");
  return {stream, cudaStreamDestroy};
}

const GpuSearch& find_gpus() {
  static const GpuSearch search = search_for_gpus();
  return search;
}

std::optional<int> current_gpu() {
  const std::vector<GpuInfo>& usable = find_gpus().usable;
  int ordinal = 0;
  if (usable.empty() || cudaGetDevice(&ordinal) != cudaSuccess) return std::nullopt;
  return std::ranges::count(usable, ordinal, &GpuInfo::ordinal) > 0 ? std::optional(ordinal) : std::nullopt;
}

CurrentGpu::CurrentGpu(int ordinal) {
  contexts().current(&earlier_);
  check_cuda(cudaSetDevice(ordinal), "starting the GPU");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver
CurrentGpu::~CurrentGpu() { contexts().make_current(earlier_); }

void release_cached_memory() { MemoryPool::trim_all(); }

std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, int threads, Workload workload) {
  return std::make_unique<CudaGpu>(info, threads, workload);
}

}  // namespace rankfold
