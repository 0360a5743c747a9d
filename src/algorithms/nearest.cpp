#include "algorithms/nearest.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/nearest_passes.hpp"
#include "algorithms/pairs.hpp"
#include "algorithms/point_inputs.hpp"
#include "algorithms/quantiles.hpp"
#include "core/checks.hpp"
#include "core/error.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index longest_list = 1 << 24;

void check_distance(const char* option, const std::optional<double>& distance) {
  if (!distance || *distance >= 0) return;
  throw InputError("{} is a distance, so it must be 0 or more, not {}", mention(option), *distance);
}

/// The options that a tree has fixed stand for those that are not given.
TreeOptions shaping_of(const Input& reference, const NearestOptions& options) {
  TreeOptions given{options.z_scale, options.classes, options.surface};
  const KeptCloud* kept = kept_cloud(reference);
  if (!kept) return given;
  const TreeOptions& fixed = kept->options();
  const auto refuse = [](const char* option) {
    throw InputError("{} differs from what the tree was built with; leave it out, or build another", mention(option));
  };
  if (given.z_scale && *given.z_scale != fixed.z_scale.value_or(1)) refuse("z-scale");
  if (kept->meaning().has_classes && !given.classes.empty() &&
      !std::ranges::is_permutation(given.classes, fixed.classes))
    refuse("classes");
  if (given.surface && !fixed.surface) refuse("surface");
  if (options.faces) refuse("faces");
  return {fixed.z_scale, given.classes.empty() ? fixed.classes : given.classes, fixed.surface};
}

double z_scale_for(const TreeOptions& shaping, DType dtype) {
  const double z_scale = shaping.z_scale.value_or(1);
  if (dtype == DType::float32 && std::abs(z_scale) > std::numeric_limits<float>::max()) {
    throw InputError("{} is too large for these float32 points", mention("z-scale", z_scale));
  }
  return z_scale;
}

/// One of the two operands.
struct Side {
  MeshInput input;
  const KeptCloud* kept = nullptr;
  /// Once it is needed.
  std::shared_ptr<const Mesh> mesh;
  /// What is measured from it, and to it.
  std::shared_ptr<const io::Source> from, to;
  bool is_sampled = false, is_surface = false;

  const io::Source& points() const { return *input.vertices; }
  bool has_faces() const { return mesh || input.has_faces(); }

  /// Collective.
  void load(Job& job, const NearestOptions& options, DType dtype, double z_scale, bool with_normals) {
    if ((is_sampled || is_surface) && !mesh) mesh = std::make_shared<Mesh>(job, input, z_scale);
    from = is_sampled ? mesh->samples(dtype, *options.samples, options.seed.value_or(0)) : input.vertices;
    to = is_surface ? mesh->triangles(dtype, with_normals) : input.vertices;
  }

  const Mesh* surface() const { return is_surface ? mesh.get() : nullptr; }
};

Side open_side(Job& job, PointInputs& clouds, const Input& given, const char* role, const Input& faces,
               const char* faces_role) {
  const KeptCloud* kept = kept_cloud(given);
  return {MeshInput::open(job, given, clouds.open(given, role), faces, faces_role), kept,
          kept ? kept->mesh() : nullptr};
}

void note_unused_faces(Job& job, const Side& reference) {
  if (!reference.has_faces()) return;
  job.notice(fmt::format("{}: has faces, but only its vertices are measured to; give {} for its triangles",
                         reference.points().name(), mention_flag("surface")));
}

/// Says which sides are sampled, and which are measured to as triangles.
void choose_forms(Job& job, Side& queries, Side& reference, const NearestOptions& options, bool surface) {
  const bool queries_are_a_mesh = (options.samples || (surface && options.symmetric)) && queries.has_faces();
  reference.is_surface = surface;
  queries.is_surface = surface && options.symmetric && queries_are_a_mesh;
  if (!surface) note_unused_faces(job, reference);
  if (!surface && options.symmetric && queries.has_faces() && !reference.has_faces()) {
    job.notice(
        fmt::format("{}: has faces, but the reverse direction measures only to its vertices; for its triangles, "
                    "swap the inputs and give {}",
                    queries.points().name(), mention_flag("surface")));
  }
  if (!options.samples) return;
  queries.is_sampled = queries_are_a_mesh;
  reference.is_sampled = options.symmetric && (surface || reference.has_faces());
  if (queries.is_sampled || reference.is_sampled) return;
  throw InputError("{} stands for a mesh that is measured from, and {} has no faces", mention("samples"),
                   queries.points().name());
}

NearestOutputs declare_outputs(Job& job, const NearestOptions& options, const Side& side, DType dtype) {
  const io::Source* queries = side.is_sampled ? nullptr : &side.points();
  const Index count = queries ? queries->row_count() : *options.samples;
  Shape lists{count};
  if (options.top) lists.push_back(*options.top);
  Shape offsets = lists;
  offsets.push_back(coordinates_of(side.points()));
  NearestOutputs outputs;
  if (const auto* name = std::get_if<std::string>(&options.out.destination); name && io::holds_points(*name)) {
    const std::vector<std::string> names{"x", "y", "z", "distance", "dz"};
    outputs.table = job.output(options.out, {"out", dtype, {count, std::ssize(names)}, queries, names});
  } else if (!options.pairs) {
    outputs.distances = job.output(options.out, {"out", dtype, lists, queries});
  }
  outputs.indices = job.output(options.indices, {"indices", DType::int64, lists, queries});
  outputs.offsets = job.output(options.offsets, {"offsets", dtype, offsets, queries});
  return outputs;
}

Distances figures_of(const Measurement& measured) {
  const DistanceStatistics& distances = measured.statistics;
  return {distances.count, distances.tally.unmatched, distances.tally.invalid, distances.mean(),
          distances.rms(), distances.max(),           distances.mean_rise(),   measured.quantiles};
}

NearestResult::Symmetric both_ways(const DistanceStatistics& forward, const Measurement& back) {
  const DistanceStatistics& reverse = back.statistics;
  DistanceStatistics both = forward;
  both.include(reverse);
  // A cap must not flatter these.
  const auto uncapped = [&](double value) {
    return both.tally.unmatched > 0 ? std::numeric_limits<double>::infinity() : value;
  };
  return {figures_of(back), uncapped(both.max()), uncapped(forward.mean() + reverse.mean()),
          uncapped(forward.mean_square() + reverse.mean_square()), uncapped(exact::to_double(both.sum_of_squares))};
}

double harmonic_mean(double a, double b) { return a + b == 0 ? 0 : 2 * a * b / (a + b); }

std::vector<double> limits_of(const NearestOptions& options) {
  std::vector<double> limits = options.also_within;
  if (options.within) limits.insert(limits.begin(), *options.within);
  return limits;
}

void check_modes(const NearestOptions& options, bool surface) {
  const Given on_surface{"surface", surface}, pairs{"pairs", options.pairs};
  if (options.top) require_within("top", *options.top, 1, longest_list);
  if (options.samples) require_within("samples", *options.samples, 1);
  require_with({"seed", options.seed}, {"samples", options.samples});
  require_with({"signed", options.signed_distances}, on_surface);
  require_with(pairs, {"max-distance", options.max_distance});
  forbid_together(pairs, {"top", options.top});
  for (const Given& of_points : {Given{"top", options.top}, Given{"exclude-self", options.exclude_self}, pairs}) {
    forbid_together(of_points, on_surface);
  }
}

/// A checkpoint from before there was `mean_dz` has no sum of it, so that direction is measured once more.
void complete_rises(Job& job, Measurement& measured, const Direction& direction, NearestRules rules) {
  if (measured.statistics.rises == measured.statistics.count) return;
  rules.quantiles.clear();
  measured.statistics.sum_of_rises =
      measure(job, {direction.queries, direction.reference}, rules).statistics.sum_of_rises;
}

void add_shares(NearestResult& result, const std::vector<double>& limits, const Measurement& forward,
                const std::optional<Measurement>& reverse) {
  for (std::size_t i = 0; i < limits.size(); ++i) {
    NearestResult::Within within{limits[i], forward.statistics.share_within(i)};
    if (reverse) within.recall = reverse->statistics.share_within(i);
    if (reverse) within.f_score = harmonic_mean(within.precision, *within.recall);
    result.within.push_back(within);
  }
  if (limits.empty()) return;
  result.precision = result.within.front().precision;
  result.recall = result.within.front().recall;
  result.f_score = result.within.front().f_score;
}

}  // namespace

void check(const Input& reference, const NearestOptions& options) {
  check_distance("max-distance", options.max_distance);
  for (const double limit : limits_of(options)) {
    check_distance("within", limit);
    if (!options.max_distance || limit <= *options.max_distance) continue;
    throw InputError("{} is beyond {}, where nothing is measured; raise {}", mention("within", limit),
                     mention("max-distance", *options.max_distance), mention("max-distance"));
  }
  check_quantiles(options.quantiles);
  check_shaping({options.z_scale, options.classes});
  check_modes(options, shaping_of(reference, options).surface);
}

Measured nearest(Job& job, const Input& queries, const Input& reference, const NearestOptions& options, bool binned) {
  check(reference, options);
  const TreeOptions shaping = shaping_of(reference, options);
  PointInputs clouds(job, shaping);
  Side near = open_side(job, clouds, queries, "queries", options.query_faces, "query_faces");
  Side far = open_side(job, clouds, reference, "reference", options.faces, "faces");
  if (coordinates_of(near.points()) != coordinates_of(far.points())) {
    io::reject_shapes("one set has two coordinates and the other three; give both z, or neither", near.points(),
                      far.points());
  }
  clouds.require_one_space();
  if (!options.grid) clouds.refuse_two_grids();
  choose_forms(job, near, far, options, shaping.surface);
  const DType dtype = working_type(near.points(), far.points());
  const NearestRules rules{options.max_distance.value_or(std::numeric_limits<double>::infinity()),
                           limits_of(options),
                           z_scale_for(shaping, dtype),
                           options.split,
                           options.exclude_self,
                           options.quantiles,
                           {.folder = options.scratch, .outputs = {options.out, options.indices, options.offsets}}};
  const Output unwanted;
  const PairOutputs paired(job, options.pairs, options.pairs ? options.out : unwanted);
  const NearestOutputs outputs = declare_outputs(job, options, near, dtype);
  near.load(job, options, dtype, rules.z_scale, false);
  far.load(job, options, dtype, rules.z_scale, options.signed_distances);
  if (options.signed_distances && !far.mesh->doubt_about_signs().empty()) {
    job.notice(fmt::format("{}: {}, so a negative distance means behind the nearest face, and need not mean inside",
                           far.points().name(), far.mesh->doubt_about_signs()));
  }
  if (options.exclude_self && near.from->row_count() != far.to->row_count()) {
    job.notice(fmt::format("{} passes over reference row i for query i, but {} has {} rows and {} has {}",
                           mention_flag("exclude-self"), near.from->name(), near.from->row_count(), far.to->name(),
                           far.to->row_count()));
  }

  const Direction there{
      *near.from, *far.to, far.surface(), far.kept, outputs, binned, static_cast<int>(options.top.value_or(1))};
  const Direction back{*far.from, *near.to, near.surface()};
  Measurement forward = measure(job, there, rules);
  std::optional<Measurement> reverse;
  if (options.symmetric) reverse = measure(job, back, rules);
  complete_rises(job, forward, there, rules);
  if (reverse) complete_rises(job, *reverse, back, rules);
  clouds.note_noise();

  Measured result{
      {figures_of(forward), forward.split}, near.points().name(), far.points().name(), forward.statistics.bins};
  if (reverse) result.symmetric = both_ways(forward.statistics, *reverse);
  add_shares(result, rules.within, forward, reverse);
  if (!options.pairs) return result;
  const auto all_queries = job.whole(near.from), all_reference = job.whole(far.to);
  result.pairs = list_pairs(job, {*all_queries, *all_reference, nullptr, far.kept}, rules, paired.pairs, paired.values);
  return result;
}

Tree tree(Job& job, const Input& points, const TreeOptions& options) {
  check_shaping(options);
  PointInputs clouds(job, options);
  const Side side = open_side(job, clouds, points, "points", options.faces, "faces");
  clouds.require_one_space();
  if (!options.surface) note_unused_faces(job, side);
  z_scale_for(options, working_type(side.points(), side.points()));
  const auto cloud = std::make_shared<KeptCloud>(job, side.input, options);
  clouds.note_noise();
  return {cloud, cloud->points()};
}

}  // namespace rankfold::algorithms
