#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>

#include "core/math/floats.hpp"
#include "cuda_prefiltering.hpp"
#include "support/devices.hpp"

namespace rankfold::topk {
namespace {

class Prefiltering : public test::OnGpu {
 protected:
  static constexpr std::array prefilters{prefilter, prefilter_on_any_card};

  /// With bounds that make an upper bound the bare product.
  static OwnedCodes codes_of(Precision precision, Index rows, Index columns,
                             const std::function<float(Index, Index)>& value) {
    const OwnedCodes host(test::cpu(), precision, rows, columns);
    for (Index row = 0; row < rows; ++row) {
      host.codes.bounds.set(row, {1, 0, 0});
      for (Index column = 0; column < host.codes.row_bytes / bytes_of(precision); ++column) {
        const float number = column < columns ? value(row, column) : 0;
        const std::uint16_t bits = precision == Precision::int8 ? static_cast<int>(number) : Half::from(number).bits;
        std::memcpy(address_in(host.codes, row, column * bytes_of(precision)), &bits, bytes_of(precision));
      }
    }
    OwnedCodes there(gpu(), precision, rows, columns);
    gpu().upload(there.memory.data(), host.memory.data(), host.memory.bytes());
    return there;
  }
};

// Enough blocks of pairs for each multiprocessor to go round its rings, in more than one band.
TEST_F(Prefiltering, KeepsJustThePairsThatReachThePruningThreshold) {
  constexpr Index probes = 2304, rows = 12288, kinds = 101;
  const auto value = [](Index row, Index column) {
    return static_cast<float>((row % kinds + 1) * (column + 3) * (column + 1) % 241 - 120);
  };
  for (const auto& [precision, columns] :
       {std::pair{Precision::int8, 100}, {Precision::int8, 700}, {Precision::float16, 150}}) {
    std::vector products(kinds, std::vector<float>(kinds));
    for (Index pair = 0; pair < kinds * kinds; ++pair) {
      for (Index column = 0; column < columns; ++column)
        products[pair / kinds][pair % kinds] += value(pair / kinds, column) * value(pair % kinds, column);
    }
    const OwnedCodes left = codes_of(precision, probes, columns, value),
                     right = codes_of(precision, rows, columns, value);
    const float pruning_threshold = products[3][3];
    for (const auto how : prefilters) {
      const auto uppers = upper_bounds(gpu(), left.codes, right.codes, pruning_threshold, how);
      Index wrong = 0;
      for (Index probe = 0; probe < probes; ++probe) {
        const float* expected = products[probe % kinds].data();
        const float* found = uppers[probe].data();
        for (Index row = 0; row < rows; ++row)
          wrong += expected[row % kinds] >= pruning_threshold ? found[row] != expected[row % kinds]
                                                              : !std::isnan(found[row]);
      }
      EXPECT_EQ(wrong, 0) << columns << " columns";
    }
  }
}

TEST_F(Prefiltering, KeepsEachProbesLeadersOrOverflows) {
  constexpr Index probes = 512, rows = 768, columns = 40, capacity = 8;
  const auto value = [](Index row, Index column) {
    return static_cast<float>(((row + 7) * (column + 3) * 2654435761 >> 13) % 5) - 2;
  };
  const OwnedCodes left = codes_of(Precision::float16, probes, columns,
                                   [&](Index row, Index column) { return value(rows + row, column); }),
                   right = codes_of(Precision::float16, rows, columns, value);
  const auto products = upper_bounds(gpu(), left.codes, right.codes, -INFINITY);
  for (const auto how : prefilters) {
    Buffer<float> thresholds(gpu(), std::vector<float>(probes, -INFINITY));
    auto uppers = Buffer<float>::zeros(gpu(), probes * capacity);
    auto counts = Buffer<int>::zeros(gpu(), probes), lines = Buffer<int>::zeros(gpu(), probes * capacity);
    how(gpu(), left.codes, right.codes,
        {thresholds.data(), counts.data(), lines.data(), uppers.data(), capacity, true, nullptr, rows, 1});
    const std::vector<int> lengths = counts.download(), found = lines.download();
    EXPECT_LT(std::ranges::count_if(lengths, [&](int length) { return length > capacity; }), probes / 4);
    for (Index probe = 0; probe < probes; ++probe) {
      if (lengths[probe] > capacity) continue;
      const auto line = std::span(found).subspan(probe * capacity, lengths[probe]);
      const float best = std::ranges::max(products[probe]);
      for (int row = 0; row < rows; ++row)
        ASSERT_TRUE(products[probe][row] < best || std::ranges::count(line, row) > 0) << probe << ", " << row;
    }
  }
}

// One product of 2^30 makes float32's last place 128. The others lie just under that, or under a half, quarter or
// eighth of it, so that an adder which truncates loses them whole.
TEST_F(Prefiltering, TensorCoresLoseNoMoreThanTheProofAllows) {
  constexpr Index count = QuantisedCodes::row_multiple;
  const auto small = [](Index row) {
    return (row % 2 ? 127.9375F : -127.9375F) / static_cast<float>(1 << row / 2 % 4);
  };
  const auto large = [](Index row) { return row / 8 % 2 ? 32768.0F : -32768.0F; };
  for (const Index columns : {Index{64}, slice_columns, 2 * slice_columns + 64}) {
    const OwnedCodes probes =
        codes_of(Precision::float16, count, columns, [](Index, Index column) { return column == 0 ? 32768 : 1; });
    const OwnedCodes gallery = codes_of(Precision::float16, count, columns,
                                        [&](Index row, Index column) { return column == 0 ? large(row) : small(row); });
    double worst = 0;
    for (const auto how : prefilters) {
      for (const std::vector<float>& products : upper_bounds(gpu(), probes.codes, gallery.codes, -INFINITY, how)) {
        for (Index row = 0; row < count; ++row) {
          const double rest = static_cast<double>(columns - 1) * small(row);
          ASSERT_FALSE(std::isnan(products[row]));
          worst =
              std::max(worst, std::fabs(products[row] - (32768.0 * large(row) + rest)) / (0x1p30 + std::fabs(rest)));
        }
      }
    }
    const double share = worst / summation_error(Precision::float16, columns);
    EXPECT_LE(share, 1) << columns << " columns";
    RecordProperty(fmt::format("share_of_allowance_{}", columns), fmt::format("{:.3f}", share));
  }
}

}  // namespace
}  // namespace rankfold::topk
