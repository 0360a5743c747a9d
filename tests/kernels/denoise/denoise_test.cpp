#include "kernels/denoise/denoise.hpp"

#include <fmt/core.h>

#include <numeric>
#include <random>
#include <set>

#include "core/error.hpp"
#include "kernels/denoise/swt/stationary.hpp"
#include "reference.hpp"
#include "support/devices.hpp"

namespace rankfold::denoise {
namespace {

using Random = std::mt19937_64;

constexpr std::array boundaries{Boundary::circular, Boundary::periodization, Boundary::symmetric, Boundary::reflect};

Index between(Random& random, Index least, Index most) {
  return least + static_cast<Index>(random() % (most - least + 1));
}

std::string describe(const Recipe& recipe) {
  const Thresholding& how = recipe.thresholding;
  return fmt::format("{} taps, {} samples, {} levels, boundary {}, rule {}, shrink {}, noise {}, dropping {:b} and {}",
                     recipe.wavelet.taps(), recipe.samples, recipe.levels, static_cast<int>(recipe.boundary),
                     static_cast<int>(how.rule), static_cast<int>(how.shrink), static_cast<int>(how.noise),
                     recipe.dropped_details.bits, recipe.drops_approximation);
}

Recipe random_recipe(Random& random, const std::string& wavelet, Index samples) {
  Recipe recipe{find_wavelet(wavelet), samples, static_cast<int>(between(random, 1, floor_log2(samples))),
                boundaries[random() % 4]};
  recipe.thresholding = {static_cast<Rule>(random() % 6), static_cast<Shrink>(random() % 2),
                         static_cast<Noise>(random() % 3), 0.7, 0.9};
  for (int level = 1; level <= recipe.levels; ++level) {
    if (random() % 6 == 0) recipe.dropped_details.add(level);
  }
  recipe.drops_approximation = random() % 4 == 0;
  return recipe;
}

enum class Kind { noisy, stepped, dropout, huge, not_finite, constant, tiny, offset };
constexpr int kind_count = 8;

/// Rows of each kind in turn.
template <class Real>
std::vector<Real> make_signals(Random& random, Index rows, Index samples, Kind first = Kind::noisy) {
  using Limits = std::numeric_limits<Real>;
  std::normal_distribution<double> noise;
  std::vector<Real> values;
  for (Index row = 0; row < rows; ++row) {
    const auto kind = static_cast<Kind>((static_cast<int>(first) + row) % kind_count);
    const Index spoilt = between(random, 0, samples - 1);
    for (Index t = 0; t < samples; ++t) {
      double value = 8 * std::sin(0.05 * static_cast<double>(t + row)) + noise(random) + (t % 97 < 40 ? 6 : 0);
      if (kind == Kind::stepped) value = std::rint(value / 2);
      if (kind == Kind::dropout && t % 1000 < samples % 1000 / 2) value = 0;
      if (kind == Kind::huge) value = std::clamp(value / 16, -1.0, 1.0) * Limits::max();
      if (kind == Kind::not_finite && t == spoilt) value = random() % 2 ? -Limits::quiet_NaN() : Limits::infinity();
      if (kind == Kind::constant) value = row % 3 == 0 ? -0.0 : 3.3;
      if (kind == Kind::tiny) value *= Limits::min();
      values.push_back(static_cast<Real>(kind == Kind::offset ? value + 1e5 : value));
    }
  }
  return values;
}

template <class Real>
struct Result {
  std::vector<Real> values;
  Index invalid;
};

template <class Real, class Stored>
Result<Real> run(const Device& device, const Recipe& recipe, const std::vector<Stored>& values) {
  const Buffer<Stored> input(device, values);
  Buffer<Real> output(device, input.size());
  auto invalid = Buffer<std::int64_t>::zeros(device, 1);
  const Signals signals{input.data(), dtype_of<Stored>, input.size() / recipe.samples, output.data()};
  dispatch(device, [&](const auto& on) {
    Buffer<std::byte> scratch(device, recipe.stationary ? stationary_bytes(on, recipe, signals.dtype, signals.rows)
                                                        : scratch_bytes(on, recipe, signals.dtype, signals.rows));
    // All ones is a NaN, which moments from anything that is read before it is written.
    if (scratch.size() > 0) device.set_bytes(scratch.data(), 0xff, scratch.bytes());
    if (output.size() > 0) device.set_bytes(output.data(), 0xff, output.bytes());
    recipe.stationary ? apply_stationary(on, recipe, signals, invalid.data(), Scratch(scratch))
                      : apply(on, recipe, signals, invalid.data(), Scratch(scratch));
    device.synchronize();
  });
  return {output.download(), invalid.download()[0]};
}

template <class Real>
void expect_reference_bits(const Device& device, const Recipe& recipe, const std::vector<Real>& values) {
  SCOPED_TRACE(fmt::format("{}, {}", name_of(dtype_of<Real>), describe(recipe)));
  const Result<Real> result = run<Real>(device, recipe, values);
  Index invalid = 0;
  for (Index first = 0; first < std::ssize(values); first += recipe.samples) {
    const auto row = values.begin() + first;
    const std::vector<Real> expected = reference::denoise<Real>(recipe, {row, row + recipe.samples});
    invalid += std::isnan(expected[0]);
    for (Index t = 0; t < recipe.samples; ++t) {
      const Real found = result.values[first + t];
      if (ordered_key(found) == ordered_key(expected[t])) continue;
      FAIL() << fmt::format("row {}, sample {} is {}, not {}", first / recipe.samples, t, found, expected[t]);
    }
  }
  EXPECT_EQ(result.invalid, invalid);
}

/// In float32 or float64, as chance has it.
void expect_reference_bits(const Device& device, Random& random, const Recipe& recipe, Index rows) {
  const auto first = static_cast<Kind>(rows < kind_count ? random() % 3 : 0);
  if (random() % 3 == 0)
    return expect_reference_bits(device, recipe, make_signals<double>(random, rows, recipe.samples, first));
  expect_reference_bits(device, recipe, make_signals<float>(random, rows, recipe.samples, first));
}

using Denoising = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Denoising);

TEST_P(Denoising, MatchesTheReferenceWithEveryFilterLength) {
  Random random(1);
  std::set<int> lengths;
  for (const std::string& wavelet : wavelet_names()) {
    if (!lengths.insert(find_wavelet(wavelet).taps()).second) continue;
    expect_reference_bits(device(), random, random_recipe(random, wavelet, between(random, 2, 300)), kind_count);
  }
}

TEST_P(Denoising, MatchesTheReferenceOnBatchesOfShortRows) {
  Random random(2);
  for (const Index samples : {2, 3, 4, 5, 8, 13, 31, 32, 33, 64, 127, 128, 129, 151, 256, 257, 512, 1000, 1024}) {
    for (const char* wavelet : {"haar", "db3", "sym4", "bior4.4"}) {
      expect_reference_bits(device(), random, random_recipe(random, wavelet, samples), samples < 200 ? 37 : 9);
    }
  }
}

TEST_P(Denoising, MatchesTheReferenceWhenFilteringCircularPowersOfTwo) {
  Random random(9);
  for (Index samples = 16; samples <= 2048; samples *= 2) {
    for (const char* wavelet : {"haar", "db3", "sym4", "bior4.4", "sym8"}) {
      Recipe recipe = random_recipe(random, wavelet, samples);
      recipe.boundary = Boundary::circular;
      recipe.thresholding = {};
      if (random() % 2 == 0) recipe.levels = floor_log2(samples);
      expect_reference_bits(device(), random, recipe, kind_count + 1 + 4096 / samples);
    }
  }
}

TEST_P(Denoising, MatchesTheReferenceWhenFilteringMirroredRows) {
  Random random(13);
  for (const Index samples : {2, 3, 4, 7, 8, 20, 33, 64, 127, 128, 130, 256, 360, 513, 1024, 2051}) {
    for (const char* wavelet : {"haar", "db2", "db3", "sym4", "bior4.4", "coif2", "db7", "sym8", "db9", "db10"}) {
      Recipe recipe = random_recipe(random, wavelet, samples);
      recipe.boundary = random() % 2 == 0 ? Boundary::symmetric : Boundary::reflect;
      recipe.thresholding = {};
      if (random() % 2 == 0) recipe.levels = floor_log2(samples);
      expect_reference_bits(device(), random, recipe, samples < 200 ? 37 : kind_count + 1);
    }
  }
}

TEST_P(Denoising, MatchesTheReferenceOnRowsThatFillABlock) {
  Random random(3);
  for (const Index samples : {1025, 2043, 4096, 4097, 13'000}) {
    for (const char* wavelet : {"db3", "db4", "sym5"}) {
      expect_reference_bits(device(), random, random_recipe(random, wavelet, samples), samples < 2000 ? kind_count : 1);
    }
  }
}

TEST_P(Denoising, MatchesTheReferenceOnLongRowsWithEveryBoundary) {
  Random random(4);
  for (const Boundary boundary : boundaries) {
    for (const char* wavelet : {"haar", "db3", "sym4", boundary == Boundary::periodization ? "coif17" : "bior4.4"}) {
      Recipe recipe = random_recipe(random, wavelet, between(random, 33'000, 36'000));
      recipe.boundary = boundary;
      // Sorting this much is slow under a race checker; the next test has it.
      if (recipe.thresholding.rule == Rule::sure) recipe.thresholding.rule = Rule::bayes;
      expect_reference_bits(device(), random, recipe, 1);
    }
  }
}

TEST_P(Denoising, MatchesTheReferenceOnLongRowsOfEveryKind) {
  Random random(5);
  const Recipe recipe{find_wavelet("db3"), 33'001, 9, Boundary::symmetric, {Rule::bayes}};
  expect_reference_bits(device(), recipe, make_signals<float>(random, kind_count, recipe.samples));
  const Recipe by_level{
      find_wavelet("haar"), 35'001, 15, Boundary::circular, {Rule::bayes, Shrink::hard, Noise::level}};
  expect_reference_bits(device(), by_level, make_signals<double>(random, 3, by_level.samples, Kind::stepped));
  const Recipe sorted{find_wavelet("db2"), 17'001, 4, Boundary::reflect, {Rule::sure}};
  expect_reference_bits(device(), sorted, make_signals<float>(random, 2, sorted.samples, Kind::huge));
}

TEST_P(Denoising, MatchesTheReferenceThroughThreeStages) {
  Random random(6);
  const Recipe recipe{find_wavelet("db3"), 140'003, 17, Boundary::periodization, {Rule::bayes}};
  expect_reference_bits(device(), recipe, make_signals<float>(random, 1, recipe.samples));
}

TEST_P(Denoising, MatchesTheReferenceWithSureOnBandsThatABlockSorts) {
  Random random(10);
  for (const Index samples : {9, 700, 4096, 16'000}) {
    const Recipe recipe{find_wavelet(samples == 700 ? "haar" : "db3"), samples, 3, Boundary::symmetric, {Rule::sure}};
    expect_reference_bits(device(), recipe, make_signals<float>(random, kind_count, samples));
    expect_reference_bits(device(), recipe, make_signals<double>(random, 3, samples));
  }
}

TEST_P(Denoising, MatchesTheStationaryReferenceAtAnyLengthAndReach) {
  Random random(11);
  for (const Index samples : {2, 3, 7, 64, 101, 300, 1001, 2049}) {
    for (const char* wavelet : {"haar", "db3", "sym4", "bior4.4", samples < 500 ? "coif17" : "sym4"}) {
      Recipe recipe = random_recipe(random, wavelet, samples);
      recipe.stationary = true;
      expect_reference_bits(device(), random, recipe, samples < 500 ? kind_count : 2);
    }
  }
}

TEST_P(Denoising, MatchesTheStationaryReferenceAcrossWindows) {
  Random random(12);
  for (const Boundary boundary : boundaries) {
    const Thresholding how{boundary == Boundary::reflect ? Rule::bayes : Rule::universal, Shrink::hard};
    const Recipe recipe{find_wavelet("sym4"), between(random, 30'000, 31'000), 7, boundary, how, {}, false, true};
    expect_reference_bits(device(), random, recipe, 1);
  }
  const Recipe far{find_wavelet("haar"), 20'001, 12, Boundary::symmetric, {}, {}, true, true};
  expect_reference_bits(device(), random, far, 2);
  const Recipe many{find_wavelet("sym4"), 16, 2, Boundary::symmetric, {Rule::minimax}, {}, false, true};
  expect_reference_bits(device(), many, make_signals<float>(random, 5000, many.samples));
}

TEST(Wavelets, AllReturnTheInputWhenNothingIsDropped) {
  Random random(7);
  for (const std::string& wavelet : wavelet_names()) {
    Recipe recipe = random_recipe(random, wavelet, between(random, 2, 500));
    recipe = {recipe.wavelet, recipe.samples, recipe.levels, recipe.boundary};
    const auto input = make_signals<double>(random, 1, recipe.samples);
    const auto output = run<double>(test::cpu(), recipe, input).values;
    // The symlets are published to only 12 digits.
    for (Index t = 0; t < recipe.samples; ++t) ASSERT_NEAR(output[t], input[t], 1e-8) << wavelet << describe(recipe);
  }
}

TEST_P(Denoising, ScalesExactlyWithTheInputAtAnyMagnitude) {
  Random random(8);
  for (const Rule rule : {Rule::bayes, Rule::universal, Rule::minimax, Rule::sure}) {
    const Recipe recipe{find_wavelet("db3"), 700, 5, Boundary::symmetric, {rule}};
    const auto input = make_signals<float>(random, 1, recipe.samples);
    const auto output = run<float>(device(), recipe, input).values;
    for (const int exponent : {-90, -30, 70, 123}) {
      const auto scaled = [&](std::vector<float> values) {
        for (float& value : values) value = std::ldexp(value, exponent);
        return values;
      };
      EXPECT_EQ(run<float>(device(), recipe, scaled(input)).values, scaled(output)) << exponent << describe(recipe);
    }
  }
}

TEST_P(Denoising, WidensOtherTypesWithoutRescalingThem) {
  const Recipe recipe{find_wavelet("db3"), 50, 2, Boundary::symmetric, {Rule::bayes}};
  std::vector<int> numbers(3 * recipe.samples);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<int>(i * i % 127);
  const auto as = [&]<class T>(T) { return std::vector<T>(numbers.begin(), numbers.end()); };
  EXPECT_EQ(run<float>(device(), recipe, as(std::int16_t{})).values, run<float>(device(), recipe, as(0.F)).values);
  EXPECT_EQ(run<double>(device(), recipe, as(std::uint32_t{})).values, run<double>(device(), recipe, as(0.)).values);
}

TEST_P(Denoising, TakesNoRows) {
  EXPECT_EQ(run<float>(device(), {find_wavelet("haar"), 8, 3}, std::vector<float>{}).invalid, 0);
}

TEST(Wavelets, AllAreLowPassAndGrowSlowlyEnoughForTheMedianSearch) {
  ASSERT_EQ(wavelet_names().size(), 105);
  for (const std::string& name : wavelet_names()) {
    const Wavelet wavelet = find_wavelet(name);
    for (const auto& filter : {wavelet.analysis, wavelet.synthesis}) {
      const auto add_size = [](double sum, double tap) { return sum + std::abs(tap); };
      EXPECT_NEAR(std::accumulate(filter.begin(), filter.end(), 0.0), std::sqrt(2.0), 1e-11) << name;
      EXPECT_LT(std::accumulate(filter.begin(), filter.end(), 0.0, add_size), 3.9) << name;
    }
  }
  EXPECT_THROW(find_wavelet("db39"), InputError);
}

}  // namespace
}  // namespace rankfold::denoise
