// The exact dot product beside cuBLAS's rounded one, on 4 GiB of operands.

#include <cublas_v2.h>

#include <string>

#include "bench/harness.hpp"
#include "kernels/dot/dot.hpp"

namespace rankfold::bench {
namespace {

// A normal value, times a power of two within `spread` of 1.
template <class T>
Buffer<T> normal_values(const Gpu& gpu, Index count, int seed, int spread = 0) {
  return tabulate<T>(gpu, count, [=] __device__(Index i) {
    const int exponent = static_cast<int>(random_bits(seed + 100, i) % (2 * spread + 1)) - spread;
    return exact::widened<T>(ldexp(random_normal(seed, i), exponent));
  });
}

template <class T>
Buffer<T> random_integers(const Gpu& gpu, Index count, int seed) {
  return tabulate<T>(gpu, count, [=] __device__(Index i) { return static_cast<T>(random_bits(seed, i)); });
}

// The CPU sums a first part. The whole must be that, and the rest taken in a call that cuts it up differently.
void check(const Gpu& gpu, const std::string& name, dot::Operand a, dot::Operand b, Index count) {
  const Index part = std::min<Index>(count, 1 << 20);
  std::vector<std::int64_t> host_a(part);
  std::vector<std::int64_t> host_b(part);
  gpu.download(host_a.data(), a.data, part * size_of(a.dtype));
  gpu.download(host_b.data(), b.data, part * size_of(b.dtype));
  std::vector<std::int64_t> limbs(exact::limb_count);
  dot::accumulate(Cpu(1), {host_a.data(), a.dtype}, {host_b.data(), b.dtype}, part, limbs.data());
  const auto rest = [&](dot::Operand x) {
    return dot::Operand{static_cast<const char*>(x.data) + part * size_of(x.dtype), x.dtype};
  };
  Buffer in_parts(gpu, limbs);
  dot::accumulate(gpu, rest(a), rest(b), count - part, in_parts.data());
  auto whole = Buffer<std::int64_t>::zeros(gpu, exact::limb_count);
  dot::accumulate(gpu, a, b, count, whole.data());
  verify(whole.download() == in_parts.download(), name);
}

template <class T>
void time_cublas(const Bench& bench, const std::string& name, const Buffer<T>& a, const Buffer<T>& b) {
  constexpr cudaDataType type = sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;
  Buffer<T> result(bench.gpu(), 1);
  cublasHandle_t handle = nullptr;
  verify(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS, "starting cuBLAS");
  cublasSetStream(handle, bench.gpu().stream());
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  bench.time(name, "cuBLAS, inexact", {2.0 * a.bytes(), "GB/s"}, [&] {
    const auto status = cublasDotEx(handle, a.size(), a.data(), type, 1, b.data(), type, 1, result.data(), type, type);
    verify(status == CUBLAS_STATUS_SUCCESS, "cuBLAS");
  });
  cublasDestroy(handle);
}

template <class A, class B>
void measure(const Bench& bench, const std::string& name, const Buffer<A>& a, const Buffer<B>& b) {
  if (!bench.wants(name)) return;
  const dot::Operand x{a.data(), dtype_of<A>};
  const dot::Operand y{b.data(), dtype_of<B>};
  check(bench.gpu(), name, x, y, a.size());
  auto limbs = Buffer<std::int64_t>::zeros(bench.gpu(), exact::limb_count);
  bench.time(name, "rankfold", {1.0 * a.bytes() + b.bytes(), "GB/s"},
             [&] { dot::accumulate(bench.gpu(), x, y, a.size(), limbs.data()); });
}

template <class Real>
void measure_floats(const Bench& bench, Index bytes, int widest_spread) {
  const Gpu& gpu = bench.gpu();
  const Index count = bytes / sizeof(Real);
  for (const int spread : {0, 20, widest_spread}) {
    const std::string data = spread == 0 ? "normal" : "scaled within 2^" + std::to_string(spread);
    const std::string name = "dot " + std::string(name_of(dtype_of<Real>)) + ", " + data;
    const auto a = normal_values<Real>(gpu, count, 1, spread);
    const auto b = normal_values<Real>(gpu, count, 2, spread);
    measure(bench, name, a, b);
    if (spread == 0 && bench.wants(name)) time_cublas(bench, name, a, b);
  }
}

}  // namespace

void run(const Bench& bench) {
  const Gpu& gpu = bench.gpu();
  const auto bytes = static_cast<Index>(bench.setting("gibibytes", 4) * gibibyte / 2);
  measure_floats<float>(bench, bytes, 120);
  measure_floats<double>(bench, bytes, 1000);
  measure(bench, "dot float16", normal_values<Half>(gpu, bytes / 2, 1), normal_values<Half>(gpu, bytes / 2, 2));
  measure(bench, "dot int8", random_integers<std::int8_t>(gpu, bytes, 1), random_integers<std::int8_t>(gpu, bytes, 2));
  measure(bench, "dot int64", random_integers<Index>(gpu, bytes / 8, 1), random_integers<Index>(gpu, bytes / 8, 2));
  measure(bench, "dot float32 with float64", normal_values<float>(gpu, bytes / 6, 1),
          normal_values<double>(gpu, bytes / 6, 2));
}

}  // namespace rankfold::bench
