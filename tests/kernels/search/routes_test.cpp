// The GPU's routes that only certain shapes take, against the serial reference.

#include "attacks.hpp"
#include "core/error.hpp"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

class GpuRoutes : public test::OnGpu {
 protected:
  static constexpr Tuning every_pair{most_tile_rows};

  static bool is_serial(Problem& problem) { return problem.answer(gpu()) == problem.serial_answer(); }
};

// No manual promises the tensor cores' order of additions.
TEST_F(GpuRoutes, EveryPairIsSummedInOrder) {
  std::uint64_t seed = 0;
  for (const Attack& attack : attacks()) {
    for (const Measure measure : all_measures) {
      constexpr Index dims[] = {5, 9, 16, 37, 96, 131, 17};
      Problem problem(seed % 2 ? 64 : 85, 150, dims[seed % std::size(dims)], seed);
      ++seed;
      problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
      problem.set_type(attack.dtype);
      problem.plan = {measure, problem.plan.dims, problem.plan.probes, 150, {}, every_pair};
      EXPECT_TRUE(is_serial(problem)) << attack.name << ", measure " << static_cast<int>(measure);
    }
  }
}

TEST_F(GpuRoutes, EveryPairOfAnyTypes) {
  for (const DType of_probes : all_dtypes) {
    for (const DType of_rows : {of_probes, DType::int16, DType::float32}) {
      Problem problem(70, 140, 41);
      const double greatest = size_of(of_probes) == 1 ? 127 : 32767;
      problem.change([&](double value, Index, Index) { return std::min(std::fabs(value) / 2, 1.0) * greatest; });
      problem.probes.dtype = of_probes;
      problem.gallery.dtype = of_rows;
      for (const Measure measure : {Measure::cosine, Measure::l2}) {
        problem.plan = {measure, 41, 70, 140, {}, every_pair};
        EXPECT_TRUE(is_serial(problem)) << name_of(of_probes) << ", " << name_of(of_rows);
      }
    }
  }
}

TEST_F(GpuRoutes, EveryPairOfBytes) {
  int round = 0;
  for (const DType dtype : {DType::int8, DType::uint8}) {
    for (const Index dims : {65, 128, 131, 270, 1 << 15}) {
      Problem problem(dims > 270 ? 20 : 133, dims > 270 ? 9 : 261, dims);
      // The first rows are as long and as far apart as they can be, or zeros.
      const double least = dtype == DType::int8 ? -128 : 0, first_rows[] = {least, least + 255, 0};
      problem.change([&](double value, Index row, Index) {
        return row < 3 ? first_rows[row] : least + std::clamp(std::round(128 + 70 * value), 0.0, 255.0);
      });
      problem.set_type(dtype);
      problem.tile_rows = ++round % 2 ? 140 : 300;
      for (const Measure measure : all_measures) {
        problem.plan = {measure, dims, problem.plan.probes, std::ssize(problem.gallery.rows), {}, every_pair};
        EXPECT_TRUE(is_serial(problem)) << name_of(dtype) << ", " << dims << ", measure " << static_cast<int>(measure);
      }
    }
  }
}

TEST_F(GpuRoutes, TiesGoToTheFirstRowsInListsOfAnyLength) {
  for (const Index dims : {1, 12}) {
    Problem problem(40, 9000, dims);
    problem.change([](double value, Index, Index) { return std::round(value / 2); });
    problem.tile_rows = 7000;
    problem.plan = {Measure::l2sq, dims, 40, 0, {}, every_pair};
    const std::vector<Row> keys = problem.serial_keys();
    for (const Index top : {1, 33, 128, 129, 257, 1024, 1025, 3000}) {
      problem.plan.top = top;
      EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer(keys)) << dims << " dimensions, top " << top;
    }
  }
}

TEST_F(GpuRoutes, ManyProbesWithShortLinesReachAThreshold) {
  for (const DType dtype : {DType::float16, DType::float32, DType::float64, DType::int8}) {
    for (const Measure measure : {Measure::cosine, Measure::l2}) {
      Problem problem(4200, 300, measure == Measure::l2 ? 20 : 35);
      // The copies overflow their lines.
      problem.change([](double value, Index row, Index) { return row % 5 == 0 ? 3 : value * 20; });
      problem.set_type(dtype);
      problem.plan.measure = measure;
      problem.plan.selection = {.min_score = measure == Measure::l2 ? -60 : 0.4, .exclude_self = true};
      EXPECT_TRUE(is_serial(problem)) << name_of(dtype);
      EXPECT_LT(problem.counts.computed, 4200 * 300 / 2);
    }
  }
}

TEST_F(GpuRoutes, ShortLinesNameASumThatOverflows) {
  Problem problem(4200, 100, 8);
  problem.set_type(DType::float64);
  problem.plan.measure = Measure::ip;
  problem.plan.selection.min_score = 1e300;
  problem.probes.rows[3][0] = 1e154;
  problem.gallery.rows[40][0] = -1e155;
  EXPECT_THROW(problem.answer(gpu()), InputError);
}

TEST_F(GpuRoutes, TheKeysOfTheBestFewLoseNoneOfACrowd) {
  Problem problem(8, 12'000, 256);
  problem.change([](double value, Index row, Index dim) { return pattern(dim + row % 3) + value / 30; });
  problem.plan = {Measure::l2, 256, 8, 5, {}, {1, 1, 12'000}};
  EXPECT_TRUE(is_serial(problem));
  EXPECT_LT(problem.counts.computed, 8 * 4000);
}

TEST_F(GpuRoutes, FewProbesThatFailInTwoCrowdsNeedNoCodes) {
  Problem problem(40, 9000, 72);
  problem.change([](double value, Index row, Index) { return (row % 2 ? 1000 : -1000) + value / 100; });
  problem.plan = {Measure::l2, 72, 40, 5, {}, {1, 1, 600, {}, {}, true}};
  EXPECT_TRUE(is_serial(problem));
  EXPECT_LT(problem.counts.computed, 40 * 30);
}

TEST(Shuffling, IsAProductModuloTheRows) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 100'000; ++trial) {
    const Index rows = most_tile_rows - static_cast<Index>(random() % (most_tile_rows - 1)) / (trial % 2 ? 1 : 1 << 20);
    const auto stride = static_cast<Index>(random() % rows), place = static_cast<Index>(random() % rows);
    ASSERT_EQ(Shuffle(rows, stride)[place], place * stride % rows);
  }
}

}  // namespace
}  // namespace rankfold::search
