// Addition beside a device copy. Every byte read or written counts.

#include <string>
#include <vector>

#include "bench/harness.hpp"
#include "kernels/add/add.hpp"

namespace rankfold::bench {
namespace {

constexpr Index checked_count = 1 << 20;

// The end of an array of `count` elements.
std::vector<char> last_part(const Gpu& gpu, const void* data, DType dtype, Index count) {
  return gpu.fetch(static_cast<const char*>(data) + (count - checked_count) * size_of(dtype),
                   checked_count * size_of(dtype));
}

void measure(const Bench& bench, add::Operand a, add::Operand b, Buffer<std::uint64_t>& sums) {
  const Gpu& gpu = bench.gpu();
  const std::string name = "add " + std::string(name_of(a.dtype)) + " and " + std::string(name_of(b.dtype));
  if (!bench.wants(name)) return;
  const DType result = promoted(a.dtype, b.dtype);
  const Index count = sums.bytes() / size_of(result);
  const auto launch = [&] { add::add(gpu, a, b, count, sums.data()); };
  launch();
  std::vector<char> expected(checked_count * size_of(result));
  add::add(Cpu(1), {last_part(gpu, a.data, a.dtype, count).data(), a.dtype},
           {last_part(gpu, b.data, b.dtype, count).data(), b.dtype}, checked_count, expected.data());
  verify(last_part(gpu, sums.data(), result, count) == expected, name);
  bench.time(name, "rankfold", {1.0 * count * (size_of(a.dtype) + size_of(b.dtype) + size_of(result)), "GB/s"}, launch);
  if (a.dtype == DType::float32 && b.dtype == DType::float32) {
    bench.time(name, "device copy", {2.0 * sums.bytes(), "GB/s"}, [&] { gpu.copy(sums.data(), a.data, sums.bytes()); });
  }
}

Buffer<std::uint64_t> random_words(const Gpu& gpu, Index count, int seed) {
  return tabulate<std::uint64_t>(gpu, count, [=] __device__(Index i) { return random_bits(seed, i); });
}

}  // namespace

void run(const Bench& bench) {
  using enum DType;
  constexpr Index words = 2 * gibibyte / sizeof(std::uint64_t);
  const auto a = random_words(bench.gpu(), words, 1);
  const auto b = random_words(bench.gpu(), words, 2);
  Buffer<std::uint64_t> sums(bench.gpu(), words);
  for (const DType dtype : {float32, float64, float16, int8, int64})
    measure(bench, {a.data(), dtype}, {b.data(), dtype}, sums);
  measure(bench, {a.data(), int16}, {b.data(), float32}, sums);
}

}  // namespace rankfold::bench
