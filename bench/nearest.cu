// Times building the tree, ordering the queries and searching, together. Both sets come in random order.
//
//     bench_nearest [--points N] [--phases 1]

#include <string>
#include <vector>

#include "bench/harness.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::bench {
namespace {

using namespace nearest;

constexpr Index checked_queries = 256;
constexpr int check_threads = 512;
constexpr Index torus_rings = 500;
constexpr Index torus_triangles = 4 * torus_rings * torus_rings;

enum class Set {
  cube,
  sphere,
  near_sphere,
  sheet,
  clusters,
  terrain,
  identical,
  plane,
  line,
  outlier,
  distant,
  torus,
  near_torus,
  torus_box
};

/// A torus of radius 1 whose tube is bumpy. Both angles are in turns.
__device__ Vector<double> on_torus(double around, double across) {
  const double tube = 0.4 + 0.04 * sinpi(14 * around) * cospi(10 * across);
  const double radius = 1 + tube * cospi(2 * across);
  return {radius * cospi(2 * around), radius * sinpi(2 * around), tube * sinpi(2 * across)};
}

/// Corner i of a mesh of that torus.
__device__ Vector<double> torus_corner(Index i) {
  const Index cell = i / 6, corner = i % 6;
  const Index around = cell / torus_rings + (corner == 1 || corner == 2 || corner == 4);
  const Index across = cell % torus_rings + (corner == 2 || corner == 4 || corner == 5);
  return on_torus(0.5 * around / torus_rings, 1.0 * across / torus_rings);
}

__device__ Vector<double> point_of(Set set, std::uint64_t seed, Index i) {
  using V = Vector<double>;
  const V u{random_uniform(seed, 3 * i), random_uniform(seed, 3 * i + 1), random_uniform(seed, 3 * i + 2)};
  const auto normal = [&](int stream) {
    return V{random_normal(seed + stream, 3 * i), random_normal(seed + stream, 3 * i + 1),
             random_normal(seed + stream, 3 * i + 2)};
  };
  const auto wave = [](double x, double y) { return V{x, y, 0.5 + 0.05 * sin(12 * x) * cos(9 * y)}; };
  const auto cluster = static_cast<Index>(1000 * u.x);
  const V centre{random_uniform(7, cluster), random_uniform(8, cluster), random_uniform(9, cluster)};
  // clang-format off
  switch (set) {
    case Set::sphere: return normalised(normal(10));
    case Set::near_sphere: return normalised(normal(10)) + normal(20) * 0.001;
    case Set::sheet: return wave(u.x, u.y);
    case Set::clusters: return centre + normal(10) * exp2(-5 - 10 * random_uniform(10, cluster));
    // As a scanner on a tripod sees it: noisy, and far denser close by.
    case Set::terrain: return wave(u.x * u.x * cospi(2 * u.y), u.x * u.x * sinpi(2 * u.y)) + normal(10) * 1e-4;
    case Set::identical: return {0.5, 0.5, 0.5};
    case Set::plane: return {u.x, u.y, 0.3 * u.x + 0.6 * u.y};
    case Set::line: return V{1, 0.7, 0.4} * u.x;
    case Set::outlier: return i == 12345 ? V{1e9, 1e9, 1e9} : u;
    case Set::distant: return normalised(normal(10)) * 1732.0;
    case Set::torus: return torus_corner(i);
    case Set::near_torus: return on_torus(u.x, u.y) + normal(10) * 0.002;
    case Set::torus_box: return {2.88 * u.x - 1.44, 2.88 * u.y - 1.44, 0.88 * u.z - 0.44};
    default: return u;
  }
  // clang-format on
}

template <class T>
Buffer<Vector<T>> make_points(const Gpu& gpu, Set set, std::uint64_t seed, Index count) {
  return tabulate<Vector<T>>(gpu, count, [=] __device__(Index i) {
    const Vector<double> point = point_of(set, seed, i);
    return Vector<T>{static_cast<T>(point.x), static_cast<T>(point.y), static_cast<T>(point.z)};
  });
}

template <class T>
__device__ Match<T> brute_match(const Vector<T>& query, const Rows<T>& reference, Index row) {
  if (reference.corners == 1) return {squared_length(query - reference.stored(row)), {}, row};
  Point<T> corners[3] = {{reference.vectors(row)[0]}, {reference.vectors(row)[1]}, {reference.vectors(row)[2]}};
  const Frame<T> frame = frame_of(corners);
  return TriangleFormula<T>::match(tree::Open{}, {{corners}, &frame}, 0, query, {row});
}

/// Each block holds one query's last match to brute force: it is there, and `top` - 1 others beat it.
template <class T>
__global__ void count_faults(const Vector<T>* queries, const Match<T>* matches, Index stride, int top,
                             Rows<T> reference, int* faults) {
  __shared__ int better, equal;
  better = equal = 0;
  __syncthreads();
  const Vector<T> query = queries[blockIdx.x * stride];
  const Match<T> last = matches[(blockIdx.x * stride + 1) * top - 1];
  for (Index row = threadIdx.x; row < reference.count; row += check_threads) {
    const Match<T> other = brute_match(query, reference, row);
    if (other.beats(last)) atomicAdd(&better, 1);
    if (other.index == last.index && other.squared == last.squared) atomicAdd(&equal, 1);
  }
  __syncthreads();
  if (better != top - 1 || equal != 1) atomicAdd(faults, 1);
}

struct Case {
  std::string name;
  Set queries, reference;
  Index query_count, reference_count;
  int top = 1;

  int corners() const { return reference == Set::torus ? 3 : 1; }
};

/// A case's points and memory on the GPU.
template <class T>
class Problem {
 public:
  Problem(const Gpu& gpu, const Case& c)
      : gpu_(gpu),
        case_(c),
        queries_(make_points<T>(gpu, c.queries, 100, c.query_count)),
        reference_(make_points<T>(gpu, c.reference, 200, c.reference_count * c.corners())),
        matches_(gpu, c.query_count * c.top) {
    const Footprint for_tree = target_footprint<T>(gpu, c.reference_count, c.corners());
    const Footprint for_queries = tree::queries_footprint<T>(gpu, c.query_count);
    tree_memory_ = {gpu, for_tree.kept};
    query_memory_ = {gpu, for_queries.kept};
    work_ = {gpu, std::max({for_tree.work, for_queries.work, search_work_bytes<T>(gpu, c.query_count, c.top)})};
  }

  void build() {
    target_ = build_target(gpu_, rows_of(reference_, case_.corners()), Scratch(tree_memory_), Scratch(work_));
  }
  void order() { ordered_ = order_queries(gpu_, rows_of(queries_), Scratch(query_memory_), Scratch(work_)); }
  void find() { search(gpu_, target_, ordered_, {{}, matches_.data(), case_.top}, Scratch(work_)); }

  void solve() {
    build();
    order();
    find();
  }

  bool solved() const {
    auto faults = Buffer<int>::zeros(gpu_, 1);
    launch(gpu_, "checking", count_faults<T>, {checked_queries, check_threads}, queries_.data(), matches_.data(),
           queries_.size() / checked_queries, case_.top, rows_of(reference_, case_.corners()), faults.data());
    return faults.download().front() == 0;
  }

 private:
  static Rows<T> rows_of(const Buffer<Vector<T>>& points, int corners = 1) {
    return {points.data(), dtype_of<T>, points.size() / corners, 3 * corners, 1, corners};
  }

  const Gpu& gpu_;
  Case case_;
  Buffer<Vector<T>> queries_, reference_;
  Buffer<Match<T>> matches_;
  Buffer<std::byte> tree_memory_, query_memory_, work_;
  Target<T> target_{};
  Queries<T> ordered_;
};

template <class T>
void time_case(const Bench& bench, const Case& c) {
  const std::string name = "nearest " + c.name + " " + std::to_string(c.query_count) + " x " +
                           std::to_string(c.reference_count) + " " + std::string(name_of(dtype_of<T>));
  if (!bench.wants(name)) return;
  Problem<T> problem(bench.gpu(), c);
  problem.solve();
  verify(problem.solved(), name);
  bench.time(name, "rankfold", {static_cast<double>(c.query_count), "G queries/s"}, [&] { problem.solve(); });
  if (bench.setting("phases", 0) == 0) return;
  bench.time(name + ": build", "rankfold", {}, [&] { problem.build(); });
  bench.time(name + ": order", "rankfold", {}, [&] { problem.order(); });
  bench.time(name + ": search", "rankfold", {}, [&] { problem.find(); });
}

}  // namespace

void run(const Bench& bench) {
  const auto n = static_cast<Index>(bench.setting("points", 1e7));
  const Index small = n / 10;
  for (const Case& c :
       {Case{"cube", Set::cube, Set::cube, n, n}, Case{"sphere", Set::near_sphere, Set::sphere, n, n},
        Case{"cube to sheet", Set::cube, Set::sheet, n, n}, Case{"top 16, cube", Set::cube, Set::cube, n, n, 16},
        Case{"surface, near", Set::near_torus, Set::torus, n, torus_triangles},
        Case{"surface, in its box", Set::torus_box, Set::torus, n, torus_triangles}}) {
    time_case<float>(bench, c);
    time_case<double>(bench, c);
  }
  for (const Case& c : std::vector<Case>{
           {"cube", Set::cube, Set::cube, small, small},
           {"cube", Set::cube, Set::cube, 10 * n, 10 * n},
           {"cube", Set::cube, Set::cube, small, n},
           {"cube", Set::cube, Set::cube, n, 1000},
           {"top 4, cube", Set::cube, Set::cube, n, n, 4},
           {"top 64, cube", Set::cube, Set::cube, small, n, 64},
           {"top 256, cube", Set::cube, Set::cube, small, n, 256},
           {"top 16, terrain", Set::terrain, Set::terrain, n, n, 16},
           {"clusters", Set::clusters, Set::clusters, n, n},
           {"terrain", Set::terrain, Set::terrain, n, n},
           {"cube to terrain", Set::cube, Set::terrain, n, n},
           {"identical", Set::identical, Set::identical, small, small},
           {"plane", Set::plane, Set::plane, small, small},
           {"line", Set::line, Set::line, small, small},
           {"outlier", Set::outlier, Set::outlier, small, small},
           {"cube to identical", Set::cube, Set::identical, small, small},
           {"cube to plane", Set::cube, Set::plane, small, small},
           {"cube to line", Set::cube, Set::line, small, small},
           {"1000 diameters away", Set::distant, Set::cube, small, small},
       }) {
    time_case<float>(bench, c);
  }
}

}  // namespace rankfold::bench
