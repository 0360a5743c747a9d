// Holds the CPU's shortcuts to the serial reference, on the shapes and values that reach them.

#include "attacks.hpp"
#include "core/error.hpp"

namespace rankfold::search {
namespace {

TEST(SearchingOnCpu, RowsThatManyProbesWant) {
  int round = 0;
  for (const DType dtype : {DType::float16, DType::float32, DType::float64, DType::int16}) {
    for (const Measure measure : all_measures) {
      ++round;
      Problem problem(67, 150, round % 2 ? 29 : 261, round);
      // Every fifth row is near all the probes, and the others of their lists differ.
      problem.change([](double value, Index, Index dim) { return 40 * value + 30 * pattern(dim); });
      for (Index row = 0; row < 150; ++row) {
        for (Index dim = 0; row % 5 != 0 && dim < problem.plan.dims; ++dim)
          problem.gallery.rows[row][dim] -= 60 * pattern(dim);
      }
      problem.set_type(dtype);
      problem.plan.measure = measure;
      problem.plan.top = 37;
      problem.plan.tuning.path = round % 3 ? CpuPath::codes : CpuPath::narrow;
      EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer()) << "round " << round;
    }
  }
}

TEST(SearchingOnCpu, BytesAsFarApartAsTheyCanBe) {
  for (const DType dtype : {DType::int8, DType::uint8}) {
    for (const Index dims : {1, 31, 32, 33, 95, 1 << 15, 34'000}) {
      Problem problem(2, 4, dims);
      const double least = dtype == DType::int8 ? -128 : 0;
      problem.change([&](double value, Index row, Index) { return least + 255 * (row < 2 ? row : value > 0); });
      problem.set_type(dtype);
      problem.plan.top = 4;
      for (const Measure measure : all_measures) {
        problem.plan.measure = measure;
        EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer()) << dims;
      }
    }
  }
}

// After a first term of 1 in each lane, float32 loses every other term of the best row, and none of the second best.
TEST(SearchingOnCpu, EstimatesThatLoseTheMost) {
  Problem problem(1, 64, 8000);
  problem.change([](double, Index, Index) { return 0.0; });
  for (Row& row : problem.gallery.rows) row[0] = 1;
  problem.probes.rows[0].assign(8000, 0x1p-12);
  problem.gallery.rows[1].assign(8000, 0x1.fp-13);
  for (Row* row : {&problem.probes.rows[0], &problem.gallery.rows[1], &problem.gallery.rows[2]})
    std::fill_n(row->begin(), 32, 1);
  problem.gallery.rows[2][0] += 7600 * 0x1p-24;
  problem.plan = {Measure::ip, 8000, 1, 1, {}, {.path = CpuPath::estimates}};
  EXPECT_EQ(problem.answer(test::cpu()).indices, std::vector<Index>{1});
}

TEST(SearchingOnCpu, EstimatesOfAnyShape) {
  std::mt19937_64 random(7);
  for (int round = 0; round < 220; ++round) {
    const Attack& attack = attacks()[round % attacks().size()];
    const auto up_to = [&](Index most) { return 1 + static_cast<Index>(random() % most); };
    const Index probes = up_to(round % 9 ? 9 : 70), rows = up_to(300), dims = up_to(round % 4 ? 50 : 700);
    Problem problem(probes, rows, dims, round);
    problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
    problem.set_type(attack.dtype);
    problem.plan.measure = all_measures[round % std::size(all_measures)];
    problem.plan.tuning.path = CpuPath::estimates;
    const std::vector<Row> keys = problem.serial_keys();
    problem.plan.top = round % 3 == 0 ? 0 : up_to(8);
    if (problem.plan.top == 0) problem.plan.selection.min_score = keys[0][up_to(rows) - 1];
    EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer(keys)) << attack.name << ", round " << round;
  }
}

TEST(SearchingOnCpu, BytesThatTieAreAssignedToTheFirstRow) {
  for (const auto& [dims, greatest] : {std::pair{5, 3}, std::pair{9, 255}, std::pair{4096, 255}}) {
    for (const Measure measure : {Measure::ip, Measure::l2, Measure::l2sq}) {
      Problem problem(300, 201, dims);
      // Most rows are zeros but for a value or two, and the others are as long as they can be.
      problem.change(
          [most = greatest](double value, Index row, Index) { return value > (row % 8 ? 1.5 : -2) ? most : 0; });
      if (measure == Measure::l2sq) problem.change([](double value, Index, Index) { return value - 128; });
      problem.set_type(measure == Measure::l2sq ? DType::int8 : DType::uint8);
      problem.plan = {measure, dims, 300, 1, {}, {.path = CpuPath::leaders}, true};
      EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer()) << dims;
      EXPECT_LE(problem.counts.computed, 4 * 300);
    }
  }
}

TEST(SearchingOnCpu, ProbesThatAreQuantisedInTheirTurns) {
  const Cpu two_threads(2);
  Problem problem(700, 300, 19);
  problem.plan.top = 3;
  problem.tile_rows = 170;
  for (const Measure measure : all_measures) {
    problem.plan.measure = measure;
    EXPECT_TRUE(problem.answer(two_threads) == problem.serial_answer());
  }
  problem.probes.rows[650][4] = NAN;
  EXPECT_THROW(problem.answer(two_threads), InputError);
}

TEST(SearchingOnCpu, CopiesOfARowLeaveNoAssignmentInDoubt) {
  Problem problem(500, 120, 6);
  for (Index row = 30; row < 120; ++row) problem.gallery.rows[row] = problem.gallery.rows[row % 30];
  for (const Measure measure : {Measure::cosine, Measure::ip, Measure::l2}) {
    problem.plan = {measure, 6, 500, 1, {}, {.path = CpuPath::leaders}, true};
    EXPECT_TRUE(problem.answer(test::cpu()) == problem.serial_answer());
    EXPECT_LT(problem.counts.computed, 2 * 500);
  }
}

}  // namespace
}  // namespace rankfold::search
