#include "finding.hpp"

namespace rankfold::nearest {
namespace {

class Nearest : public test::OnEachDevice {
 protected:
  template <class T>
  static void expect_brute_force(const Cloud<T>& queries, const Cloud<T>& reference, const Question<T>& question = {}) {
    expect_equal(find(device(), queries, reference, question), brute_force(queries, reference, question));
  }

  template <class T>
  static void try_every_shape(int top, Index size) {
    for (const auto& [name, shape] : shapes<T>()) {
      SCOPED_TRACE(name);
      const Cloud<T> reference = draw<T>(shape, size, 1);
      Cloud<T> queries = draw<T>(shape, size / 15, 2);
      std::ranges::copy(queries_around(reference, size / 50), std::back_inserter(queries));
      expect_brute_force(queries, reference, {.top = top});
    }
  }
};
RANKFOLD_ON_EACH_DEVICE(Nearest);

TEST_P(Nearest, EqualsBruteForceOnEveryShapeInFloat32) { try_every_shape<float>(1, 3000); }
TEST_P(Nearest, EqualsBruteForceOnEveryShapeInFloat64) { try_every_shape<double>(1, 3000); }

TEST_P(Nearest, ListsEqualBruteForceOnEveryShape) {
  try_every_shape<float>(16, 1000);
  try_every_shape<double>(5, 1000);
  try_every_shape<float>(70, 500);
  try_every_shape<double>(40, 500);
}

TEST_P(Nearest, ListsKeepTheOrderOfDistancesThatDifferInTheirLastBits) {
  // Each point has a few others almost on top of it.
  auto points = draw<double>(shapes<double>().at("cube"), 900, 1);
  for (std::size_t i = 300; i < points.size(); ++i) points[i] = points[i % 300] + points[i] * (i % 2 ? 1e-9 : 1e-5);
  for (const int top : {4, 16, 31, 128}) expect_brute_force(points, points, {.top = top, .excludes_self = true});
}

TEST_P(Nearest, ListsOfAnyLengthEqualBruteForce) {
  for (const char* name : {"cube", "lattice", "with holes"}) {
    const auto points = draw<float>(shapes<float>().at(name), 300, 1);
    for (const int top : {1, 2, 8, 9, 17, 32, 64, 65, 85, 86, 128, 129, 299, 301}) {
      SCOPED_TRACE(std::to_string(top) + " " + name);
      expect_brute_force(points, points, {.top = top, .excludes_self = top != 2});
      expect_brute_force(points, points, {.max_distance = 0.25, .top = top});
    }
  }
}

TEST_P(Nearest, ListsTooLongForSharedMemoryEqualBruteForce) {
  const auto lattice = shapes<double>().at("lattice");
  expect_brute_force(draw<double>(lattice, 5, 1), draw<double>(lattice, 20000, 2), {.top = 3000});
}

TEST_P(Nearest, ListsAllPairsWithinADistance) {
  for (const char* name : {"sheet", "lattice", "with holes", "identical"}) {
    const auto points = draw<float>(shapes<float>().at(name), 400, 1);
    const Question<float> question{.max_distance = 0.25, .excludes_self = name[0] != 's'};
    std::vector<Index> counts, starts, pairs;
    std::vector<float> distances;
    for (Index i = 0; i < std::ssize(points); ++i) {
      starts.push_back(std::ssize(distances));
      for (const Match<float>& match : all_within(points, i, points, question)) {
        pairs.insert(pairs.end(), {i, match.index});
        distances.push_back(std::sqrt(match.squared));
      }
      counts.push_back(std::ssize(distances) - starts.back());
    }
    dispatch(device(), [&](const auto& on) {
      const Buffer<Vector<float>> values(on, points);
      const Rows<float> rows{values.data(), DType::float32, values.size()};
      Memory order(on, tree::queries_footprint<float>(on, rows.count));
      Memory memory(on, tree::tree_footprint<float>(on, rows.count));
      const auto queries = order_queries(on, rows, Scratch(order.kept), Scratch(order.work));
      const auto tree = build_tree(on, rows, Scratch(memory.kept), Scratch(memory.work));
      const Limits<float> limits{greatest_square_within(question.max_distance), {}, question.excludes_self};
      auto places = Buffer<Index>::zeros(on, rows.count);
      pair_up(on, tree, queries, {limits, places.data()});
      ASSERT_EQ(places.download(), counts) << name;
      places = {on, starts};
      Buffer<Index> found(on, std::ssize(pairs));
      Buffer<float> lengths(on, std::ssize(distances));
      pair_up(on, tree, queries, {limits, places.data(), reinterpret_cast<Pair*>(found.data()), {lengths.data()}});
      EXPECT_EQ(found.download(), pairs) << name;
      EXPECT_EQ(lengths.download(), distances) << name;
    });
  }
}

TEST_P(Nearest, EqualsBruteForceEitherSideOfEachLeafAndBlockSize) {
  const auto all = shapes<float>();
  for (const Index size : {1, 8, 16, 32, 64, 128, 2048, 16384}) {
    for (const Index count : {size - 1, size, size + 1}) {
      for (const char* name : {"sphere", "identical"}) {
        SCOPED_TRACE(std::to_string(count) + " " + name);
        const auto many = draw<float>(all.at(name), count, count), few = draw<float>(all.at("cube"), 33, 1);
        expect_brute_force(few, many);
        expect_brute_force(many, few);
      }
    }
  }
}

TEST_P(Nearest, EqualsBruteForceFarFromDenseSurfacesAndCurves) {
  const auto all = shapes<float>();
  for (const char* name : {"sheet", "tilted plane", "circle"}) {
    expect_brute_force(draw<float>(all.at("cube"), 200, 1), draw<float>(all.at(name), 50'000, 2));
  }
}

TEST_P(Nearest, TakesTheFirstOfAMillionIdenticalPoints) {
  Cloud<float> reference(1'000'000, {1, 2, 3});
  reference[0].x = infinity<float>;
  const Cloud<float> queries = draw<float>(shapes<float>().at("cube"), 20'000, 1);
  for (const Match<float>& match : find(device(), queries, reference).download()) {
    ASSERT_EQ(match.index, 1);
  }
}

// Every cut parts one point from the rest, and from afar they all tie, so a plain stack would need 900 entries.
TEST_P(Nearest, SurvivesATreeDeeperThanItsStack) {
  Cloud<double> reference;
  for (int i = 0; i < 900; ++i) reference.push_back({std::ldexp(1.0, -i), 0, 0});
  const Cloud<double> queries{{0, 1e12, 0}, {0, 0, 0}, {-1, 1, 0}, {1e-100, 0, 1e-90}};
  expect_brute_force(queries, reference);
  std::reverse(reference.begin(), reference.end());
  expect_brute_force(queries, reference);
}

TEST_P(Nearest, KeepsMatchesExactlyAtTheCap) {
  const Sampler cube = shapes<float>().at("cube");
  const auto queries = draw<float>(cube, 100, 1), reference = draw<float>(cube, 200, 2);
  const auto uncapped = brute_force(queries, reference);
  for (int i = 0; i < 20; ++i) {
    const float distance = std::sqrt(uncapped[i].squared);
    expect_brute_force(queries, reference, {distance});
    expect_brute_force(queries, reference, {std::nextafter(distance, 0.0F)});
  }
  expect_brute_force(reference, reference, {0.0F});
}

TEST_P(Nearest, GivesTheSameMatchesFromPiecesInAnyOrder) {
  const auto all = shapes<double>();
  for (const char* name : {"lattice", "with holes"}) {
    const auto queries = draw<double>(all.at(name), 300, 1), reference = draw<double>(all.at(name), 900, 2);
    for (const Question<double> question : {Question<double>{0.1}, {0.2, 7, true}}) {
      const auto expected = brute_force(queries, reference, question);
      const auto in_pieces = [&](const std::vector<Range>& pieces) {
        return find(device(), queries, reference, question, pieces);
      };
      expect_equal(in_pieces({{400, 700}, {0, 1}, {600, 900}, {1, 450}}), expected);

      auto late = in_pieces({{400, 900}});
      const auto early = in_pieces({{0, 450}});
      dispatch(device(), [&](const auto& on) { merge(on, late.data(), early.data(), 300, question.top); });
      expect_equal(late, expected);
    }
  }
}

TEST_P(Nearest, CountsFiniteDistancesInBins) {
  std::vector<float> distances{infinity<float>, quiet_nan<float>()};
  std::vector<Index> expected(bin_count);
  for (int i = 0; i < 5000; ++i) {
    distances.push_back(static_cast<float>(i % 512) / 8);
    ++expected[i % 512 / 2];
  }
  const Buffer<float> on_device(device(), distances);
  auto counts = Buffer<Index>::zeros(device(), bin_count);
  dispatch(device(), [&](const auto& on) { count_bins(on, on_device.data(), on_device.size(), 4, counts.data()); });
  EXPECT_EQ(counts.download(), expected);
}

/// Patches and strips of every size, place and tilt, seen from every distance, along and across the axis, where the
/// bound is tightest. Returns how many got a cylinder.
template <class T>
int check_cylinder_bounds() {
  Dice dice(1);
  int cylinders = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const int exponent = std::numeric_limits<T>::max_exponent * 6 / 10;
    const double size = std::ldexp(1.0, dice.between(-exponent, exponent));
    const Vector<double> up = dice.direction(), u = normalised(cross(up, dice.direction())), v = cross(up, u);
    const Vector<double> corner = dice.direction() * std::ldexp(size, dice.between(-4, 8));
    const double width = dice.between(0, 1) == 0 ? 1 : std::ldexp(1.0, -dice.between(6, 60));
    std::vector<Point<T>> points(12);
    Box<T> box = Box<T>::empty();
    for (Point<T>& point : points) {
      point.at = rounded<T>(corner + (u * dice.uniform() + v * (width * dice.uniform())) * size);
      box.include(point.at);
    }
    Vector<T> axis{};
    if (!choose_axis(points.data(), 0, points.size(), box, axis)) continue;
    ++cylinders;
    const auto cylinder = measure_spread(points.data(), 0, points.size(), 1, box.centre(), axis).cylinder(axis);
    for (const Point<T>& point : points) {
      const Vector<T> outwards = normalised(cross(axis, cross(point.at - box.centre(), axis)));
      for (const Vector<T>& away : {axis, outwards, outwards - axis}) {
        const Vector<T> query = point.at + away * static_cast<T>(std::ldexp(size, dice.between(-20, 20)));
        for (const int slack : {tree::point_slack, triangle_slack})
          EXPECT_FALSE(least_squared(cylinder, box, query, slack) > squared_length(query - point.at))
              << "trial " << trial;
      }
    }
  }
  return cylinders;
}

TEST(Cylinder, NeverExceedsAComputedDistance) {
  EXPECT_GT(check_cylinder_bounds<float>(), 3500);
  EXPECT_GT(check_cylinder_bounds<double>(), 3500);
}

}  // namespace
}  // namespace rankfold::nearest
