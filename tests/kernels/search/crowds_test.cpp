// Few probes on a GPU, in crowds that a sample of the rows shows, against the serial reference.

#include "attacks.hpp"
#include "core/error.hpp"

namespace rankfold::search {
namespace {

constexpr Measure distances[] = {Measure::cosine, Measure::cosine_distance, Measure::l2, Measure::l2sq};

class SampledCrowds : public test::OnGpu {
 protected:
  static constexpr Tuning sampling{.least_prefiltered_rows = 1,
                                   .rows_per_place = 1,
                                   .capacity = 1000,
                                   .prefers_local_centres = true,
                                   .least_tried_values = 0};

  static Problem in_crowds(Index crowds, double noise, Measure measure, DType dtype, Index dims) {
    Problem problem(21, 6000, dims, crowds + dims);
    problem.change(
        [&](double value, Index row, Index dim) { return pattern(dim + row % crowds * 500) + noise * value; });
    problem.set_type(dtype);
    problem.plan = {measure, dims, 21, 5, {}, sampling};
    return problem;
  }

  /// A list, the pairs up to one that meets the threshold exactly, and their numbers, which take lower bounds.
  static void expect_serial_answers(Problem& problem, const std::string& name) {
    SCOPED_TRACE(name + ", measure " + std::to_string(static_cast<int>(problem.plan.measure)));
    const std::vector<Row> keys = problem.serial_keys();
    Row ranked = keys[4];
    std::ranges::nth_element(ranked, ranked.begin() + 200, std::greater{});
    Problem pairs = problem;
    pairs.plan.top = 0;
    pairs.plan.selection.min_score = ranked[200];
    const Answer expected = pairs.serial_answer(keys);
    std::vector<Index> counts(problem.plan.probes);
    for (std::size_t i = 0; i < expected.indices.size(); i += 2) ++counts[expected.indices[i]];
    EXPECT_TRUE(pairs.answer(gpu()) == expected);
    EXPECT_EQ(pairs.pair_counts(gpu()), counts);
    EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer(keys));
  }

  static bool took_one_reading(const Problem& problem) {
    return problem.counts.local == problem.plan.probes * std::ssize(problem.gallery.rows) &&
           std::ranges::max(problem.counts.bounded) == 0 && problem.counts.computed < problem.plan.probes * 100;
  }
};

TEST_F(SampledCrowds, NoDataBreaksTheirBounds) {
  std::uint64_t seed = 0;
  for (const Attack& attack : attacks()) {
    for (const Measure measure : distances) {
      constexpr Index dims[] = {3, 37, 64, 132, 20};
      Problem problem(9, 1500, dims[seed % std::size(dims)], seed);
      ++seed;
      problem.change([&](double value, Index row, Index dim) { return attack.value(problem, value, row, dim); });
      problem.set_type(attack.dtype);
      problem.plan = {measure, problem.plan.dims, 9, 5, {}, sampling};
      expect_serial_answers(problem, attack.name);
    }
  }
}

TEST_F(SampledCrowds, TakeOneReadingOfTheRows) {
  for (const Measure measure : distances) {
    for (const Index crowds : {2, 7}) {
      for (const auto& [dtype, dims, noise] :
           {std::tuple{DType::float32, 132, 1e-4}, std::tuple{DType::float32, 37, 1e-2},
            std::tuple{DType::float16, 64, 4e-3}, std::tuple{DType::float64, 20, 1e-5}}) {
        Problem problem = in_crowds(crowds, noise, measure, dtype, dims);
        problem.plan.selection.exclude_self = true;
        expect_serial_answers(problem, std::string(name_of(dtype)));
        EXPECT_TRUE(took_one_reading(problem)) << crowds << " crowds of " << name_of(dtype);
      }
    }
  }
}

// Those that are far in their leading dimensions are dismissed, and the others have factors that are far from right.
TEST_F(SampledCrowds, LoseNoRowThatItsLeadingDimensionsBelie) {
  for (const Measure measure : distances) {
    for (const Index crowds : {1, 3}) {
      Problem problem = in_crowds(crowds, 3e-3, measure, DType::float32, 400);
      for (Index row = 0; row < 6000; ++row) {
        Row& values = problem.gallery.rows[row];
        const double length = is_cosine(measure) ? std::exp2(3 * problem.normal()) : 1;
        const double strays[] = {0, -1, 30, 0.01}, lead = row % 100 < 4 ? strays[row % 100] : 1;
        // The nearest rows have nearly all their distance in the leading dimensions.
        if (row % 100 == 50) values = problem.probes.rows[row / 100 % 21];
        for (Index dim = 0; dim < 400; ++dim) {
          if (dim < 32)
            values[dim] = row % 100 == 50 ? values[dim] * (1.015 + 0.003 * problem.normal()) : values[dim] * lead;
          values[dim] *= row % 100 == 5 ? 0 : length;
        }
      }
      expect_serial_answers(problem, std::to_string(crowds) + " crowds");
    }
  }
}

TEST_F(SampledCrowds, NameABadRowThatNoProbeIsNear) {
  for (const double bad : {double{NAN}, 1e200}) {
    for (const Index row : {700, 732, 5999}) {
      Problem problem = in_crowds(2, 1e-4, Measure::l2, DType::float64, 70);
      problem.gallery.rows[row].assign(70, 5);
      problem.gallery.rows[row].back() = bad;
      // Only the second crowd's probes meet it.
      for (Index i = 0; i < 21; ++i) problem.probes.labels.push_back(static_cast<std::int16_t>(i % 2));
      problem.gallery.labels.assign(6000, 0);
      try {
        problem.answer(gpu());
        ADD_FAILURE() << "no error for row " << row;
      } catch (const InputError& error) {
        EXPECT_NE(std::string(error.what()).find("row " + std::to_string(row)), std::string::npos) << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace rankfold::search
