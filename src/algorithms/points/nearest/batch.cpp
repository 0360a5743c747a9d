#include "algorithms/points/nearest/batch.hpp"

#include <deque>

#include "algorithms/distributor.hpp"
#include "kernels/nearest/batch.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::CloudSums;

/// Beyond so many points in a cloud, its tree costs less than all the pairs do. A GPU goes further for short lists.
constexpr Index cpu_brute_force_rows = 64, gpu_brute_force_rows = 1024, gpu_brute_force_places = 4;
/// One match has a kernel of its own, which measures so many pairs while a tree is started, or takes in a point.
constexpr double pairs_per_tree = 1.5e9, pairs_per_point = 1300;
constexpr Index most_rows_for_one_match = 32768;
/// Larger clouds, and longer lists, keep a GPU busy alone.
constexpr Index most_subtree_matches = Index{1} << 21, most_subtree_places = 128;
constexpr Index points_per_tile = Index{1} << 22;

/// In the order of `WriteFigures`.
std::vector<std::string> names_of_figures(bool is_symmetric) {
  std::vector<std::string> names{"count", "unmatched", "mean", "rms", "max", "precision"};
  if (is_symmetric) {
    names.insert(names.end(),
                 {"recall", "f_score", "hausdorff", "chamfer_mean", "chamfer_mean_squares", "chamfer_sum_squares"});
  }
  return names;
}

enum class Method { all_pairs, subtrees, trees };

/// One direction.
template <class T>
class BatchMatcher {
 public:
  using Match = nearest::Match<T>;

  BatchMatcher(Job& job, const io::Source& from, const io::Source& to, const NearestRules& rules, int top,
               Overall overall)
      : statistics(job, std::ssize(rules.within)),
        job_(job),
        from_(from),
        to_(to),
        rules_(rules),
        limits_(rules.within.begin(), rules.within.end()),
        greatest_square_(nearest::greatest_square_within(static_cast<T>(rules.max_distance))),
        top_(top),
        overall_(overall) {}

  StatisticsFold statistics;

  Index bytes_per_cloud() const {
    return query_rows() * (top_ * Index{sizeof(Match)} + 2 * Index{sizeof(T)}) + 2 * Index{sizeof(CloudSums)} +
           subtrees_bytes(1);
  }

  Index tree_bytes() const {
    if (method() != Method::trees) return 0;
    return dispatch(job_.device(), [&](const auto& on) {
      const tree::Footprint target = nearest::target_footprint<T>(on, reference_rows(), 1);
      const tree::Footprint ordered = tree::queries_footprint<T>(on, query_rows());
      return target.kept + ordered.kept +
             std::max({target.work, ordered.work, nearest::search_work_bytes<T>(on, query_rows(), top_)});
    });
  }

  /// Each cloud's `sums` are made only if there is a place for them.
  void run(Index clouds, const void* queries, const void* reference, nearest::Listing<T> listing, CloudSums* sums) {
    const Device& device = job_.device();
    const Index count = clouds * query_rows();
    Buffer<Match> matches(device, count * top_);
    if (method() == Method::trees) {
      match_by_trees(clouds, queries, reference, matches.data());
    } else {
      match_together({rows_of(from_, queries, {0, clouds}), rows_of(to_, reference, {0, clouds}), query_rows(),
                      reference_rows(), greatest_square_, rules_.excludes_self, matches.data(), top_},
                     clouds);
    }
    Buffer<T> sizes(device, count), offsets_in_z(device, count);
    nearest::Report<T> report{rows_of(from_, queries, {0, clouds})};
    report.listing = listing;
    report.listing.columns = report.queries.columns;
    report.matches = matches.data();
    report.top = top_;
    report.within = limits_.empty() ? 0 : limits_.front();
    report.sizes = sizes.data();
    report.dz_count = offsets_in_z.data();
    if (overall_ == Overall::nothing) {
      take_steps(job_, report.places(), nearest::WriteReport<T>{report});
    } else {
      Buffer<std::byte> work(device, DistanceStatistics::work_bytes(std::ssize(limits_)));
      statistics.include(
          DistanceStatistics::of(device, report, limits_, overall_ == Overall::binned_statistics, Scratch(work)));
    }
    const nearest::CloudSumming<T> summing{sizes.data(), query_rows(), report.within, sums};
    if (sums) dispatch(device, [&](const auto& on) { nearest::sum_clouds(on, summing, clouds); });
  }

 private:
  Index query_rows() const { return from_.shape()[1]; }
  Index reference_rows() const { return to_.shape()[1]; }

  bool matches_once() const { return top_ == 1 && !rules_.excludes_self && !rules_.period<T>().wraps(); }

  bool has_few_pairs_for_a_gpu() const {
    const Index rows = reference_rows();
    if (rows <= tree::least_cloud_rows) return true;
    if (!matches_once()) return rows <= gpu_brute_force_rows && top_ <= gpu_brute_force_places;
    const double of_tree = pairs_per_tree / static_cast<double>(from_.row_count()) +
                           pairs_per_point * static_cast<double>(query_rows() + rows);
    return rows <= most_rows_for_one_match && static_cast<double>(query_rows() * rows) <= of_tree;
  }

  Method method() const {
    if (!job_.device().is_gpu()) return reference_rows() <= cpu_brute_force_rows ? Method::all_pairs : Method::trees;
    if (has_few_pairs_for_a_gpu()) return Method::all_pairs;
    return top_ <= most_subtree_places && std::max(query_rows() * top_, reference_rows()) <= most_subtree_matches
               ? Method::subtrees
               : Method::trees;
  }

  Index subtrees_bytes(Index clouds) const {
    if (method() != Method::subtrees) return 0;
    return dispatch(job_.device(), [&]<class On>(const On& on) -> Index {
      if constexpr (std::is_same_v<On, Gpu>)
        return nearest::subtrees_bytes<T>(on, clouds, query_rows(), reference_rows(), top_);
      return 0;
    });
  }

  void match_together(const nearest::MatchInClouds<T>& step, Index clouds) const {
    dispatch(job_.device(), [&]<class On>(const On& on) {
      if constexpr (std::is_same_v<On, Gpu>) {
        if (method() == Method::subtrees) {
          Buffer<std::byte> work(on, subtrees_bytes(clouds));
          nearest::clear(on, step.matches, step.queries.count * top_);
          return nearest::match_in_subtrees(on, step, clouds, Scratch(work));
        }
        if (matches_once()) return nearest::match_once(on, step, clouds);
      }
      for_each(on, step.queries.count, step);
    });
  }

  nearest::Rows<T> rows_of(const io::Source& batch, const void* tile, Range clouds) const {
    const Index rows = batch.shape()[1], columns = batch.shape()[2];
    return {static_cast<const std::byte*>(tile) + clouds.begin * rows * columns * size_of(batch.dtype()),
            batch.dtype(),
            clouds.size() * rows,
            static_cast<int>(columns),
            static_cast<T>(rules_.z_scale),
            1,
            rules_.period<T>()};
  }

  void match_by_trees(Index clouds, const void* queries, const void* reference, Match* matches) const {
    Buffer<std::byte> memory(job_.device(), tree_bytes());
    dispatch(job_.device(), [&](const auto& on) {
      nearest::clear(on, matches, clouds * query_rows() * top_);
      for (Index cloud = 0; cloud < clouds; ++cloud) {
        Scratch work(memory);
        const Scratch for_tree = carve(work, nearest::target_footprint<T>(on, reference_rows(), 1).kept);
        const Scratch for_queries = carve(work, tree::queries_footprint<T>(on, query_rows()).kept);
        const nearest::Target<T> target =
            nearest::build_target(on, rows_of(to_, reference, {cloud, cloud + 1}), for_tree, work);
        if (target.tree.count == 0) continue;
        const nearest::Queries<T> ordered =
            tree::order_queries(on, rows_of(from_, queries, {cloud, cloud + 1}), for_queries, work);
        const nearest::Matching<T> matching{
            {.greatest_square = greatest_square_, .excludes_self = rules_.excludes_self, .period = rules_.period<T>()},
            matches + cloud * query_rows() * top_,
            top_};
        nearest::search(on, target, ordered, matching, work);
      }
    });
  }

  Job& job_;
  const io::Source& from_;
  const io::Source& to_;
  const NearestRules& rules_;
  std::vector<T> limits_;
  T greatest_square_;
  int top_;
  Overall overall_;
};

template <class T>
std::vector<Measurement> measure_in(Job& job, const io::Source& queries, const io::Source& reference,
                                    const NearestOptions& options, const NearestRules& rules, Overall overall) {
  const Index clouds = queries.row_count();
  Pass pass{.name = "measuring", .rows = clouds};
  for (const io::Source* side : {&queries, &reference})
    pass.inputs.push_back({side, by_rows(side->shape()[1] * side->shape()[2])});
  // Returns its place among a tile's outputs.
  const auto declare = [&](const Output& output, const char* role, DType dtype, Shape shape,
                           const std::vector<std::string>& names = {}) -> std::optional<std::size_t> {
    const Index width = element_count(shape, role);
    shape.insert(shape.begin(), clouds);
    io::Sink* sink = job.output(output, {role, dtype, shape, &queries, names});
    if (!sink) return std::nullopt;
    pass.outputs.push_back({sink, by_rows(width)});
    return pass.outputs.size() - 1;
  };
  Shape lists{queries.shape()[1]};
  if (options.top) lists.push_back(*options.top);
  Shape vectors = lists;
  vectors.push_back(queries.shape()[2]);
  const std::vector<std::string> figures = names_of_figures(options.symmetric);
  const auto distances = declare(options.out, "out", dtype_of<T>, lists);
  const auto indices = declare(options.indices, "indices", DType::int64, lists);
  const auto offsets = declare(options.offsets, "offsets", dtype_of<T>, vectors);
  const auto reverse = declare(options.reverse, "reverse", dtype_of<T>, {reference.shape()[1]});
  const auto reverse_indices =
      declare(options.reverse_indices, "reverse_indices", DType::int64, {reference.shape()[1]});
  const auto each = declare(options.each, "each", DType::float64, {std::ssize(figures)}, figures);

  std::deque<BatchMatcher<T>> ways;
  ways.emplace_back(job, queries, reference, rules, static_cast<int>(options.top.value_or(1)), overall);
  if (options.symmetric) ways.emplace_back(job, reference, queries, rules, 1, std::min(overall, Overall::statistics));
  Index cloud_bytes = 0, tree_bytes = 0;
  for (BatchMatcher<T>& way : ways) {
    std::ranges::copy(way.statistics.folds(), std::back_inserter(pass.folds));
    cloud_bytes = std::max(cloud_bytes, way.bytes_per_cloud());
    tree_bytes = std::max(tree_bytes, way.tree_bytes());
  }
  job.require_memory(cloud_bytes + tree_bytes, "one pair of clouds");
  const Index points = queries.shape()[1] + reference.shape()[1];
  pass.preferred_tile_rows =
      std::clamp<Index>(std::min((job.free_memory() - tree_bytes) / 2 / cloud_bytes, points_per_tile / points), 1,
                        std::max<Index>(clouds, 1));
  pass.reserved_bytes = pass.preferred_tile_rows * cloud_bytes + tree_bytes;
  pass.work_per_row = points * std::ssize(ways);
  pass.compute = [&](const Tile& tile) {
    const auto output = [&]<class Value>(std::optional<std::size_t> place, Value) {
      return place ? tile.output<Value>(*place) : nullptr;
    };
    const Index count = tile.rows.size();
    Buffer<CloudSums> sums(job.device(), each ? count * std::ssize(ways) : 0);
    CloudSums* there = each ? sums.data() : nullptr;
    CloudSums* back = each && options.symmetric ? there + count : nullptr;
    ways.front().run(
        count, tile.input(0), tile.input(1),
        {.distances = output(distances, T{}), .indices = output(indices, Index{}), .offsets = output(offsets, T{})},
        there);
    if (options.symmetric) {
      ways.back().run(count, tile.input(1), tile.input(0),
                      {.distances = output(reverse, T{}), .indices = output(reverse_indices, Index{})}, back);
    }
    if (each)
      take_steps(job, count, nearest::WriteFigures{there, back, !rules.within.empty(), tile.output<double>(*each)});
  };
  job.run(pass);

  std::vector<Measurement> measured;
  measured.reserve(ways.size());
  for (const BatchMatcher<T>& way : ways) measured.push_back({way.statistics.value(), Split::queries});
  return measured;
}

}  // namespace

std::shared_ptr<const io::Source> open_batch(Job& job, const Input& input, const char* role) {
  auto source = job.operand(input, role);
  const Shape& shape = source->shape();
  if (shape.size() != 3 || shape[1] == 0 || shape[1] > nearest::most_rows || (shape[2] != 2 && shape[2] != 3)) {
    throw InputError("{} has shape {}, but {} takes (clouds, points, 3) or (clouds, points, 2), with a point or more",
                     source->name(), to_string(shape), mention_flag("batch"));
  }
  return source;
}

std::vector<Measurement> measure_batch(Job& job, const io::Source& queries, const io::Source& reference,
                                       const NearestOptions& options, const NearestRules& rules, Overall overall) {
  if (queries.row_count() != reference.row_count() || queries.shape()[2] != reference.shape()[2])
    io::reject_shapes("two batches must have as many clouds, and as many coordinates", queries, reference);
  return (working_type(queries, reference) == DType::float32
              ? measure_in<float>
              : measure_in<double>)(job, queries, reference, options, rules, overall);
}

}  // namespace rankfold::algorithms
