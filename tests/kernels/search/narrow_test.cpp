// Holds the CPU's float32 prefilter to the serial reference.

#include "attacks.hpp"
#include "core/error.hpp"

namespace rankfold::search {
namespace {

TEST(SearchingInFloat32, AnyShapeGivesTheSerialAnswer) {
  std::mt19937_64 random(5);
  const auto up_to = [&](double most) {
    return std::llround(std::pow(most, std::uniform_real_distribution<>()(random)));
  };
  for (int round = 0; round < 250; ++round) {
    const Attack& attack = attacks()[round % attacks().size()];
    const Index dims = up_to(600), rows = 1 + up_to(300'000 / static_cast<double>(dims + 30));
    Problem problem(up_to(100), rows, dims, round);
    problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
    problem.set_type(attack.dtype);
    problem.plan.measure = all_measures[random() % std::size(all_measures)];
    problem.plan.tuning.path = CpuPath::narrow;
    problem.tile_rows = round % 3 == 0 ? rows / 2 : rows;
    if (round % 4 == 0) {
      std::copy_n(problem.gallery.rows.begin(), std::min(rows, problem.plan.probes), problem.probes.rows.begin());
      problem.plan.selection.exclude_self = true;
    }
    const std::vector<Row> keys = problem.serial_keys();
    problem.plan.top = round % 5 == 0 ? 0 : up_to(static_cast<double>(rows));
    if (problem.plan.top == 0 || round % 7 == 0) problem.plan.selection.min_score = keys[0][random() % rows];
    EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer(keys)) << attack.name << ", round " << round;
  }
}

// After a first term of 1, float32 loses every other term of the best row, and none of the second best.
TEST(SearchingInFloat32, SumsThatLoseTheMost) {
  Problem problem(1, 64, 2000);
  problem.change([](double, Index, Index) { return 0.0; });
  problem.probes.rows[0].assign(2000, 0x1p-12);
  problem.gallery.rows[1].assign(2000, 0x1.fp-13);
  problem.probes.rows[0][0] = problem.gallery.rows[1][0] = 1;
  problem.gallery.rows[2][0] = 1 + 1900 * 0x1p-24;
  problem.plan = {Measure::ip, 2000, 1, 1, {}, {.path = CpuPath::narrow}};
  EXPECT_EQ(problem.answer(test::cpu()).indices, std::vector<Index>{1});
  problem.plan.top = 0;
  problem.plan.selection.min_score = problem.serial_keys()[0][1];
  EXPECT_EQ(problem.answer(test::cpu()).indices, (std::vector<Index>{0, 1}));
}

TEST(SearchingInFloat32, AnOverflowIsFoundBeforeTheBestRow) {
  Problem problem(1, 8, 2);
  problem.set_type(DType::float64);
  problem.gallery.rows[0] = {1e200, 0};
  problem.plan = {Measure::l2, 2, 1, 1, {}, {.path = CpuPath::narrow}};
  EXPECT_THROW(problem.answer(test::cpu()), InputError);
}

TEST(SearchingInFloat32, TakesTurnsWithCodes) {
  // By cost, the long tile is quantised and the short one is not.
  Problem problem(400, 2050, 100);
  problem.plan = {Measure::l2, 100, 400, 3};
  problem.tile_rows = 2000;
  EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer());
  EXPECT_EQ(problem.counts.bounded[static_cast<int>(topk::Precision::int16)], 400 * 2000);
}

TEST(SearchingInFloat32, FewPairsAreComputedThoughAdjacentRowsAreAlike) {
  for (const Measure measure : {Measure::cosine, Measure::ip, Measure::l2}) {
    Problem problem(200, 1000, 12);
    problem.change([](double value, Index row, Index dim) { return 3 + pattern(12 * (row / 20) + dim) + value / 20; });
    problem.plan = {measure, 12, 200, 20, {}, {.path = CpuPath::narrow}};
    EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer());
    EXPECT_LT(problem.counts.computed, 200 * 20 * 3 / 2) << "measure " << static_cast<int>(measure);
  }
}

}  // namespace
}  // namespace rankfold::search
