// Holds every limb to a sum in Boost's unbounded integers.

#include "kernels/dot/dot.hpp"

#include <boost/multiprecision/cpp_int.hpp>

#include <cmath>
#include <random>
#include <vector>

#include "core/buffer.hpp"
#include "support/devices.hpp"

namespace rankfold::dot {
namespace {

using Big = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
using Limbs = std::vector<std::int64_t>;

struct Array {
  DType dtype;
  std::vector<std::uint8_t> bytes;

  Index size() const { return static_cast<Index>(bytes.size()) / size_of(dtype); }

  // A long double holds every value of every type.
  long double operator[](Index i) const {
    return visit(dtype, [&]<class T>(T value) -> long double {
      std::memcpy(&value, bytes.data() + i * sizeof(T), sizeof(T));
      return static_cast<std::conditional_t<std::is_integral_v<T>, T, double>>(value);
    });
  }
};

template <class T>
Array array_of(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return {dtype_of<T>, {first, first + values.size() * sizeof(T)}};
}

// Every bit pattern is as likely: floats span their whole range, and some are subnormal, infinite or NaN.
Array random_bits(DType dtype, Index count, std::mt19937_64& random) {
  Array array{dtype, std::vector<std::uint8_t>(count * size_of(dtype))};
  for (std::uint8_t& byte : array.bytes) byte = random();
  return array;
}

// Normal values times powers of two within `spread` of 2^centre, with some zeros.
template <class Real>
Array random_floats(Index count, int centre, int spread, std::mt19937_64& random) {
  std::normal_distribution<double> normal;
  std::uniform_int_distribution exponent(centre - spread, centre + spread);
  std::vector<Real> values(count);
  for (Real& value : values) value = random() % 16 == 0 ? 0 : std::ldexp(normal(random), exponent(random));
  return array_of(values);
}

Limbs reference(const Array& a, const Array& b) {
  Limbs limbs(exact::limb_count);
  Big sum = 0;
  for (Index i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      const long double product = a[i] * b[i];
      ++limbs[product > 0   ? exact::positive_infinity_limb
              : product < 0 ? exact::negative_infinity_limb
                            : exact::nan_limb];
      continue;
    }
    Big term = 1;
    int shift = (exact::units_digit + 4) * exact::digit_bits;
    for (const long double factor : {a[i], b[i]}) {
      int exponent = 0;
      term *= static_cast<std::uint64_t>(std::ldexp(std::frexp(std::fabs(factor), &exponent), 64));
      shift += exponent - 64;
    }
    term = (term << shift) >> 4 * exact::digit_bits;
    sum += (a[i] < 0) != (b[i] < 0) ? -term : term;
  }
  for (int i = 0; i < exact::digit_count - 1; ++i) {
    limbs[i] = static_cast<std::int64_t>(sum & exact::digit_mask);
    sum = (sum - limbs[i]) / (exact::digit_mask + 1);
  }
  limbs[exact::digit_count - 1] = static_cast<std::int64_t>(sum);
  return limbs;
}

class Dot : public test::OnEachDevice {
 protected:
  // In two calls, the second of which starts at element `cut`.
  static Limbs computed(const Array& a, const Array& b, Index cut = 0) {
    const Buffer x(device(), a.bytes);
    const Buffer y(device(), b.bytes);
    auto limbs = Buffer<std::int64_t>::zeros(device(), exact::limb_count);
    for (const Range part : {Range{0, cut}, Range{cut, a.size()}}) {
      const Operand from_a{x.data() + part.begin * size_of(a.dtype), a.dtype};
      const Operand from_b{y.data() + part.begin * size_of(b.dtype), b.dtype};
      dispatch(device(), [&](const auto& on) { accumulate(on, from_a, from_b, part.size(), limbs.data()); });
    }
    return limbs.download();
  }

  static double value(const Array& a, const Array& b) { return exact::to_double(exact::from_limbs(computed(a, b))); }
};
RANKFOLD_ON_EACH_DEVICE(Dot);

TEST_P(Dot, EveryPairOfTypes) {
  std::mt19937_64 random(1);
  for (const DType first : all_dtypes) {
    for (const DType second : all_dtypes) {
      const Index count = first == second ? 17001 : 1100;
      const Array a = random_bits(first, count, random);
      const Array b = random_bits(second, count, random);
      ASSERT_EQ(computed(a, b), reference(a, b)) << name_of(first) << " with " << name_of(second);
    }
  }
}

TEST_P(Dot, AnySizeCutAnywhere) {
  std::mt19937_64 random(2);
  for (const Index count : {0, 1, 2, 255, 1023, 1024, 1025, 2047, 2048, 2049, 32769, 70001}) {
    const Array a = random_floats<float>(count, 0, 0, random);
    const Array b = random_floats<float>(count, 0, 0, random);
    const Limbs expected = reference(a, b);
    EXPECT_EQ(computed(a, b), expected) << count;
    EXPECT_EQ(computed(a, b, count / 3), expected) << count;
  }
}

TEST_P(Dot, AnyMagnitudeAndSpread) {
  std::mt19937_64 random(3);
  for (const int spread : {0, 12, 60}) {
    for (const int centre : {-1060, -540, -480, -450, -425, 0, 450, 510, 950}) {
      const Array a = random_floats<double>(3000, centre, spread, random);
      const Array b = random_floats<double>(3000, centre, spread, random);
      EXPECT_EQ(computed(a, b), reference(a, b)) << centre << " " << spread;
    }
    for (const int centre : {-140, 0, 60}) {
      const Array a = random_floats<float>(5000, centre, spread, random);
      EXPECT_EQ(computed(a, a), reference(a, a)) << centre << " " << spread;
    }
  }
}

TEST_P(Dot, OneStrangerAmongOrdinaryValues) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const float stranger : {1e-45F, -1e-20F, 3e38F, infinity, -infinity, quiet_nan<float>()}) {
    for (const float partner : {0.0F, 1e-45F, 1.1F}) {
      std::vector a(3000, 0.7F);
      std::vector b(3000, -1.3F);
      a[1234] = stranger;
      b[1234] = partner;
      EXPECT_EQ(computed(array_of(a), array_of(b)), reference(array_of(a), array_of(b))) << stranger << " " << partner;
    }
  }
}

TEST_P(Dot, WideIntegersOfEverySizeWithFloats) {
  std::mt19937_64 random(4);
  std::vector<std::int64_t> integers{(Index{1} << 53) - 1, Index{1} << 53, (Index{1} << 53) + 1, -(Index{1} << 53) - 1};
  while (integers.size() < 3000) integers.push_back(static_cast<std::int64_t>(random()) >> random() % 64);
  const Array a = array_of(integers);
  const Array b = random_floats<double>(a.size(), 0, 3, random);
  EXPECT_EQ(computed(a, b), reference(a, b));
}

TEST_P(Dot, PartialSumsOfExtremeValuesDoNotOverflow) {
  constexpr Index count = 1 << 17;
  const Array bytes = array_of(std::vector<std::uint8_t>(count, 255));
  EXPECT_EQ(value(bytes, bytes), 255.0 * 255 * count);
  const Array words = array_of(std::vector<std::uint16_t>(count, 65535));
  EXPECT_EQ(value(words, words), 65535.0 * 65535 * count);
  const Array longs = array_of(std::vector(count, std::numeric_limits<std::int64_t>::min()));
  EXPECT_EQ(value(longs, longs), 0x1p126 * count);
  const Array under_two = array_of(std::vector(count, 2 - 0x1p-52));
  EXPECT_EQ(value(under_two, array_of(std::vector(count, -1.0))), (0x1p-52 - 2) * count);
}

TEST_P(Dot, CountsTwoToThe29Ones) {
  Buffer<float> values(device(), 1 << 26);
  const std::vector some(1 << 20, 1.0F);
  for (Index i = 0; i < values.size(); i += 1 << 20) device().upload(values.data() + i, some.data(), 4 << 20);
  const Operand tile{values.data(), DType::float32};
  auto limbs = Buffer<std::int64_t>::zeros(device(), exact::limb_count);
  for (Index done = 0; done < 1 << 29; done += values.size()) {
    dispatch(device(), [&](const auto& on) { accumulate(on, tile, tile, values.size(), limbs.data()); });
  }
  EXPECT_EQ(exact::to_double(exact::from_limbs(limbs.download())), 536870912);
}

TEST_P(Dot, WithOnesIsASum) {
  std::mt19937_64 random(5);
  for (const DType dtype : all_dtypes) {
    const Array a = random_bits(dtype, 3000, random);
    const Buffer values(device(), a.bytes);
    auto limbs = Buffer<std::int64_t>::zeros(device(), exact::limb_count);
    dispatch(device(), [&](const auto& on) { accumulate(on, {values.data(), dtype}, ones, a.size(), limbs.data()); });
    EXPECT_EQ(limbs.download(), reference(a, array_of(std::vector(a.size(), 1.0)))) << name_of(dtype);
  }
}

}  // namespace
}  // namespace rankfold::dot
