#include "kernels/add/add.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "core/buffer.hpp"
#include "support/devices.hpp"

namespace rankfold::add {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes random_bytes(Index count, std::mt19937_64& random) {
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = random();
  return bytes;
}

// A long double holds every value of every type.
long double element(const Bytes& bytes, DType dtype, Index i) {
  return visit(dtype, [&]<class T>(T value) -> long double {
    std::memcpy(&value, bytes.data() + i * sizeof(T), sizeof(T));
    return static_cast<std::conditional_t<std::is_integral_v<T>, T, double>>(value);
  });
}

// The sum's bits are the low ones of the result.
std::uint64_t reference(long double a, long double b, DType result) {
  if (!is_float(result)) return static_cast<std::uint64_t>(static_cast<__int128_t>(a) + static_cast<__int128_t>(b));
  const double sum = static_cast<double>(a) + static_cast<double>(b);
  if (result == DType::float64) return std::isnan(sum) ? 0x7ff8000000000000 : bits_as<std::uint64_t>(sum);
  if (result == DType::float32) return std::isnan(sum) ? 0x7fc00000 : bits_as<std::uint32_t>(static_cast<float>(sum));
  return std::isnan(sum) ? 0x7e00 : Half::from(static_cast<float>(sum)).bits;
}

class Add : public test::OnEachDevice {
 protected:
  // Adds `elements` of arrays that go on a little further, and checks that nothing else is written.
  static void check(DType first, DType second, Range elements) {
    std::mt19937_64 random(elements.end);
    const DType result = promoted(first, second);
    const Bytes a = random_bytes((elements.end + 3) * size_of(first), random);
    const Bytes b = random_bytes((elements.end + 3) * size_of(second), random);
    Bytes expected = random_bytes((elements.end + 3) * size_of(result), random);
    const Buffer x(device(), a);
    const Buffer y(device(), b);
    Buffer sums(device(), expected);
    dispatch(device(), [&](const auto& on) {
      add(on, {x.data() + elements.begin * size_of(first), first},
          {y.data() + elements.begin * size_of(second), second}, elements.size(),
          sums.data() + elements.begin * size_of(result));
    });
    for (Index i = elements.begin; i < elements.end; ++i) {
      const std::uint64_t sum = reference(element(a, first, i), element(b, second, i), result);
      std::memcpy(&expected[i * size_of(result)], &sum, size_of(result));
    }
    EXPECT_TRUE(sums.download() == expected) << name_of(first) << " + " << name_of(second) << ", " << elements.end;
  }
};
RANKFOLD_ON_EACH_DEVICE(Add);

TEST_P(Add, EveryPairOfTypes) {
  for (const DType first : all_dtypes) {
    for (const DType second : all_dtypes) check(first, second, {0, 9001});
  }
}

TEST_P(Add, AnySizeAndAlignment) {
  for (const Index count : {0, 1, 1023, 1024, 1025, 4096, 65537, 300001}) {
    check(DType::float32, DType::float32, {0, count});
    check(DType::int8, DType::int8, {count % 3, count});
  }
}

}  // namespace
}  // namespace rankfold::add
