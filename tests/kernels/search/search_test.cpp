// Holds the searchers to the serial reference, to the bit, on data that is built to break their bound.

#include <fmt/core.h>

#include "attacks.hpp"
#include "core/error.hpp"

namespace rankfold::search {
namespace {

using topk::Precision;

class Searching : public test::OnEachDevice {
 protected:
  /// Each way in which the device can take a tile.
  static std::vector<Tuning> tunings() {
    if (!device().is_gpu())
      return {{.path = CpuPath::codes},
              {.path = CpuPath::estimates},
              {.path = CpuPath::narrow},
              {.path = CpuPath::dense},
              {.path = CpuPath::leaders}};
    return {{1, 1, 0, Precision::int8},
            {1, 1, 0, Precision::float16},
            {1, 1, 260},
            {1, 1, 270, Precision::int8, {}, true},
            {1, 1, 290, {}, {}, true},
            {most_tile_rows}};
  }

  static void expect_serial_answer(Problem& problem, const std::vector<Row>& keys, const std::string& what) {
    const Answer expected = problem.serial_answer(keys);
    int way = 0;
    for (const Tuning& tuning : tunings()) {
      problem.plan.tuning = tuning;
      EXPECT_TRUE(problem.answer(device()) == expected) << fmt::format(
          "{}: measure {}, top {}, tuning {}", what, static_cast<int>(problem.plan.measure), problem.plan.top, way++);
      if (device().is_gpu() && problem.plan.top == 0) {
        EXPECT_TRUE(problem.placed_pairs(device()) == expected) << what << ", placed, tuning " << way - 1;
      }
    }
  }

  static std::string error_of(Problem& problem) {
    try {
      problem.answer(device());
    } catch (const InputError& error) {
      return error.what();
    }
    return "no error";
  }
};
RANKFOLD_ON_EACH_DEVICE(Searching);

TEST_P(Searching, NoDataBreaksTheBound) {
  std::uint64_t seed = 0;
  for (const Attack& attack : attacks()) {
    for (const Measure measure : all_measures) {
      constexpr Index dims[] = {1, 3, 37, 64, 132, 200, 8};
      Problem problem(13, 700, dims[seed % std::size(dims)], seed);
      problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
      problem.set_type(attack.dtype);
      problem.plan.measure = measure;
      problem.tile_rows = ++seed % 2 ? 700 : 333;
      const std::vector<Row> keys = problem.serial_keys();
      problem.plan.top = 5;
      expect_serial_answer(problem, keys, attack.name);

      problem.plan.top = 1;
      problem.plan.assigns = true;
      expect_serial_answer(problem, keys, attack.name);
      problem.plan.assigns = false;

      // A threshold that a pair meets exactly.
      Row first = keys[4];
      std::ranges::nth_element(first, first.begin() + 20, std::greater{});
      problem.plan.top = 0;
      problem.plan.selection.min_score = first[20];
      expect_serial_answer(problem, keys, attack.name);
    }
  }
}

// Survivors wait only in a long tile.
TEST_P(Searching, NoDataBreaksALowerBound) {
  std::uint64_t seed = 0;
  for (const Attack& attack : attacks()) {
    for (const Measure measure : all_measures) {
      ++seed;
      Problem problem(seed % 2 ? 3 : 11, 4500, seed % 3 ? 6 : 35, seed);
      problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
      problem.set_type(attack.dtype);
      problem.plan.measure = measure;
      const std::vector<Row> keys = problem.serial_keys();
      for (const Index top : {1, 40}) {
        problem.plan.top = top;
        const Answer expected = problem.serial_answer(keys);
        for (const Tuning& tuning : device().is_gpu() ? std::vector{problem.plan.tuning} : tunings()) {
          problem.plan.tuning = tuning;
          EXPECT_TRUE(problem.answer(device()) == expected)
              << attack.name << ", measure " << static_cast<int>(measure) << ", top " << top << ", path "
              << static_cast<int>(*tuning.path);
        }
      }
    }
  }
}

TEST_P(Searching, ManyProbesAreAssigned) {
  Problem problem(18'000, 600, 4);
  // Every probe that is nearest to these ties overflows its line.
  for (Index row = 0; row < 150; ++row) problem.gallery.rows[4 * row] = {0.5, 0, 0, 0};
  problem.plan.top = 1;
  problem.plan.assigns = true;
  problem.plan.tuning.path = CpuPath::leaders;
  for (const Measure measure : {Measure::cosine, Measure::l2}) {
    problem.plan.measure = measure;
    problem.plan.selection.min_score = measure == Measure::l2 ? -0.8 : -INFINITY;
    EXPECT_TRUE(problem.answer(device()) == problem.serial_answer());
  }
}

TEST_P(Searching, ARankWithNoProbesCanPlan) {
  for (const bool assigns : {false, true}) {
    const auto bytes_for = [&](Index probes) {
      const Plan plan{Measure::l2, 5, probes, 1, {}, {}, assigns};
      return dispatch(device(), [&](const auto& on) { return footprint(on, plan, 3); }).scratch_bytes;
    };
    EXPECT_LE(bytes_for(0), bytes_for(1));
  }
}

TEST_P(Searching, SumsThatHaveOneRootTie) {
  Problem problem(40, 3, 2);
  problem.probes.rows.assign(40, {0, 0});
  problem.gallery.rows = {{3, 0}, {1, 0x1p-26}, {1, 0}};
  problem.plan = {Measure::l2, 2, 40, 1, {}, {}, true};
  const Answer answer = problem.answer(device());
  EXPECT_TRUE(answer == problem.serial_answer());
  EXPECT_EQ(answer.indices.front(), 1);

  problem.plan = {Measure::l2, 2, 40, 0, {.min_score = -1}};
  expect_serial_answer(problem, problem.serial_keys(), "both reach it");
}

class SearchingOnGpu : public test::OnGpu {
 protected:
  static void expect_the_cpus_answer(Problem& problem) {
    const Answer expected = problem.answer(test::cpu());
    EXPECT_TRUE(problem.answer(gpu()) == expected) << "measure " << static_cast<int>(problem.plan.measure);
  }
};

TEST_F(SearchingOnGpu, CopiesThatOverflowTheirLinesGetLongerOnes) {
  Problem problem(2100, 70'000, 8);
  problem.change([](double, Index row, Index dim) { return pattern(8 * (row % 60) + dim); });
  problem.plan.measure = Measure::l2;
  problem.plan.top = 5;
  problem.plan.selection.exclude_self = problem.plan.tuning.prefers_local_centres = true;
  expect_the_cpus_answer(problem);
  EXPECT_LT(problem.counts.computed, 2100 * 70'000 / 10);
}

TEST_F(SearchingOnGpu, LocalCentresTellCrowdedRowsApart) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Measure measure : {Measure::cosine_distance, Measure::ip, Measure::l2}) {
      // Each crowd has more than a slab of probes.
      Problem problem(400, 9000, dtype == DType::float32 ? 136 : 37);
      problem.change([](double value, Index row, Index dim) { return pattern(dim + row % 3) + value * 1e-4; });
      problem.set_type(dtype);
      problem.plan.measure = measure;
      problem.plan.top = 5;
      problem.plan.tuning = {1, 1, 600, {}, {}, true};
      problem.plan.selection.exclude_self = true;
      expect_the_cpus_answer(problem);
      EXPECT_EQ(problem.counts.local, 400 * 9000);
      EXPECT_LT(problem.counts.computed, 400 * 30);
    }
  }
}

TEST_F(SearchingOnGpu, ALargeCrowdGetsCodesAboutItsCentre) {
  for (const Measure measure : {Measure::cosine, Measure::ip, Measure::l2sq}) {
    Problem problem(900, 4000, 72);
    problem.change([](double value, Index row, Index dim) { return pattern(dim + row % 3) + value * 1e-4; });
    problem.plan.measure = measure;
    problem.plan.top = 3;
    problem.plan.tuning = {1, 1, 400, {}, {}, true};
    expect_the_cpus_answer(problem);
    EXPECT_GE(problem.counts.local, 600 * 4000) << "all but the crowd that may be at the centre";
    EXPECT_LT(problem.counts.computed, 900 * 30);
  }
}

TEST_F(SearchingOnGpu, PairsThatSurelyCountAreNotComputed) {
  for (const Measure measure : {Measure::cosine, Measure::cosine_distance, Measure::l2, Measure::l2sq}) {
    Problem problem(150, 5000, 24);
    problem.change([](double value, Index row, Index dim) { return pattern(dim + row % 3) + value * 1e-3; });
    problem.plan.measure = measure;
    problem.plan.tuning = {1, 1, 400, {}, {}, true};
    const std::vector<Row> keys = problem.serial_keys();
    problem.plan.selection = {.min_score = keys[0][3], .exclude_earlier = true};
    std::vector<Index> expected(150);
    const std::vector<Index> pairs = problem.serial_answer(keys).indices;
    for (std::size_t i = 0; i < pairs.size(); i += 2) ++expected[pairs[i]];
    EXPECT_EQ(problem.pair_counts(gpu()), expected);
    EXPECT_LT(problem.counts.computed, std::ssize(pairs) / 2 / 4);
  }
}

TEST_F(SearchingOnGpu, ARotationSpreadsLargeDimensions) {
  for (const Index dims : {100, 384, 768, 1300}) {
    Problem problem(9, 3000, dims);
    problem.change([](double value, Index, Index dim) { return value / std::sqrt(dim + 1); });
    problem.plan.top = 5;
    problem.plan.tuning.precision = Precision::int8;
    expect_the_cpus_answer(problem);
    EXPECT_LT(problem.counts.computed, 9 * 20) << dims;
  }
}

TEST_F(SearchingOnGpu, LongRowsAreAssignedByEitherPrecision) {
  for (const Precision precision : {Precision::int8, Precision::float16}) {
    Problem problem(700, 900, 262);
    problem.plan = {Measure::l2, 262, 700, 1, {}, {.precision = precision}, true};
    expect_the_cpus_answer(problem);
    EXPECT_LT(problem.counts.computed, 700 * 5);
  }
}

TEST_F(SearchingOnGpu, ProbesThatInt8CannotAssignStartAgainInFloat16) {
  Problem problem(700, 900, 262);
  problem.change([](double value, Index row, Index dim) { return pattern(dim + row % 3) + value / 10; });
  problem.plan = {Measure::l2, 262, 700, 1, {}, {.least_prefiltered_rows = 1}, true};
  expect_the_cpus_answer(problem);
  EXPECT_EQ(problem.counts.bounded[static_cast<int>(Precision::float16)], 700 * 900);
  EXPECT_LT(problem.counts.computed, 700 * 30);
}

TEST_P(Searching, EveryElementTypeOnEitherSide) {
  for (std::size_t type = 0; type < all_dtypes.size(); ++type) {
    Problem problem(5, 300, 21, type);
    problem.change([](double value, Index, Index) { return std::min(std::fabs(value) * 30, 127.0); });
    problem.gallery.dtype = all_dtypes[type];
    problem.probes.dtype = all_dtypes[(type + 1) % all_dtypes.size()];
    problem.plan.top = 4;
    for (const Measure measure : {Measure::cosine, Measure::l2}) {
      problem.plan.measure = measure;
      expect_serial_answer(problem, problem.serial_keys(), std::string(name_of(all_dtypes[type])));
    }
  }
}

TEST_P(Searching, ListsOfAnyLength) {
  Problem problem(3, 20000, 5);
  problem.plan.measure = Measure::l2;
  problem.tile_rows = 17000;
  const std::vector<Row> keys = problem.serial_keys();
  for (const Index top : {1, 100, 3000, 16385, 20000}) {
    problem.plan.top = top;
    expect_serial_answer(problem, keys, "long lists");
  }
}

TEST_P(Searching, PairsArePassedOver) {
  Problem problem(300, 300, 24);
  problem.probes.rows = problem.gallery.rows;
  const std::vector<Row> keys = problem.serial_keys();
  problem.tile_rows = 280;
  problem.plan.selection = {.min_score = 0.4, .exclude_self = true};
  for (const bool labelled : {false, true}) {
    for (Index row = 0; labelled && row < 300; ++row)
      problem.gallery.labels.push_back(static_cast<std::int16_t>(row % 3 - 1));
    problem.probes.labels = problem.gallery.labels;
    for (const Index top : {7, 0}) {
      problem.plan.top = top;
      problem.plan.selection.exclude_earlier = top == 0;
      expect_serial_answer(problem, keys, labelled ? "labels" : "itself");
    }
  }
}

TEST_P(Searching, KeptCodesServe) {
  Problem problem(70, 2500, 40);
  problem.keeps_codes = true;
  problem.set_type(DType::float64);
  problem.plan.top = 3;
  for (const Measure measure : all_measures) {
    problem.plan.measure = measure;
    problem.tile_rows = measure == Measure::ip ? 900 : 2500;
    expect_serial_answer(problem, problem.serial_keys(), "kept");
  }
}

TEST_P(Searching, FewPairsAreComputed) {
  // Threads that start together have no pruning threshold from each other yet, so their count depends on the scheduler.
  const Cpu one_thread(1);
  const Device& on = device().is_gpu() ? device() : one_thread;
  for (const double offset : {0, 1000}) {
    for (const Measure measure : {Measure::cosine, Measure::ip, Measure::l2}) {
      Problem problem(12, 6000, 160);
      problem.change([&](double value, Index, Index) { return offset + value / 100; });
      problem.plan.measure = measure;
      problem.plan.top = 2;
      EXPECT_TRUE(problem.answer(on) == problem.serial_answer());
      EXPECT_LT(problem.counts.computed, 40 * problem.plan.probes)
          << offset << ", measure " << static_cast<int>(measure);
    }
  }
}

TEST_P(Searching, AValueThatIsNotFiniteIsNamed) {
  for (const Tuning& tuning : tunings()) {
    for (const Measure measure : {Measure::cosine, Measure::l2}) {
      for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
        Problem problem(4, 600, 8);
        problem.plan.tuning = tuning;
        problem.plan.measure = measure;
        problem.plan.top = 1;
        problem.plan.assigns = tuning.capacity > 0;
        problem.set_type(dtype);
        problem.gallery.rows[590][0] = NAN;
        problem.gallery.rows[19][7] = -INFINITY;
        EXPECT_TRUE(error_of(problem).starts_with("gallery: row 19 holds NaN or infinity"));
        problem.probes.rows[2][3] = NAN;
        EXPECT_TRUE(error_of(problem).starts_with("probes: row 2 holds NaN or infinity"));
      }
    }
  }
}

TEST_P(Searching, AnOverflowIsAnErrorEvenInThePoorestPair) {
  for (const Tuning& tuning : tunings()) {
    for (const Measure measure : {Measure::ip, Measure::l2}) {
      Problem problem(4, 600, 8);
      problem.set_type(DType::float64);
      problem.plan = {measure, 8, 4, 1, {}, tuning, tuning.capacity > 0};
      problem.probes.rows[3][0] = 1e154;
      problem.gallery.rows[400][0] = measure == Measure::ip ? -1e155 : -1e154;
      EXPECT_EQ(error_of(problem),
                "the sum for row 3 of probes and row 400 of gallery overflows float64; scale the values down");

      problem.plan.assigns = false;
      problem.gallery.labels.assign(600, 0);
      problem.probes.labels = {1, 1, 1, 2};
      problem.gallery.labels[400] = 2;
      EXPECT_TRUE(problem.answer(device()) == problem.serial_answer());
    }
  }
}

TEST_P(Searching, RowsOfSeveralSlicesAndTooLongToQuantise) {
  for (const Index dims : {2 * topk::slice_columns + 70, topk::most_codes_columns + 1}) {
    Problem problem(2, 9, dims);
    problem.plan.top = 2;
    EXPECT_TRUE(problem.answer(device()) == problem.serial_answer());
  }
}

}  // namespace
}  // namespace rankfold::search
