#include <numbers>

#include "finding.hpp"

namespace rankfold::nearest {
namespace {

template <class T>
Match<T> to_triangle(const Vector<T>& query, const Vector<T>* given, Index index) {
  Point<T> corners[3] = {{given[0]}, {given[1]}, {given[2]}};
  const Frame<T> frame = frame_of(corners);
  return TriangleFormula<T>::match({}, {{corners}, &frame}, 0, query, {index});
}

/// Triangles of every proportion, from fat ones through needles and caps to segments and points.
Cloud<double> any_triangle(Dice& dice, const Vector<double>& at, double size) {
  const Vector<double> along = dice.direction(), across = normalised(cross(along, dice.direction()));
  const double height = dice.between(0, 9) == 0 ? 0 : std::ldexp(1.0, -dice.between(0, 1) * dice.between(0, 60));
  const double foot = dice.between(0, 1) == 0 ? dice.uniform() : height * dice.between(-1, 1);
  if (dice.between(0, 49) == 0) size = 0;
  Cloud<double> corners{at, at + along * size, at + (along * foot + across * height) * size};
  std::swap(corners[0], corners[dice.between(0, 2)]);
  return corners;
}

/// By another method, in twice the precision and more.
template <class Wide, class T>
double true_distance(const Vector<T>& query, const Cloud<T>& corners) {
  using V = Vector<Wide>;
  const auto wide = [](const Vector<T>& v) { return V{v.x, v.y, v.z}; };
  const auto inner = [](const V& a, const V& b) { return a.x * b.x + a.y * b.y + a.z * b.z; };
  const V normal = cross(wide(corners[1]) - wide(corners[0]), wide(corners[2]) - wide(corners[0]));
  Wide least = infinity<double>, height = 0;
  bool over = true;
  for (int i = 0; i < 3; ++i) {
    const V edge = wide(corners[(i + 1) % 3]) - wide(corners[i]), offset = wide(query) - wide(corners[i]);
    const Wide along = inner(edge, edge) > 0 ? std::clamp<Wide>(inner(offset, edge) / inner(edge, edge), 0, 1) : 0;
    least = std::min(least, inner(offset - edge * along, offset - edge * along));
    over &= inner(offset, cross(normal, edge)) > 0;
    height = inner(offset, normal);
  }
  return std::sqrt(static_cast<double>(over ? height * height / inner(normal, normal) : least));
}

TEST(Triangle, IsTrueToAFewRoundingsHoweverThin) {
  Dice dice(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    const double size = std::ldexp(1.0, dice.between(-30, 30));
    Cloud<float> corners;
    for (const auto& corner : any_triangle(dice, dice.direction() * (size * dice.between(0, 1)), size)) {
      corners.push_back(rounded<float>(corner));
    }
    for (int i = 0; i < 6; ++i) {
      // On the lines of the edges and past their ends, or on the face; then moved by any amount.
      const Vector<float> a = corners[i % 3], b = corners[(i + 1) % 3], c = corners[(i + 2) % 3];
      const auto past =
          static_cast<float>(dice.between(0, 1) == 0 ? dice.uniform() : std::ldexp(1.0, dice.between(-24, 30)));
      const Vector<float> base =
          i < 3 ? b + (b - a) * (dice.between(0, 1) == 0 ? past : -past) : a + (b - a) * 0.3F + (c - a) * 0.4F;
      const Vector<float> query = base + rounded<float>(dice.direction() * std::ldexp(size, dice.between(-30, 2)));
      const double scale =
          std::sqrt(std::max({squared_length(query - a), squared_length(b - a), squared_length(c - a)}));
      const double expected = true_distance<long double>(query, corners);
      ASSERT_NEAR(std::sqrt(to_triangle(query, corners.data(), 0).squared), expected, 4 * tree::epsilon<float> * scale)
          << "trial " << trial;
    }
    if (std::ranges::count_if(corners, [&](const auto& c) { return to_triangle(c, corners.data(), 0).squared == 0; }) <
        2) {
      FAIL() << "trial " << trial << ": the base's own corners are not on it";
    }
  }
}

class Surface : public test::OnEachDevice {
 protected:
  template <class T>
  static void expect_brute_force(const Cloud<T>& queries, const Cloud<T>& corners) {
    const Index count = std::ssize(corners) / 3;
    std::vector<Match<T>> expected(queries.size(), Match<T>::none());
    for (Index j = 0; j < count; ++j) {
      if (!corners[3 * j].finite() || !corners[3 * j + 1].finite() || !corners[3 * j + 2].finite()) continue;
      for (std::size_t i = 0; i < queries.size(); ++i) {
        const Match<T> match = to_triangle(queries[i], &corners[3 * j], j);
        if (queries[i].finite() && match.squared < expected[i].squared) expected[i] = match;
      }
    }
    expect_equal(find(device(), queries, corners, {.corners = 3}), expected);
    expect_equal(find(device(), queries, corners, {.corners = 3}, {{count / 2, count}, {0, count / 2}}), expected);
  }

  /// Its triangles are as long as it is, and so have much the same box.
  template <class T>
  static void try_a_tilted_pipe(double length, double away) {
    constexpr int sides = 1500;
    Dice dice(2);
    const Vector<double> along = dice.direction(), u = normalised(cross(along, dice.direction())), v = cross(along, u);
    const auto at = [&](double side, double share, double radius) {
      const double angle = 2 * std::numbers::pi * side / sides;
      return rounded<T>((u * std::cos(angle) + v * std::sin(angle)) * radius + along * (share * length + away));
    };
    Cloud<T> corners, queries;
    for (int i = 0; i < sides; ++i)
      corners.insert(corners.end(),
                     {at(i, 0, 1), at(i + 1, 0, 1), at(i, 1, 1), at(i + 1, 0, 1), at(i + 1, 1, 1), at(i, 1, 1)});
    for (int i = 0; i < 300; ++i) {
      const double height = std::ldexp(dice.uniform() - 0.5, -dice.between(0, 24));
      queries.push_back(at(dice.between(0, 2 * sides) / 2.0, 1.2 * dice.uniform() - 0.1, 1 + height));
    }
    expect_brute_force(queries, corners);
  }

  template <class T>
  static void try_every_shape() {
    for (const auto& [name, shape] : shapes<T>()) {
      SCOPED_TRACE(name);
      Dice dice(1);
      Cloud<T> corners = draw<T>(shape, 90, 1);
      const double size = std::abs((corners[0] - corners[1]).largest()) / 20;
      for (const Vector<double>& at : draw<double>(shape, 200, 2)) {
        for (const auto& corner : any_triangle(dice, at, size)) corners.push_back(rounded<T>(corner));
      }
      expect_brute_force(queries_around(corners, 30), corners);
    }
  }
};
RANKFOLD_ON_EACH_DEVICE(Surface);

TEST_P(Surface, EqualsBruteForceOnEveryShapeInFloat32) { try_every_shape<float>(); }
TEST_P(Surface, EqualsBruteForceOnEveryShapeInFloat64) { try_every_shape<double>(); }

TEST_P(Surface, EqualsBruteForceBesideLongThinTriangles) {
  for (const auto& [length, away] : {std::pair(20.0, 0.0), {3000.0, 0.0}, {50.0, 4000.0}}) {
    try_a_tilted_pipe<float>(length, away);
    try_a_tilted_pipe<double>(length, away);
  }
}

TEST_P(Surface, EqualsBruteForceNearAndFarFromAFineMesh) {
  for (const float waviness : {0.0F, 0.05F}) {
    Cloud<float> corners;
    for (int cell = 0; cell < 40 * 40; ++cell) {
      for (const int corner : {0, 1, 3, 0, 3, 2}) {
        const int column = cell / 40 + corner % 2, row = cell % 40 + corner / 2;
        const float x = static_cast<float>(column) / 40, y = static_cast<float>(row) / 40;
        corners.push_back({x, y, 0.3F * x + 0.6F * y + waviness * std::sin(9 * x * y)});
      }
    }
    Cloud<float> queries = draw<float>(shapes<float>().at("cube"), 100, 1);
    std::ranges::copy(queries_around(corners, 20), std::back_inserter(queries));
    expect_brute_force(queries, corners);
  }
}

}  // namespace
}  // namespace rankfold::nearest
