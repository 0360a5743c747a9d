#include <atomic>
#include <cmath>
#include <random>

#include "core/buffer.hpp"
#include "core/checks.hpp"
#include "core/cpu/parallel.hpp"
#include "core/dtype.hpp"
#include "core/error.hpp"
#include "core/math/magnitude.hpp"
#include "core/math/portable_math.hpp"
#include "core/shape.hpp"
#include "support/devices.hpp"

namespace rankfold {
namespace {

using Memory = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Memory);

TEST_P(Memory, IsCountedWhileABufferHoldsIt) {
  const Index before = device().allocated();
  Buffer<double> first(device(), std::vector{1.0, 2.0, 3.0});
  Buffer<double> second = std::move(first);
  EXPECT_EQ(second.download(), (std::vector{1.0, 2.0, 3.0}));
  EXPECT_EQ(device().allocated(), before + 24);
  second = {};
  EXPECT_EQ(device().allocated(), before);
}

TEST_P(Memory, RunningOutIsAnErrorThatLeavesTheDeviceUsable) {
  try {
    const Buffer<std::byte> vast(device(), Index{1} << 55);
    FAIL() << "32 PiB were allocated";
  } catch (const RunError& error) {
    EXPECT_NE(std::string(error.what()).find("lower memory"), std::string::npos);
  }
  EXPECT_EQ(Buffer<int>::zeros(device(), 2).download(), (std::vector{0, 0}));
}

TEST(DTypes, MatchTheirCppTypes) {
  for (const DType dtype : all_dtypes) {
    EXPECT_EQ(parse_dtype(name_of(dtype)), dtype);
    visit(dtype, [&]<class T>(T) {
      EXPECT_EQ(dtype_of<T>, dtype);
      EXPECT_EQ(size_of(dtype), sizeof(T));
      EXPECT_EQ(is_unsigned(dtype), name_of(dtype).starts_with("uint"));
    });
  }
}

TEST(Half, WidensExactlyAndRoundsTiesToEven) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const auto value_of = [](int pattern) {
      const int exponent = pattern >> 10;
      return std::ldexp(static_cast<float>((pattern & 0x3ff) + (exponent ? 0x400 : 0)), std::max(exponent, 1) - 25);
    };
    ASSERT_EQ(static_cast<float>(Half{static_cast<std::uint16_t>(bits)}), value_of(bits));
    ASSERT_EQ(Half::from(-value_of(bits)).bits, bits | 0x8000);
    const float tie = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(Half::from(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half::from(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(Half::from(std::nextafter(tie, 1e9F)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half{0xfc00}), -INFINITY);
  EXPECT_EQ(Half::from(-static_cast<float>(Half{0x7c01})).bits, 0x7e00);
}

TEST(PortableMath, AgreesWithTheMathsLibrary) {
  std::mt19937_64 generator(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int trial = 0; trial < 20000; ++trial) {
    const double x = std::exp2(uniform(generator) * (trial % 2 ? 1000 : 1));
    ASSERT_NEAR(portable::log(x), std::log(x), 1e-15 * std::abs(std::log(x)));
    const double turns = 3 * uniform(generator);
    const long double angle = 2 * std::acos(-1.0L) * turns;
    ASSERT_NEAR(portable::sin_turns(turns), std::sin(angle), 1e-15);
    ASSERT_NEAR(portable::cos_turns(turns), std::cos(angle), 1e-15);
  }
}

TEST(Shapes, TooLargeToCountAreRefused) {
  EXPECT_EQ(element_count({}, "x"), 1);
  EXPECT_EQ(element_count({Index{1} << 40, 0}, "x"), 0);
  EXPECT_THROW(element_count({Index{1} << 32, Index{1} << 32}, "x"), InputError);
  EXPECT_THROW(element_count({-2, -3}, "x"), InputError);
}

TEST(Suggestions, NameOnlyWhatIsNear) {
  const std::vector<std::string> names{"score", "histogram", "dot"};
  EXPECT_EQ(suggestion("socre", names), "; did you mean score?");
  EXPECT_EQ(suggestion("hist", names), "; did you mean histogram?");
  EXPECT_EQ(suggestion("DOT", names), "; did you mean dot?");
  EXPECT_EQ(suggestion("wavelet", names), "");
}

TEST(GreatestMagnitude, IgnoresSignsAndPutsNanAboveInfinity) {
  const std::vector<float> narrow{2, -3, 1, -INFINITY, -NAN, INFINITY};
  const std::vector<double> wide(narrow.begin(), narrow.end());
  for (const auto& [count, peak] : {std::pair{0, 0.0F}, {3, 3.0F}, {4, INFINITY}}) {
    EXPECT_EQ(greatest_magnitude(narrow.data(), count), peak);
    EXPECT_EQ(greatest_magnitude(wide.data(), count), peak);
  }
  EXPECT_TRUE(std::isnan(greatest_magnitude(narrow.data(), 6)));
  EXPECT_TRUE(std::isnan(greatest_magnitude(wide.data(), 6)));
}

TEST(Promotion, IsNumPys) {
  using enum DType;
  EXPECT_EQ(promoted(uint8, uint32), uint32);
  EXPECT_EQ(promoted(uint8, int8), int16);
  EXPECT_EQ(promoted(int64, uint32), int64);
  EXPECT_EQ(promoted(uint64, int8), float64);
  EXPECT_EQ(promoted(uint8, float16), float16);
  EXPECT_EQ(promoted(float16, int16), float32);
  EXPECT_EQ(promoted(int32, float32), float64);
}

TEST(Reordered, OrdersBitsAsTheirFloatsAndUndoesItself) {
  const std::vector<float> rising{-INFINITY, -2, -1, -0x1p-149F, -0.0F, 0, 0x1p-149F, 1, 2, INFINITY};
  for (std::size_t i = 1; i < rising.size(); ++i) {
    const int bits = bits_as<int>(rising[i - 1]);
    EXPECT_LT(reordered(bits), reordered(bits_as<int>(rising[i])));
    EXPECT_LT(ordered_key(rising[i - 1]), ordered_key(rising[i]));
    EXPECT_EQ(reordered(reordered(bits)), bits);
  }
}

TEST(ParallelFor, VisitsEachItemOnceAndThrowsTheEarliestFailure) {
  std::atomic<Index> sum = 0;
  parallel_for(3, 1000, 7, [&](Range items, int) {
    for (Index i = items.begin; i < items.end; ++i) sum += i;
  });
  EXPECT_EQ(sum, 499500);
  try {
    parallel_for(3, 1000, 10, [](Range items, int) {
      if (items.begin >= 500) throw RunError("{}", items.begin);
    });
    FAIL() << "nothing was thrown";
  } catch (const RunError& error) {
    EXPECT_STREQ(error.what(), "500");
  }
}

}  // namespace
}  // namespace rankfold
