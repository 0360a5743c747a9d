// Times M3C2 with both trees' building and the cores' ordering. The cores are the later survey's points, in random
// order, on rolling ground.
//
//     bench_change [--points N] [--phases 1]

#include <cstring>
#include <numbers>
#include <string>

#include "bench/harness.hpp"
#include "kernels/change/change.hpp"

namespace rankfold::bench {
namespace {

using namespace change;
using Points = Buffer<Vector>;

constexpr Index checked_cores = 64;
constexpr double points_for_a_normal = 100;
constexpr double points_in_a_cylinder = 30;
constexpr double depth_in_radii = 4;

/// One point to a unit of area, in map coordinates.
Points make_survey(const Gpu& gpu, std::uint64_t seed, Index count, double lift) {
  const double side = std::sqrt(static_cast<double>(count));
  return tabulate<Vector>(gpu, count, [=] __device__(Index i) {
    const double x = side * random_uniform(seed, 2 * i), y = side * random_uniform(seed, 2 * i + 1);
    return Vector{5e5 + x, 5e6 + y, lift + 10 * sin(x / 40) * cos(y / 50) + 0.05 * random_normal(seed + 1, i)};
  });
}

double radius_holding(double points) { return std::sqrt(points / std::numbers::pi); }

tree::Rows<double> rows_of(const Points& points) { return {points.data(), DType::float64, points.size()}; }

/// Shows a workspace one tree.
struct OneTree {
  const Tree& whole;

  template <class Take>
  void operator()(double, const Take& take) const {
    take(whole);
  }
};

class Problem {
 public:
  Problem(const Gpu& gpu, Index count)
      : gpu_(gpu), surveys_{make_survey(gpu, 100, count, 0), make_survey(gpu, 200, count, 0.2)}, changes_(gpu, count) {
    const tree::Footprint for_tree = tree::tree_footprint<double>(gpu, count);
    const tree::Footprint for_cores = tree::queries_footprint<double>(gpu, count);
    for (Buffer<std::byte>& memory : tree_memory_) memory = {gpu, for_tree.kept};
    core_memory_ = {gpu, for_cores.kept};
    work_ = {gpu, std::max({for_tree.work, for_cores.work, Workspace<Gpu>::bytes(count)})};
  }

  void prepare() {
    for (int i = 0; i < 2; ++i)
      trees_[i] = build_tree(gpu_, rows_of(surveys_[i]), Scratch(tree_memory_[i]), Scratch(work_));
    cores_ = order_queries(gpu_, rows_of(surveys_[1]), Scratch(core_memory_), Scratch(work_));
  }

  void measure(const Cores& cores, const Tree* trees, bool compared = true) {
    Scratch memory(work_);
    const Workspace workspace(gpu_, cores, memory);
    const double radius = radius_holding(points_in_a_cylinder);
    workspace.find_normals(radius_holding(points_for_a_normal), nullptr, OneTree{trees[0]});
    if (workspace.settle_normals())
      workspace.find_normals(radius_holding(points_for_a_normal), nullptr, OneTree{trees[1]});
    if (!compared) return;
    workspace.compare(Cylinder::of(radius, depth_in_radii * radius), 0, OneTree{trees[0]}, OneTree{trees[1]},
                      changes_.data());
  }

  void measure(bool compared = true) { measure(cores_, trees_, compared); }

  /// A tree that is one leaf is brute force.
  bool solved() {
    const std::vector<Change> found = changes_.download();
    const Buffer<tree::Span> all(gpu_, std::vector{tree::Span{0, static_cast<Place>(changes_.size()), 0}});
    const Tree leaves[2] = {{trees_[0].points, nullptr, nullptr, all.data(), ~0},
                            {trees_[1].points, nullptr, nullptr, all.data(), ~0}};
    measure({cores_.points + cores_.count / 2, checked_cores}, leaves);
    return std::memcmp(found.data(), changes_.download().data(), changes_.bytes()) == 0 &&
           std::abs(found[0].distance - 0.2) < 0.1;
  }

 private:
  const Gpu& gpu_;
  Points surveys_[2];
  Buffer<Change> changes_;
  Buffer<std::byte> tree_memory_[2], core_memory_, work_;
  Tree trees_[2]{};
  Cores cores_;
};

}  // namespace

void run(const Bench& bench) {
  const auto count = static_cast<Index>(bench.setting("points", 1e7));
  const std::string name = "change " + std::to_string(count) + " cores";
  if (!bench.wants(name)) return;
  Problem problem(bench.gpu(), count);
  const auto solve = [&] {
    problem.prepare();
    problem.measure();
  };
  solve();
  verify(problem.solved(), name);
  bench.time(name, "rankfold", {static_cast<double>(count), "G cores/s"}, solve);
  if (bench.setting("phases", 0) == 0) return;
  bench.time(name + ": trees and order", "rankfold", {}, [&] { problem.prepare(); });
  bench.time(name + ": normals", "rankfold", {}, [&] { problem.measure(false); });
}

}  // namespace rankfold::bench
