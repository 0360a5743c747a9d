#include "kernels/denoise/steps/steps.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/denoise/thresholds/cutoffs.hpp"
#include "reference.hpp"
#include "support/devices.hpp"

namespace rankfold::denoise {
namespace {

using Stepping = test::OnEachDevice;
RANKFOLD_ON_EACH_DEVICE(Stepping);

Stretch rows_of(Buffer<float>& values, Index rows, Index length) {
  return {reinterpret_cast<std::byte*>(values.data()), sizeof(float), rows, length, values.size() / rows};
}

TEST_P(Stepping, TransposesSomeColumnsOfTablesOfAnyShapeAndBack) {
  const auto steps = Steps::on(device(), DType::float32);
  for (const auto& [slabs, length, width, pitch] :
       {std::array<Index, 4>{1, 4100, 1, 1}, {3, 2, 2, 2}, {2, 601, 3, 5}, {1, 65, 33, 33}, {2, 130, 70, 71}}) {
    std::vector<std::int16_t> numbers(slabs * length * pitch);
    std::iota(numbers.begin(), numbers.end(), 1);
    Buffer<std::int16_t> table(device(), numbers);
    Buffer<float> transposed(device(), slabs * width * length);
    auto back = Buffer<float>::zeros(device(), table.size());
    const Stretch rows = rows_of(transposed, slabs * width, length);
    steps->transpose_to_rows({reinterpret_cast<std::byte*>(table.data()), DType::int16, slabs, length, width, pitch},
                             rows);
    steps->transpose_to_columns(
        rows, {reinterpret_cast<std::byte*>(back.data()), DType::float32, slabs, length, width, pitch});

    std::vector<float> as_rows(transposed.size());
    std::vector<float> as_table(back.size());
    for (Index i = 0; i < table.size(); ++i) {
      if (i % pitch < width)
        as_table[i] = as_rows[(i / pitch / length * width + i % pitch) * length + i / pitch % length] = numbers[i];
    }
    EXPECT_EQ(transposed.download(), as_rows);
    EXPECT_EQ(back.download(), as_table);
  }
}

TEST_P(Stepping, BridgesToNeighboursOutsideTheStretch) {
  constexpr Index length = 1500;
  std::vector<float> line(length, quiet_nan<float>());
  line[700] = 1024;
  Buffer<float> values(device(), line);
  const Buffer<Neighbours> around(device(), std::vector{Neighbours{{1, 0}, {2049, 0}}});
  Buffer<std::byte> scratch(device(), Steps::outline_bytes(1, length));
  Steps::on(device(), DType::float32)->bridge(rows_of(values, 1, length), 324, around.data(), Scratch(scratch));
  for (Index t = 0; t < length; ++t) line[t] = static_cast<float>(1024 - std::abs(t - 700));
  EXPECT_EQ(values.download(), line);
}

TEST_P(Stepping, ShortlistsEachLeafsFirstSizesWithinTheBounds) {
  constexpr Index length = leaf_length + 5;
  constexpr Index per_leaf = Steps::places_per_leaf;
  std::vector<float> signals(2 * length);
  for (Index t = 0; t < length; ++t) signals[t] = signals[length + t] = static_cast<float>(t % 2 == 0 ? t : -t);
  signals[3] = quiet_nan<float>();
  Buffer<float> band(device(), signals);
  const Buffer<double> bounds(device(), std::vector<double>{2, leaf_length + 1, quiet_nan<double>(), 0});
  Buffer<float> places(device(), std::vector<float>(4 * per_leaf, -1));
  Steps::on(device(), DType::float32)
      ->shortlist(rows_of(band, 2, length), bounds.data(), rows_of(places, 2, 2 * per_leaf));

  std::vector<float> expected(places.size());
  std::iota(expected.begin(), expected.begin() + per_leaf, 3);
  expected[0] = 2;
  std::iota(&expected[per_leaf], &expected[per_leaf + 2], leaf_length);
  EXPECT_EQ(places.download(), expected);
}

TEST_P(Stepping, TakesALevelThereAndBackAsTheReferenceDoes) {
  const auto steps = Steps::on(device(), DType::float32);
  std::vector<float> signal(70'001);
  for (std::size_t t = 0; t < signal.size(); ++t) signal[t] = static_cast<float>(t * t % 101);
  for (const Boundary boundary :
       {Boundary::circular, Boundary::periodization, Boundary::symmetric, Boundary::reflect}) {
    const Recipe recipe{find_wavelet("sym4"), std::ssize(signal), 1, boundary};
    const std::vector<float> expected = reference::analyse(recipe, signal, recipe.wavelet.analysis);
    std::vector<float> smooth(signal.size());
    reference::add_band(recipe, smooth, expected, recipe.wavelet.synthesis);

    Buffer<float> values(device(), signal);
    auto bands = Buffer<float>::zeros(device(), 2 * (std::ssize(expected) + Stretch::band_slack));
    const Stretch both = rows_of(bands, 2, std::ssize(expected));
    steps->analyse(recipe, rows_of(values, 1, recipe.samples), both.signals({0, 1}), both.signals({1, 2}));
    steps->synthesise(recipe, both.signals({0, 1}), {}, {}, 1, rows_of(values, 1, recipe.samples));
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), bands.download().begin()));
    EXPECT_EQ(values.download(), smooth);
  }
}

}  // namespace
}  // namespace rankfold::denoise
