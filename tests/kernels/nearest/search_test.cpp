#include <algorithm>
#include <cstring>

#include "clouds.hpp"
#include "kernels/nearest/nearest.hpp"
#include "support/devices.hpp"

namespace rankfold::nearest {
namespace {

template <class T>
std::vector<Match<T>> brute_force(const Cloud<T>& queries, const Cloud<T>& reference, T max_distance) {
  std::vector<Match<T>> matches(queries.size(), Match<T>::none());
  for (std::size_t i = 0; i < queries.size(); ++i) {
    for (std::size_t j = 0; j < reference.size(); ++j) {
      const Vector<T> d = queries[i] - reference[j];
      const T squared = std::fma(d.z, d.z, std::fma(d.y, d.y, d.x * d.x));
      if (squared < matches[i].squared) matches[i] = {squared, d, static_cast<Index>(j)};
    }
    if (std::sqrt(matches[i].squared) > max_distance) matches[i] = Match<T>::none();
  }
  return matches;
}

/// Memory for one call, filled with junk.
struct Memory {
  Buffer<std::byte> kept, work;

  Memory(const Device& device, Footprint footprint) : kept(device, footprint.kept), work(device, footprint.work) {
    device.set_bytes(kept.data(), 0x5a, kept.bytes());
    device.set_bytes(work.data(), 0x5a, work.bytes());
  }
};

class Nearest : public test::OnEachDevice {
 protected:
  /// Searches the pieces of the reference in turn, each through its own tree.
  template <class T>
  static Buffer<Match<T>> find(const Cloud<T>& queries, const Cloud<T>& reference, const std::vector<Range>& pieces,
                               T max_distance = infinity<T>) {
    const Buffer<Vector<T>> query_rows(device(), queries), reference_rows(device(), reference);
    Buffer<Match<T>> matches(device(), query_rows.size());
    dispatch(device(), [&](const auto& on) {
      clear(on, matches.data(), matches.size());
      Memory order(on, queries_footprint<T>(on, matches.size()));
      const auto ordered = order_queries<T>(on, {.values = query_rows.data(), .count = matches.size()},
                                            Scratch(order.kept), Scratch(order.work));
      for (const Range piece : pieces) {
        Memory memory(on, tree_footprint<T>(on, piece.size()));
        const auto tree = build_tree<T>(on, {.values = reference_rows.data() + piece.begin, .count = piece.size()},
                                        Scratch(memory.kept), Scratch(memory.work));
        search(on, tree, ordered,
               {matches.data(), greatest_square_within(max_distance), piece.begin, pieces.size() > 1});
        on.synchronize();
      }
    });
    return matches;
  }

  template <class T>
  static void expect_equal(const Buffer<Match<T>>& found, const std::vector<Match<T>>& expected) {
    const std::vector<Match<T>> actual = found.download();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what is promised
      ASSERT_EQ(std::memcmp(&actual[i], &expected[i], sizeof(Match<T>)), 0)
          << "query " << i << " in float" << 8 * sizeof(T) << ": index " << actual[i].index << " at "
          << actual[i].squared << ", not " << expected[i].index << " at " << expected[i].squared;
    }
  }

  template <class T>
  static void expect_brute_force(const Cloud<T>& queries, const Cloud<T>& reference, T max_distance = infinity<T>) {
    expect_equal(find(queries, reference, {{0, std::ssize(reference)}}, max_distance),
                 brute_force(queries, reference, max_distance));
  }

  template <class T>
  static void try_every_shape() {
    for (const auto& [name, shape] : shapes<T>()) {
      SCOPED_TRACE(name);
      const Cloud<T> reference = draw<T>(shape, 3000, 1);
      Cloud<T> queries = draw<T>(shape, 200, 2);
      Dice dice(3);
      for (int i = 0; i < 60; ++i) {
        const Vector<T> point = reference[i];
        const T size = (point - reference[i + 1]).largest();
        const Vector<T> away = rounded<T>(dice.direction());
        queries.insert(queries.end(), {point, point + away * size, away, away * 1000, away * T{1e9}});
      }
      expect_brute_force(queries, reference);
    }
  }
};
RANKFOLD_ON_EACH_DEVICE(Nearest);

TEST_P(Nearest, EqualsBruteForceOnEveryShapeInFloat32) { try_every_shape<float>(); }
TEST_P(Nearest, EqualsBruteForceOnEveryShapeInFloat64) { try_every_shape<double>(); }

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
  for (const Match<float>& match : find(queries, reference, {{0, std::ssize(reference)}}).download()) {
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
  const auto uncapped = brute_force(queries, reference, infinity<float>);
  for (int i = 0; i < 20; ++i) {
    const float distance = std::sqrt(uncapped[i].squared);
    expect_brute_force(queries, reference, distance);
    expect_brute_force(queries, reference, std::nextafter(distance, 0.0F));
  }
  expect_brute_force(reference, reference, 0.0F);
}

TEST_P(Nearest, GivesTheSameMatchesFromPiecesInAnyOrder) {
  const auto all = shapes<double>();
  for (const char* name : {"lattice", "with holes"}) {
    const auto queries = draw<double>(all.at(name), 300, 1), reference = draw<double>(all.at(name), 900, 2);
    const auto expected = brute_force(queries, reference, 0.1);
    expect_equal(find(queries, reference, {{400, 700}, {0, 1}, {700, 900}, {1, 400}}, 0.1), expected);

    auto late = find(queries, reference, {{450, 900}}, 0.1);
    const auto early = find(queries, reference, {{0, 450}}, 0.1);
    dispatch(device(), [&](const auto& on) { merge(on, late.data(), early.data(), late.size()); });
    expect_equal(late, expected);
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
    const Cylinder<T> cylinder = measure_spread(points.data(), 0, points.size(), 1, box.centre(), axis).cylinder(axis);
    for (const Point<T>& point : points) {
      const Vector<T> outwards = normalised(cross(axis, cross(point.at - box.centre(), axis)));
      for (const Vector<T>& away : {axis, outwards, outwards - axis}) {
        const Vector<T> query = point.at + away * static_cast<T>(std::ldexp(size, dice.between(-20, 20)));
        EXPECT_FALSE(least_squared(cylinder, box, query) > squared_length(query - point.at)) << "trial " << trial;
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
