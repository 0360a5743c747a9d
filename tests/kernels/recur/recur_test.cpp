// Holds the kernels to the plain serial loop, with Random123 as its generator.

#include "kernels/recur/recur.hpp"

#include <Random123/philox.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/math/philox.hpp"
#include "support/devices.hpp"

namespace rankfold::recur {
namespace {

using Values = std::vector<std::int64_t>;

std::vector<int> identity(int lanes) {
  std::vector<int> permutation(lanes);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

std::vector<int> random_permutation(int lanes, std::mt19937_64& random) {
  std::vector<int> permutation = identity(lanes);
  std::ranges::shuffle(permutation, random);
  return permutation;
}

struct Case {
  std::vector<int> permutation;
  Range chains;
  Index steps;
  Index every;
  std::uint64_t seed = 0;
  // The steps before this one add nothing. It is a multiple of `every`, and of the period if `initial` is given.
  Index first_step = 0;
  Values initial;
  Values supplied;

  Index lanes() const { return std::ssize(permutation); }

  std::uint64_t increment(Index chain, Index step, Index lane) const {
    if (!supplied.empty()) {
      const __int128_t value = supplied[((chain - chains.begin) * steps + step) * lanes() + lane];
      return value < 0 ? -value : value;
    }
    const std::uint64_t n = (first_step + step) * lanes() + lane;
    const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
    return r123::Philox4x32()({low(n / 4), low(n >> 34), low(chain), low(chain >> 32)},
                              {low(seed), low(seed >> 32)})[n % 4] >>
           1;
  }

  Values serial_history() const {
    Values history;
    for (Index chain = chains.begin; chain < chains.end; ++chain) {
      Values x(lanes());
      Values y(lanes());
      if (!initial.empty()) std::copy_n(&initial[(chain - chains.begin) * lanes()], lanes(), x.begin());
      for (Index step = 0; step < steps; ++step) {
        for (Index j = 0; j < lanes(); ++j) y[j] = x[j] + increment(chain, step, j);
        for (Index i = 0; i < lanes(); ++i) x[i] = y[permutation[i]];
        if ((step + 1) % every == 0) history.insert(history.end(), x.begin(), x.end());
      }
    }
    return history;
  }
};

class Recur : public test::OnEachDevice {
 protected:
  // Sums the steps from `cut` on first, and then those before it.
  static Values history(const Case& c, Index cut) {
    const Index lanes = c.lanes();
    const Index width = c.chains.size() * lanes;
    const Snapshots snapshots{c.chains.size(), c.steps / c.every, c.first_step + c.every, c.every};
    const TrackTables tables(device(), c.permutation);
    const Buffer initial(device(), c.initial);
    const Buffer supplied(device(), c.supplied);
    auto sums = Buffer<std::int64_t>::zeros(device(), (snapshots.rows + 1) * width);
    Buffer states(device(), Values(snapshots.rows * width, -1));
    dispatch(device(), [&](const auto& on) {
      for (const Range part : {Range{cut, c.steps}, Range{0, cut}}) {
        const std::int64_t* first = c.supplied.empty() ? nullptr : supplied.data() + part.begin * lanes;
        const Window window{c.chains, {c.first_step + part.begin, c.first_step + part.end}, c.every};
        add_increments(on, tables.tracks(), {{first, DType::int64, c.steps * lanes}, c.seed}, window,
                       sums.data() + part.begin / c.every * width);
      }
      accumulate_rows(on, snapshots.rows, width, sums.data());
      write_states(on, tables.tracks(), {initial.data(), DType::int64, lanes}, snapshots, sums.data(), states.data());
    });
    return states.download();
  }

  static bool right(const Case& c, Index cut = 0) { return history(c, cut) == c.serial_history(); }
};
RANKFOLD_ON_EACH_DEVICE(Recur);

TEST(Philox, GivesThePublishedAnswer) {
  const PhiloxBlock<std::uint32_t> expected{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1};
  EXPECT_EQ(philox(0x85a308d3243f6a88, 0x0370734413198a2e, 0x299f31d0a4093822), expected);
}

TEST_P(Recur, GivesTheKnownStateWithDefaults) {
  const Values state = history({perfect_shuffle(32), {0, 1}, 1024, 1024}, 0);
  EXPECT_EQ(Values(state.begin(), state.begin() + 3), (Values{1126929369160, 1081905758693, 1091168716697}));
  EXPECT_EQ(std::accumulate(state.begin(), state.end(), Index{0}), 35069819568414);
}

TEST_P(Recur, RandomCasesMatchTheSerialLoop) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const int lanes = 1 + static_cast<int>(random() % (trial % 2 == 0 ? 9 : 70));
    const Index first_chain = random() % 5;
    Case c{trial % 3 == 0 && lanes % 2 == 0 ? perfect_shuffle(lanes) : random_permutation(lanes, random),
           {first_chain, first_chain + 1 + static_cast<Index>(random() % 3)},
           1 + static_cast<Index>(random() % 1500)};
    c.every = 1 + random() % (trial % 5 == 0 ? 3 : c.steps);
    c.seed = random();
    if (random() % 2 == 0) std::generate_n(std::back_inserter(c.initial), c.chains.size() * lanes, std::ref(random));
    if (random() % 3 == 0)
      std::generate_n(std::back_inserter(c.supplied), c.chains.size() * c.steps * lanes, std::ref(random));
    ASSERT_TRUE(right(c, random() % c.steps)) << "trial " << trial;
  }
}

TEST_P(Recur, OneLongChain) {
  std::mt19937_64 random(2);
  EXPECT_TRUE(right({perfect_shuffle(32), {0, 1}, 50001, 50001}, 777));
  EXPECT_TRUE(right({random_permutation(7, random), {0, 1}, 100001, 33333}, 50001));
  EXPECT_TRUE(right({identity(1), {0, 1}, 40001, 1}));
}

TEST_P(Recur, TheMostLanes) {
  std::mt19937_64 random(3);
  EXPECT_TRUE(right({random_permutation(lane_limit, random), {0, 1}, 5, 2}, 3));
  EXPECT_TRUE(right({perfect_shuffle(lane_limit), {0, 1}, 65, 65}));
}

TEST_P(Recur, CountersUseAllTheirWords) {
  std::mt19937_64 random(4);
  const Range chains{(Index{1} << 32) - 1, (Index{1} << 32) + 1};
  const Index first_step = (Index{1} << 29) / 300 * 300;
  EXPECT_TRUE(right({perfect_shuffle(32), chains, 600, 300, ~std::uint64_t{0}, first_step}, 101));
  EXPECT_TRUE(right({random_permutation(32, random), chains, 600, 3, ~std::uint64_t{0}, first_step}, 101));
}

}  // namespace
}  // namespace rankfold::recur
