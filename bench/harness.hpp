#pragma once

// What the kernel benchmarks share. Each defines `run`, checks a result, and then times it with the data on the GPU.
//
//     bench_NAME [--json] [--only TEXT] [--SETTING VALUE]...

#include <functional>
#include <map>
#include <string>

#include "core/buffer.hpp"
#include "core/gpu/cuda_launch.cuh"

namespace rankfold::bench {

/// How much a case does, so that its time can be shown as a rate: {bytes, "GB/s"} or {values, "G/s"}.
struct Work {
  double amount = 0;
  std::string giga_unit;
};

class Bench {
 public:
  Bench(const Gpu& gpu, std::map<std::string, std::string> settings) : gpu_(gpu), settings_(std::move(settings)) {}

  const Gpu& gpu() const { return gpu_; }
  /// Whether --only leaves this case in.
  bool wants(const std::string& name) const;
  /// The value of --`name`.
  double setting(const std::string& name, double fallback) const;

  /// Times `launch` with events on the GPU's stream, after a warm-up, and prints the median. `who` is "rankfold" or a
  /// peer. Returns the seconds.
  double time(const std::string& name, const std::string& who, const Work& work,
              const std::function<void()>& launch) const;

 private:
  const Gpu& gpu_;
  std::map<std::string, std::string> settings_;
};

/// Ends the benchmark with an error unless the result is `right`.
void verify(bool right, const std::string& name);

void run(const Bench& bench);

#ifdef __CUDACC__
/// 64 random bits that depend on the seed and the index alone: the SplitMix64 generator.
RANKFOLD_HD std::uint64_t random_bits(std::uint64_t seed, Index index) {
  std::uint64_t x = seed * 0xd1342543de82ef95 + (index + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// In (0, 1).
RANKFOLD_HD double random_uniform(std::uint64_t seed, Index index) {
  return (static_cast<double>(random_bits(seed, index) >> 12) + 0.5) * 0x1p-52;
}

__device__ inline double random_normal(std::uint64_t seed, Index index) {
  return normcdfinv(random_uniform(seed, index));
}

template <class T, class Value>
__global__ void tabulate_kernel(T* values, Index count, Value value) {
  const Index stride = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) values[i] = value(i);
}

/// A buffer filled on the GPU: `tabulate<float>(gpu, n, [] __device__(Index i) { return random_normal(1, i); })`.
template <class T, class Value>
Buffer<T> tabulate(const Gpu& gpu, Index count, Value value) {
  Buffer<T> buffer(gpu, count);
  launch(gpu, "tabulate", tabulate_kernel<T, Value>, {gpu.info().multiprocessors * 8, 256}, buffer.data(), count,
         value);
  return buffer;
}
#endif

}  // namespace rankfold::bench
