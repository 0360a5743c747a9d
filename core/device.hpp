#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/index.hpp"

struct CUstream_st;  // cudaStream_t points to one

namespace rankfold {

inline constexpr bool built_with_cuda = RANKFOLD_WITH_CUDA;

/// Every allocation on a device starts at a multiple of this.
inline constexpr Index device_alignment = 256;
/// Every tile does, which may be part of a caller's array. It is the widest load of a GPU.
inline constexpr Index tile_alignment = 16;

/// One thread's way to move data between host code and a device's memory, alongside the device's own work.
class StagingChannel {
 public:
  virtual ~StagingChannel() = default;
  /// Writes the `part` of the bytes that it is given to `host`.
  using Producer = std::function<void(Range part, std::byte* host)>;

  /// Lets `produce` write `bytes`, at most the channel's capacity, which are at `destination` after the device's next
  /// `finish_fills`. If they are `divisible`, it may be asked for them in parts that start at multiples of
  /// device_alignment.
  virtual void fill(std::byte* destination, Index bytes, bool divisible, const Producer& produce) = 0;
  /// Lets `consume` read the `bytes`, at most the channel's capacity, at `source`.
  virtual void drain(const std::byte* source, Index bytes, const std::function<void(const std::byte*)>& consume) = 0;
};

/// Where kernels run and their data lives. Work is done in the order in which it is asked for, but on a GPU only
/// `upload`, `download` and `synchronize` wait for it.
class Device : NonCopyable {
 public:
  virtual ~Device() = default;

  virtual bool is_gpu() const = 0;
  /// How many host threads may be used.
  int threads() const { return threads_; }

  virtual void upload(void* destination, const void* host_source, Index bytes) const = 0;
  virtual void download(void* host_destination, const void* source, Index bytes) const = 0;
  virtual void copy(void* destination, const void* source, Index bytes) const = 0;
  virtual void set_bytes(void* destination, int value, Index bytes) const = 0;
  virtual void synchronize() const = 0;
  /// At the end of a job: waits for any work that is left, and frees what is cached beyond most_cached_bytes.
  virtual void settle() const {}
  virtual std::unique_ptr<StagingChannel> open_channel(Index capacity) const = 0;
  /// Waits for the bytes of every fill that has returned, in any channel.
  virtual void finish_fills() const = 0;

  /// Downloads values into a new vector.
  template <class T>
  std::vector<T> fetch(const T* source, Index count) const {
    std::vector<T> values(count);
    if (count > 0) download(values.data(), source, count * Index{sizeof(T)});
    return values;
  }

  /// Memory that may outlive the device and be freed on any thread. It does not count as allocated.
  virtual std::shared_ptr<std::byte> allocate_lasting(Index bytes) const = 0;

  /// The bytes that live Buffers hold.
  Index allocated() const { return allocated_; }
  /// The most that they have held since the last call.
  Index take_most_allocated() const { return most_allocated_.exchange(allocated_); }

 protected:
  explicit Device(int threads) : threads_(threads) {}

 private:
  template <class T>
  friend class Buffer;
  virtual void* allocate(Index bytes) const = 0;
  virtual void release(void* memory, Index bytes) const noexcept = 0;

  int threads_;
  mutable std::atomic<Index> allocated_ = 0, most_allocated_ = 0;
};

class Cpu final : public Device {
 public:
  explicit Cpu(int threads) : Device(threads) {}

  bool is_gpu() const override { return false; }
  void upload(void* destination, const void* host_source, Index bytes) const override;
  void download(void* host_destination, const void* source, Index bytes) const override;
  void copy(void* destination, const void* source, Index bytes) const override;
  void set_bytes(void* destination, int value, Index bytes) const override;
  void synchronize() const override {}
  std::unique_ptr<StagingChannel> open_channel(Index capacity) const override;
  void finish_fills() const override {}
  std::shared_ptr<std::byte> allocate_lasting(Index bytes) const override;

 private:
  void* allocate(Index bytes) const override;
  void release(void* memory, Index bytes) const noexcept override;
};

struct GpuInfo {
  int ordinal = 0;
  std::string name;
  std::string uuid;
  std::string pci_address;     ///< as sysfs names it
  int compute_capability = 0;  ///< 90 for sm_90
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  ///< the most that a kernel can opt in to
};

/// A CUDA device, made current for the thread that opened it. Kernels launch on `stream()`.
class Gpu : public Device {
 public:
  bool is_gpu() const final { return true; }
  virtual CUstream_st* stream() const = 0;
  virtual const GpuInfo& info() const = 0;
  /// What Buffers could still take.
  virtual Index free_memory() const = 0;

  /// Copies `runs` runs of `bytes`, in the stream's order. Either side may be host memory.
  virtual void copy_runs(void* destination, Index destination_pitch, const void* source, Index source_pitch,
                         Index bytes, Index runs) const = 0;

  /// Host memory that the GPU reaches at the link's full speed.
  virtual std::shared_ptr<std::byte> allocate_pinned(Index bytes) const = 0;
  /// To or from such memory. It waits for the copy, but not for any kernel.
  virtual void copy_beside_kernels(void* destination, const void* source, Index bytes) const = 0;
  /// Works on a caller's stream from now on or, with none, on its own. Call it while no Buffer lives.
  virtual void borrow(std::optional<CUstream_st*> stream) = 0;

 protected:
  using Device::Device;
};

struct GpuSearch {
  std::vector<GpuInfo> usable;
  std::string why_none;  ///< with the remedy, if `usable` is empty
};

/// What a GPU is set up for. Caching its memory makes each job shorter, but the first one longer.
enum class Workload { few_jobs, many_jobs };

const GpuSearch& find_gpus();
std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, int threads, Workload workload = Workload::few_jobs);

/// The ordinal of the calling thread's current GPU, if that is usable.
std::optional<int> current_gpu();

/// Makes a GPU current for the calling thread, and afterwards whatever was current before, be it nothing.
class CurrentGpu : NonCopyable {
 public:
  explicit CurrentGpu(int ordinal);
  ~CurrentGpu();

 private:
  [[maybe_unused]] void* earlier_ = nullptr;
};

/// How much of a GPU's memory stays with the process between jobs, so that the next need not ask the driver.
inline constexpr Index most_cached_bytes = gibibyte;
void release_cached_memory();

/// Calls `body` with the device as a Cpu or a Gpu, to pick a kernel's overload. A build without CUDA never names the
/// Gpu one: `dispatch(device, [&](const auto& on) { histogram::count(on, ...); })`.
template <class Body>
decltype(auto) dispatch(const Device& device, Body&& body) {
  if constexpr (built_with_cuda) {
    if (device.is_gpu()) return body(static_cast<const Gpu&>(device));
  }
  return body(static_cast<const Cpu&>(device));
}

}  // namespace rankfold
