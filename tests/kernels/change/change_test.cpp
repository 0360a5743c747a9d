#include "kernels/change/change.hpp"

#include <cstring>
#include <random>

#include "support/devices.hpp"

namespace rankfold::change {
namespace {

Vector in_cube(std::mt19937_64& engine) {
  std::uniform_real_distribution<> uniform(-1, 1);
  return {uniform(engine), uniform(engine), uniform(engine)};
}

TEST(Normal, IsThatOfAnyPlaneHoweverSmallItsPatch) {
  std::mt19937_64 engine(1);
  const Grid grid = Grid::within(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const Vector normal = normalised(in_cube(engine)), centre = in_cube(engine);
    const double size = std::ldexp(0.5, -trial % 20);
    Moments moments{};
    for (int i = 0; i < 20; ++i) {
      const Vector point = centre + cross(normal, in_cube(engine)) * size;
      moments.include(grid.steps(point.x), grid.steps(point.y), grid.steps(point.z));
    }
    ASSERT_LT(std::sqrt(squared_length(cross(normal_of(moments).direction, normal))), 1e-13 / size) << trial;
  }
}

class Changes : public test::OnEachDevice {
 protected:
  /// Of a cloud against itself. A tree that is one leaf is brute force.
  template <class On>
  static std::vector<Change> measure(const On& on, const std::vector<Vector>& points, double depth, bool as_one_leaf) {
    const Buffer<Vector> values(on, points);
    const tree::Rows<double> rows{values.data(), DType::float64, values.size()};
    const tree::Footprint footprint = tree::tree_footprint<double>(on, rows.count);
    Buffer<std::byte> kept(on, footprint.kept), work(on, footprint.work + Workspace<On>::bytes(rows.count));
    Tree whole = build_tree(on, rows, Scratch(kept), Scratch(work));
    const Buffer<tree::Span> all(on, std::vector{tree::Span{0, static_cast<Place>(rows.count), 0}});
    if (as_one_leaf) whole = {whole.points, nullptr, nullptr, all.data(), ~0, rows.count};

    Buffer<Change> changes(on, rows.count);
    Scratch memory(work);
    const Workspace workspace(on, Cores{whole.points, whole.count}, memory);
    const auto each_tree = [&](double, const auto& take) { take(whole); };
    workspace.find_normals(0.5, nullptr, each_tree);
    workspace.compare(Cylinder::of(0.25, depth), 0, each_tree, each_tree, changes.data());
    return changes.download();
  }
};
RANKFOLD_ON_EACH_DEVICE(Changes);

// Normals point every way, and on the lattice many points lie just on a cylinder's side or end.
TEST_P(Changes, HaveTheBitsOfBruteForceOnTheHost) {
  for (const bool on_lattice : {false, true}) {
    std::mt19937_64 engine(2);
    std::vector<Vector> points(800);
    for (Vector& point : points) {
      point = in_cube(engine);
      if (on_lattice) point = Vector{std::rint(4 * point.x), std::rint(4 * point.y), 3 * std::rint(point.z)} * 0.25;
      point = point + Vector{5e5, 5e6, 0};
    }
    for (const double depth : {0.01, 0.75, 100.0}) {
      const std::vector<Change> expected = measure(Cpu(1), points, depth, true);
      const auto found = dispatch(device(), [&](const auto& on) { return measure(on, points, depth, false); });
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what is promised
      EXPECT_EQ(std::memcmp(found.data(), expected.data(), points.size() * sizeof(Change)), 0) << depth;
      EXPECT_GT(expected.front().count_before, 0);
    }
  }
}

}  // namespace
}  // namespace rankfold::change
