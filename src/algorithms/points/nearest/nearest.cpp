#include "algorithms/points/nearest/nearest.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/points/nearest/batch.hpp"
#include "algorithms/points/nearest/neighbourhoods.hpp"
#include "algorithms/points/nearest/sides.hpp"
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

void check_box(const NearestOptions& options) {
  if (options.box.size() > 3) throw InputError("{} takes a side for each axis, or one for all", mention("box"));
  for (const double side : options.box) {
    if (!(side >= 0 && std::isfinite(side)))
      throw InputError("{} takes finite sides, or 0 for an open axis, not {}", mention("box"), side);
    if (side == 0 || options.max_distance.value_or(0) <= side / 2) continue;
    throw InputError("{} is above half of the side {} of {}, so a point could match through two images",
                     mention("max-distance", *options.max_distance), side, mention("box"));
  }
}

tree::Vector<double> box_for(std::vector<double> sides, Index coordinates, DType dtype) {
  if (sides.size() == 1) sides.resize(coordinates, sides.front());
  if (sides.size() == 2 && coordinates == 3)
    throw InputError("{} has two sides, but the points have z; give a third, or 0 to leave z open", mention("box"));
  // Within these, neither a side's margin nor its square leaves the normal numbers.
  const double greatest = dtype == DType::float32 ? 0x1p60 : 0x1p500;
  for (const double side : sides) {
    if (side > greatest || (side > 0 && side < 1 / greatest))
      throw InputError("{} has a side of {}, which is out of range for {} points", mention("box"), side,
                       name_of(dtype));
  }
  sides.resize(3);
  return {sides[0], sides[1], sides[2]};
}

/// The options that a tree has fixed stand for those that are not given.
TreeOptions shaping_of(const Input& reference, const NearestOptions& options) {
  TreeOptions given{options.z_scale, options.classes, options.surface, {}, options.vertices};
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
  if (!kept->mesh() && (given.surface || options.signed_distances)) refuse("surface");
  if (kept->mesh() && given.vertices) refuse("vertices");
  if (options.faces) refuse("faces");
  return {fixed.z_scale,
          given.classes.empty() ? fixed.classes : given.classes,
          fixed.surface || given.surface,
          {},
          fixed.vertices || given.vertices};
}

double z_scale_for(const TreeOptions& shaping, DType dtype) {
  const double z_scale = shaping.z_scale.value_or(1);
  if (dtype == DType::float32 && std::abs(z_scale) > std::numeric_limits<float>::max()) {
    throw InputError("{} is too large for these float32 points", mention("z-scale", z_scale));
  }
  return z_scale;
}

NearestOutputs declare_outputs(Job& job, const NearestOptions& options, const Side& side, DType dtype) {
  const io::Source* queries = side.samples ? nullptr : &side.points();
  const Index count = queries ? queries->row_count() : *side.samples;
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
  if (options.pairs) job.expect_output(options.offsets, {"offsets", dtype, {0, offsets.back()}});
  if (!options.pairs) outputs.offsets = job.output(options.offsets, {"offsets", dtype, offsets, queries});
  return outputs;
}

Distances figures_of(const Measurement& measured) {
  const DistanceStatistics& distances = measured.statistics;
  return {distances.count, distances.tally.unmatched, distances.tally.invalid, distances.mean(), distances.rms(),
          measured.max(),  distances.mean_dz(),       measured.quantiles};
}

NearestResult::Symmetric both_ways(const Measurement& there, const Measurement& back) {
  const DistanceStatistics &forward = there.statistics, &reverse = back.statistics;
  DistanceStatistics both = forward;
  both.include(reverse);
  // A cap must not flatter these.
  const auto uncapped = [&](double value) {
    return both.tally.unmatched > 0 ? std::numeric_limits<double>::infinity() : value;
  };
  const bool loses_corners = there.corners.tally.unmatched + back.corners.tally.unmatched > 0;
  const double hausdorff = loses_corners ? std::numeric_limits<double>::infinity() : std::fmax(there.max(), back.max());
  return {figures_of(back), uncapped(hausdorff), uncapped(forward.mean() + reverse.mean()),
          uncapped(forward.mean_square() + reverse.mean_square()), uncapped(exact::to_double(both.sum_of_squares))};
}

double harmonic_mean(double a, double b) { return a + b == 0 ? 0 : 2 * a * b / (a + b); }

void check_modes(const NearestOptions& options, const TreeOptions& shaping) {
  const Given on_surface{"surface", shaping.surface}, on_vertices{"vertices", shaping.vertices},
      is_signed{"signed", options.signed_distances}, pairs{"pairs", options.pairs};
  if (options.top) require_within("top", *options.top, 1, longest_list);
  if (options.samples) require_within("samples", *options.samples, 1);
  require_with({"seed", options.seed}, {"samples", options.samples || options.symmetric});
  forbid_together(on_surface, on_vertices);
  forbid_together(is_signed, on_vertices);
  require_with({"sign", options.sign}, is_signed);
  if (options.sign == Sign::mixed) throw InputError("{} is inside or side; leave it out to mix them", mention("sign"));
  require_with({"self-rows", options.self_rows}, {"exclude-self", options.exclude_self});
  forbid_together(pairs, {"top", options.top});
  for (const Given& of_points : {Given{"top", options.top}, Given{"exclude-self", options.exclude_self}, pairs,
                                 Given{"box", !options.box.empty()}}) {
    forbid_together(of_points, on_surface);
    forbid_together(of_points, is_signed);
  }
  const Given batch{"batch", options.batch};
  for (const Given& other : {on_surface, is_signed, Given{"grid", options.grid}, Given{"faces", options.faces},
                             Given{"query-faces", options.query_faces}, Given{"samples", options.samples},
                             Given{"self-rows", options.self_rows}, Given{"classes", !options.classes.empty()},
                             Given{"quantiles", !options.quantiles.empty()}})
    forbid_together(batch, other);
  require_with({"each", options.each}, batch);
  for (const Given& way_back : {Given{"reverse", options.reverse}, Given{"reverse-indices", options.reverse_indices}}) {
    require_with(way_back, batch);
    require_with(way_back, {"symmetric", options.symmetric});
  }
}

/// The farthest place on a mesh is often a vertex, which no sample hits.
void measure_corners(Job& job, Measurement& measured, const Side& from, const Side& to, const KeptCloud* kept,
                     NearestRules rules) {
  if (!from.samples) return;
  rules.quantiles.clear();
  rules.excludes_self = false;
  measured.corners =
      measure(job, {*from.mesh->corners(job, from.from->dtype()), *to.to, to.surface(), kept, {}, false, 1, to.signs},
              rules)
          .statistics;
}

void note_sheets(Job& job, const Side& reference, const NearestOptions& options) {
  if (!reference.signs || options.sign || reference.signs->rule() == Sign::inside) return;
  job.notice(
      fmt::format("{}: {} not closed, so a negative distance means behind the nearest face there; {} takes it for a "
                  "solid with holes",
                  reference.points().name(), reference.signs->rule() == Sign::side ? "is" : "has a part that is",
                  mention("sign", "inside")));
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

NearestRules rules_of(const NearestOptions& options, const TreeOptions& shaping, DType dtype, Index coordinates) {
  const tree::Vector<double> box = box_for(options.box, coordinates, dtype);
  return {options.max_distance.value_or(std::numeric_limits<double>::infinity()),
          options.within,
          z_scale_for(shaping, dtype),
          options.split,
          options.exclude_self,
          options.quantiles,
          {.folder = options.scratch,
           .outputs = {options.out, options.indices, options.offsets, options.counts, options.groups}},
          box};
}

Measured result_of(const io::Source& queries, const io::Source& reference, const NearestRules& rules,
                   const Measurement& forward, const std::optional<Measurement>& reverse) {
  Measured result{{figures_of(forward), forward.split},
                  queries.name(),
                  reference.name(),
                  forward.statistics.bins,
                  forward.statistics.max()};
  if (reverse) result.symmetric = both_ways(forward, *reverse);
  add_shares(result, rules.within, forward, reverse);
  return result;
}

Measured nearest_in_batch(Job& job, const Input& queries, const Input& reference, const NearestOptions& options,
                          Overall overall) {
  const auto from = open_batch(job, queries, "queries"), to = open_batch(job, reference, "reference");
  const NearestRules rules = rules_of(options, {options.z_scale}, working_type(*from, *to), from->shape().back());
  const std::vector<Measurement> ways = measure_batch(job, *from, *to, options, rules, overall);
  if (overall == Overall::nothing) return {};
  return result_of(*from, *to, rules, ways.front(), options.symmetric ? std::optional(ways.back()) : std::nullopt);
}

Measured nearest_in_clouds(Job& job, const Input& queries, const Input& reference, const NearestOptions& options,
                           bool binned) {
  const TreeOptions shaping = shaping_of(reference, options);
  PointInputs clouds(job, shaping);
  Side near = Side::open(job, clouds, queries, "queries", options.query_faces, "query_faces");
  Side far = Side::open(job, clouds, reference, "reference", options.faces, "faces");
  if (coordinates_of(near.points()) != coordinates_of(far.points())) {
    io::reject_shapes("one set has two coordinates and the other three; give both z, or neither", near.points(),
                      far.points());
  }
  clouds.require_one_space();
  if (!options.grid) clouds.refuse_two_grids();
  choose_forms(job, near, far, options, shaping);
  const DType dtype = working_type(near.points(), far.points());
  const NearestRules rules = rules_of(options, shaping, dtype, coordinates_of(near.points()));
  Neighbourhoods neighbourhoods(job, options);
  neighbourhoods.declare(near.samples ? nullptr : &near.points(), near.samples.value_or(near.points().row_count()));
  const NearestOutputs outputs = declare_outputs(job, options, near, dtype);
  near.load(job, options, dtype, rules.z_scale, false);
  far.load(job, options, dtype, rules.z_scale, options.signed_distances);
  note_sheets(job, far, options);
  check_self_rows(job, near, far, options);

  const Direction there{*near.from,
                        *far.to,
                        far.surface(),
                        far.kept,
                        outputs,
                        binned,
                        static_cast<int>(options.top.value_or(1)),
                        far.signs,
                        own_rows(near, far, options),
                        {},
                        &queries == &reference && !near.samples && !far.surface() && !far.kept};
  const Direction back{
      .queries = *far.from, .reference = *near.to, .mesh = near.surface(), .own_rows = own_rows(far, near, options)};
  AnyShards built;
  Measurement forward =
      measure(job, there, rules, neighbourhoods.are_wanted() && !options.symmetric ? &built : nullptr);
  std::optional<Measurement> reverse;
  if (options.symmetric) reverse = measure(job, back, rules);
  if (!shaping.vertices) measure_corners(job, forward, near, far, far.kept, rules);
  if (!shaping.vertices && reverse) measure_corners(job, *reverse, far, near, nullptr, rules);
  clouds.note_noise();

  Measured result = result_of(near.points(), far.points(), rules, forward, reverse);
  if (far.signs) result.sign = far.signs->rule();
  neighbourhoods.find({.queries = *near.from,
                       .reference = *far.to,
                       .kept = far.kept,
                       .own_rows = there.own_rows,
                       .shards = built,
                       .is_own_reference = there.is_own_reference},
                      rules, result);
  return result;
}

NearestOptions meeting_itself(NearestOptions options) {
  options.exclude_self = true;
  return options;
}

}  // namespace

void check(const Input& reference, const NearestOptions& options) {
  Neighbourhoods::check(options, static_cast<bool>(reference));
  check_distance("max-distance", options.max_distance);
  check_box(options);
  for (const double limit : options.within) {
    check_distance("within", limit);
    if (!options.max_distance || limit <= *options.max_distance) continue;
    throw InputError("{} is beyond {}, where nothing is measured; raise {}", mention("within", limit),
                     mention("max-distance", *options.max_distance), mention("max-distance"));
  }
  check_quantiles(options.quantiles);
  check_shaping({options.z_scale, options.classes});
  check_modes(reference ? options : meeting_itself(options), shaping_of(reference, options));
}

Measured nearest(Job& job, const Input& queries, const Input& reference, const NearestOptions& options, bool binned) {
  check(reference, options);
  const Input& other = reference ? reference : queries;
  const NearestOptions own = reference ? options : meeting_itself(options);
  return options.batch
             ? nearest_in_batch(job, queries, other, own, binned ? Overall::binned_statistics : Overall::statistics)
             : nearest_in_clouds(job, queries, other, own, binned);
}

void match_batch(Job& job, const Input& queries, const Input& reference, const NearestOptions& options) {
  check(reference, options);
  nearest_in_batch(job, queries, reference, options, Overall::nothing);
}

Tree tree(Job& job, const Input& points, const TreeOptions& options) {
  check_shaping(options);
  forbid_together({"surface", options.surface}, {"vertices", options.vertices});
  PointInputs clouds(job, options);
  const Side side = Side::open(job, clouds, points, "points", options.faces, "faces");
  clouds.require_one_space();
  const bool is_surface = options.surface || (!options.vertices && side.has_faces(job));
  z_scale_for(options, working_type(side.points(), side.points()));
  const auto cloud = std::make_shared<KeptCloud>(job, side.input, options, is_surface);
  clouds.note_noise();
  return {cloud, cloud->points(), cloud->has_all_points()};
}

}  // namespace rankfold::algorithms
