#include "comm/partition.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rankfold::comm {
namespace {

TEST(Partitions, AreBalancedBeyond32Bits) {
  constexpr Index count = (Index{1} << 62) + 2;
  EXPECT_EQ(balanced_part(count, 4, 1), (Range{(Index{1} << 60) + 1, (Index{1} << 61) + 2}));
  EXPECT_EQ(balanced_part(count, 4, 3).end, count);
  EXPECT_TRUE(balanced_part(2, 5, 2).empty());
}

//  done:  ..###....#
//  parts: 00...0111.
TEST(RowSets, ShareOutWhatIsLeft) {
  RowSet done({2, 5});
  done.add({9, 10});
  const RowSet left = done.complement(10);
  EXPECT_EQ(left.balanced_part(2, 0).ranges(), (std::vector<Range>{{0, 2}, {5, 6}}));
  EXPECT_EQ(left.balanced_part(2, 1).ranges(), (std::vector<Range>{{6, 9}}));
}

TEST(RowSets, NeverHoldARowTwiceNorLoseOne) {
  constexpr Index count = 60;
  std::mt19937 generator(1);
  for (int trial = 0; trial < 500; ++trial) {
    RowSet set;
    std::uint64_t held = 0;
    for (int attempt = 0; attempt < 12; ++attempt) {
      const auto begin = static_cast<Index>(generator() % count);
      const Index end = std::min(count, begin + static_cast<Index>(generator() % 9));
      const std::uint64_t bits = (std::uint64_t{1} << end) - (std::uint64_t{1} << begin);
      ASSERT_EQ(set.add({begin, end}), (held & bits) == 0);
      if ((held & bits) == 0) held |= bits;
    }
    const RowSet left = set.complement(count);
    const Index parts = 1 + trial % 7;
    for (Index part = 0; part < parts; ++part) {
      const RowSet share = left.balanced_part(parts, part);
      ASSERT_LE(std::abs(share.size() * parts - left.size()), parts);
      for (const Range range : share.ranges()) ASSERT_TRUE(set.add(range));
    }
    ASSERT_EQ(set.ranges(), (std::vector<Range>{{0, count}}));
  }
}

}  // namespace
}  // namespace rankfold::comm
