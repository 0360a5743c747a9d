// Attacks the bound of docs/score-bound.md: on every pair, through the lists, and where it trusts the tensor cores.

#include <fmt/core.h>

#include <functional>

#include "kernels/score/cuda_product.hpp"
#include "kernels/score/cuda_steps.hpp"
#include "problem.hpp"

namespace rankfold::score {
namespace {

struct Attack {
  const char* name;
  std::function<void(Problem&)> apply;
};

template <class Change>
void change_values(Problem& problem, Change change) {
  for (Side* side : {&problem.probes, &problem.gallery}) {
    for (Index i = 0; i < std::ssize(side->values); ++i)
      side->values[i] = change(side->values[i], i / side->width(), i % side->width());
  }
}

/// Every row becomes one of three, with about `changes` values moved by one.
void make_alike(Problem& problem, Index changes) {
  const Side originals = problem.uniform_side(3);
  change_values(problem, [&](std::int8_t, Index row, Index at) {
    return originals.item(row % 3).values[at] ^ (static_cast<Index>(problem.random() % originals.width()) < changes);
  });
}

double normal(Problem& problem) { return std::normal_distribution<>()(problem.random); }

const std::vector<Attack>& attacks() {
  static const std::vector<Attack> all{
      {"uniform", [](Problem&) {}},
      {"duplicates", [](Problem& p) { make_alike(p, 0); }},
      {"near ties", [](Problem& p) { make_alike(p, 1); }},
      {"ties but for the last bits",
       [](Problem& p) {
         make_alike(p, 0);
         p.supply_weights([&] { return 1 + 0x1p-52 * static_cast<double>(p.random() % 4); });
       }},
      {"every rounding one way",
       [](Problem& p) {
         change_values(p, [](std::int8_t, Index, Index) { return 127; });
         p.supply_weights([] { return 1.0004; });
       }},
      {"sparse",
       [](Problem& p) { change_values(p, [&](std::int8_t v, Index, Index) { return p.random() % 50 ? 0 : v; }); }},
      {"zero rows and prefixes",
       [](Problem& p) {
         change_values(p, [](std::int8_t v, Index row, Index at) { return row % 4 == 0 || at < row % 50 ? 0 : v; });
       }},
      {"weights of both signs", [](Problem& p) { p.supply_weights([&] { return normal(p); }); }},
      {"wild weights", [](Problem& p) { p.supply_weights([&] { return p.wild_weight(); }); }},
      {"weights across float16's range",
       [](Problem& p) { p.supply_weights([&] { return std::exp2(12 * normal(p)); }); }},
      {"huge weights on zeros, tiny ones on the rest",
       [](Problem& p) {
         change_values(p,
                       [&](std::int8_t v, Index, Index at) { return at % p.geometry.dims < p.geometry.step ? 0 : v; });
         p.supply_weights([&, at = 0]() mutable { return at++ % p.geometry.segments() == 0 ? 1e100 : 1e-100; });
       }},
      {"probe weights that cancel",
       [](Problem& p) {
         p.supply_weights([] { return 1.0; });
         std::fill_n(p.probes.weights.begin(), p.probes.weights.size() / 2, -1.0);
       }},
  };
  return all;
}

class Bounding : public test::OnGpu {
 protected:
  struct RescaledSide {
    RescaledSide(const Layout& layout, const Side& side, Direction* directions, bool sets_directions)
        : halves(gpu(), side.count * layout.item_bytes()), bounds(gpu(), side.count) {
      const Uploaded stored(gpu(), side, {0, side.count});
      Buffer<std::int8_t> values(gpu(), halves.size());
      Buffer<double> weights(gpu(), side.count * layout.item_chunks());
      Buffer<Index> fault(gpu(), 1);
      pack_values(gpu(), layout, stored.items, values.data(), fault.data());
      pack_weights(gpu(), layout, stored.items, values.data(), weights.data(), fault.data());
      const Packed packed{values.data(), weights.data(), side.count};
      if (sets_directions) find_directions(gpu(), layout, packed, directions);
      rescale(gpu(), layout, packed, directions, {halves.data(), bounds.data()});
      gpu().synchronize();
    }

    Buffer<Half> halves;
    Buffer<RowBound> bounds;
  };

  /// The gallery's count is a multiple of 4.
  static std::vector<float> multiply(const Buffer<Half>& probes, const Buffer<Half>& gallery, Index columns) {
    const Index rows = gallery.size() / columns;
    Buffer<float> products(gpu(), probes.size() / columns * rows);
    const HalfProduct product(gpu());
    product.multiply({probes.data(), probes.size() / columns}, {gallery.data(), rows}, columns, products.data(), rows);
    return products.download();
  }

  static Index count_scores_above_bound(const Problem& problem) {
    const Layout& layout = problem.plan.layout;
    Buffer<Direction> directions(gpu(), layout.item_chunks());
    const RescaledSide probes(layout, problem.probes, directions.data(), true);
    const RescaledSide gallery(layout, problem.gallery, directions.data(), false);
    const std::vector<float> products = multiply(probes.halves, gallery.halves, layout.item_bytes());
    const std::vector<RowBound> probe_bounds = probes.bounds.download();
    const std::vector<RowBound> row_bounds = gallery.bounds.download();
    Index above = 0;
    for (Index pair = 0; pair < std::ssize(products); ++pair) {
      const Index probe = pair / problem.gallery.count;
      const Index row = pair % problem.gallery.count;
      const double bound = greatest_score(products[pair], row_bounds[row], probe_bounds[probe]);
      above += !(std::isfinite(bound) && problem.serial_score(probe, row) <= bound);
    }
    return above;
  }
};

TEST_F(Bounding, NoScoreExceedsItsBound) {
  const reference::Geometry shapes[] = {{1, 40, 16, 40}, {2, 100, 100, 100}, {3, 70, 7, 60}, {2, 4500, 16, 4500}};
  for (const Attack& attack : attacks()) {
    for (const reference::Geometry& shape : shapes) {
      Problem problem(shape, shape.dims < 1000 ? 32 : 8, shape.dims < 1000 ? 64 : 12);
      attack.apply(problem);
      EXPECT_EQ(count_scores_above_bound(problem), 0) << attack.name << ", " << shape.dims << " dimensions";
    }
  }
}

TEST_F(Bounding, PruningChangesNoList) {
  for (const Attack& attack : attacks()) {
    Problem problem({2, 50, 16, 50}, 14, 150);
    attack.apply(problem);
    problem.plan.top = 3;
    problem.plan.exclude_self = true;
    problem.plan.pruning = {.enabled = true, .rows_per_place = 0, .survivor_cost = 1};
    problem.tile_rows = 53;
    EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer()) << attack.name;
    EXPECT_EQ(problem.counts.rows, problem.gallery.count) << attack.name;
  }
}

TEST_F(Bounding, FewPairsOfOrdinaryDataSurvive) {
  Problem problem({2, 128, 16, 128}, 33, 2000);
  problem.plan.top = 1;
  problem.plan.pruning.enabled = true;
  problem.tile_rows = 1000;
  EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer());
  EXPECT_EQ(problem.counts.rows, 1000);
  EXPECT_LT(problem.counts.survivors, 4 * problem.probes.count);

  problem.plan.min_score = problem.serial_score(0, 1500);
  problem.plan.top = 2;
  EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer());
}

TEST_F(Bounding, TheExactKernelTakesOverAndTheBoundIsTriedLessOften) {
  Problem problem({1, 16, 16, 16}, 13, 12 * 64);
  make_alike(problem, 0);
  problem.plan.top = 1;
  problem.plan.pruning = {.enabled = true, .rows_per_place = 64};
  problem.tile_rows = 64;
  EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer());
  EXPECT_EQ(problem.counts.rows, 0);
  EXPECT_EQ(problem.counts.rows_given_up, 4 * 64);  // tiles 1, 3, 6 and 11
}

// One product of 2^30 makes float32's last place 128. The others lie just under that, or under a half, quarter or
// eighth of it, so that an adder which truncates loses them whole.
TEST_F(Bounding, TensorCoresLoseNoMoreThanTheProofAllows) {
  constexpr Index count = 128;
  for (const Index columns : {Index{64}, slice_columns, 3 * slice_columns}) {
    std::vector<Half> probes(count * columns, Half::from(1));
    std::vector<Half> gallery(count * columns);
    const auto small = [](Index row) {
      return (row % 2 ? 127.9375F : -127.9375F) / static_cast<float>(1 << row / 2 % 4);
    };
    for (Index row = 0; row < count; ++row) {
      std::fill_n(&gallery[row * columns], columns, Half::from(small(row)));
      probes[row * columns] = Half::from(32768);
      gallery[row * columns] = Half::from(row / 8 % 2 ? 32768 : -32768);
    }
    const std::vector<float> products = multiply({gpu(), probes}, {gpu(), gallery}, columns);
    double worst = 0;
    for (Index pair = 0; pair < count * count; ++pair) {
      const Index row = pair % count;
      const double rest = static_cast<double>(columns - 1) * small(row);
      const double exact = (row / 8 % 2 ? 0x1p30 : -0x1p30) + rest;
      worst =
          std::max(worst, std::fabs(products[pair] - exact) / (0x1p30 + std::fabs(rest)) / summation_error(columns));
    }
    EXPECT_LE(worst, 1) << columns << " columns";
    RecordProperty(fmt::format("share_of_allowance_{}", columns), fmt::format("{:.3f}", worst));
  }
}

}  // namespace
}  // namespace rankfold::score
