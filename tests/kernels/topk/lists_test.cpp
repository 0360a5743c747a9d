#include "kernels/topk/lists.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

namespace rankfold::topk {
namespace {

TEST(Lists, KeepTheBestOfAnyScoresInOrder) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  const std::function<double()> kinds[] = {[&] { return normal(random); },
                                           [&] { return std::round(normal(random)); },
                                           [&] { return -std::exp(40 * normal(random)); },
                                           [&] { return random() % 2 == 0 ? 0.0 : -0.0; },
                                           [&] { return 1 + 0x1p-52 * static_cast<double>(random() % 50); },
                                           [&] { return 0x1p-1074 * static_cast<double>(random() % 50); },
                                           [&] { return std::tanh(normal(random)) * 0x1.fp1023; }};
  for (const auto& score : kinds) {
    for (const Index top : {1, 5, 24, 25, 100, 1000}) {
      std::vector<double> scores(top, empty_place().score);
      std::vector<Index> indices(top, -1);
      std::vector<std::pair<double, Index>> all;
      for (const int count : {13, 0, 3, 64, 65, 300, 40, 1500}) {
        std::vector<Match> matches;
        for (int i = 0; i < count; ++i) {
          matches.push_back({score(), std::ssize(all)});
          all.emplace_back(-matches.back().score, matches.back().index);
        }
        std::ranges::shuffle(matches, random);
        keep_best({scores.data(), indices.data(), 1, top}, matches);
      }
      std::ranges::sort(all);
      for (Index place = 0; place < top; ++place) ASSERT_EQ(std::pair(-scores[place], indices[place]), all[place]);
    }
  }
}

}  // namespace
}  // namespace rankfold::topk
