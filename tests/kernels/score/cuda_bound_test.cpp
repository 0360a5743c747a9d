// Attacks the bound of docs/bounds.md on scores: on every pair, and through the lists.

#include <fmt/core.h>

#include <functional>

#include "../topk/cuda_prefiltering.hpp"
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
    RescaledSide(const Layout& layout, Bands bands, const Side& side, Direction* directions, bool sets_directions)
        : owned(gpu(), topk::Precision::float16, side.count, bands.columns(layout)) {
      const Uploaded stored(gpu(), side, {0, side.count});
      Buffer<std::int8_t> values(gpu(), side.count * layout.item_bytes());
      Buffer<double> weights(gpu(), side.count * layout.item_chunks());
      Buffer<Index> fault(gpu(), 1);
      pack_values(gpu(), layout, stored.items, values.data(), fault.data());
      pack_weights(gpu(), layout, stored.items, values.data(), weights.data(), fault.data());
      const Packed packed{values.data(), weights.data(), side.count};
      if (sets_directions) find_directions(gpu(), layout, bands, packed, directions);
      rescale(gpu(), layout, bands, packed, directions, owned.codes);
      gpu().synchronize();
    }

    topk::OwnedCodes owned;
  };

  static Index count_scores_above_bound(const Problem& problem, Bands bands) {
    const Layout& layout = problem.plan.layout;
    Buffer<Direction> directions(gpu(), bands.chunks(layout));
    const RescaledSide probes(layout, bands, problem.probes, directions.data(), true);
    const RescaledSide gallery(layout, bands, problem.gallery, directions.data(), false);
    const auto uppers = topk::upper_bounds(gpu(), probes.owned.codes, gallery.owned.codes, -INFINITY);
    Index above = 0;
    for (Index probe = 0; probe < problem.probes.count; ++probe) {
      for (Index row = 0; row < problem.gallery.count; ++row)
        above += !(problem.serial_score(probe, row) <= uppers[probe][row]);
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
      for (const Bands bands : {Bands{}, Bands::finest(problem.plan.layout)})
        EXPECT_EQ(count_scores_above_bound(problem, bands), 0) << attack.name << ", " << shape.dims << " dimensions";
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

TEST_F(Bounding, SparseRowsAreBoundedInBands) {
  Problem problem({8, 1024, 16, 1024}, 16, 4000);
  change_values(problem, [&](std::int8_t value, Index, Index) { return problem.random() % 14 ? 0 : value; });
  problem.plan.top = 1;
  problem.plan.pruning.enabled = true;
  problem.tile_rows = 2000;
  EXPECT_TRUE(problem.answer(gpu()) == problem.serial_answer());
  EXPECT_EQ(problem.counts.rows, 2000);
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

}  // namespace
}  // namespace rankfold::score
