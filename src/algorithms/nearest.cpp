#include "algorithms/nearest.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/nearest_passes.hpp"
#include "core/checks.hpp"
#include "core/error.hpp"
#include "io/listing.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index last_las_class = 255;
/// Room for colours, normals and the like. A wider row is more likely a vector than a point.
constexpr Index widest_usual_point = 16;

bool has_extension(const std::string* path, std::initializer_list<std::string_view> extensions) {
  return path && std::ranges::count(extensions, io::extension_of(*path)) > 0;
}

const KeptCloud* kept_cloud(const Input& input) {
  const auto* tree = std::get_if<Tree>(&input.origin);
  return tree ? tree->cloud.get() : nullptr;
}

bool has_classes(const Input& input) {
  const auto* raw = std::get_if<RawFile>(&input.origin);
  if (const KeptCloud* kept = kept_cloud(input)) return kept->had_classes();
  const std::string* name = raw ? &raw->path : std::get_if<std::string>(&input.origin);
  if (!name) return false;
  const std::string file = io::file_of(*name);
  // What a folder or a list holds is not known until it is opened.
  return has_extension(&file, {".las", ".laz"}) || io::names_many_files(*name);
}

void check_distance(const char* option, const std::optional<double>& distance) {
  if (!distance || *distance >= 0) return;
  throw InputError("{} is a distance, so it must be 0 or more, not {}", mention(option), *distance);
}

void check_shaping(const TreeOptions& options, bool any_has_classes) {
  if (options.z_scale && !std::isfinite(*options.z_scale)) {
    throw InputError("{} must be finite, not {}", mention("z-scale"), *options.z_scale);
  }
  for (const Index point_class : options.classes) require_within("classes", point_class, 0, last_las_class);
  if (options.classes.empty() || any_has_classes) return;
  throw InputError("{} selects points of LAS and LAZ files, and neither input is one; leave it out",
                   mention("classes"));
}

/// The options that a tree has fixed stand for those that are not given.
TreeOptions shaping_of(const Input& reference, const NearestOptions& options) {
  TreeOptions given{options.z_scale, options.classes};
  const KeptCloud* kept = kept_cloud(reference);
  if (!kept) return given;
  const TreeOptions& fixed = kept->options();
  const auto refuse = [](const char* option) {
    throw InputError("{} differs from what the tree was built with; leave it out, or build another", mention(option));
  };
  if (given.z_scale && *given.z_scale != fixed.z_scale.value_or(1)) refuse("z-scale");
  if (kept->had_classes() && !given.classes.empty() && !std::ranges::is_permutation(given.classes, fixed.classes))
    refuse("classes");
  return {fixed.z_scale, given.classes.empty() ? fixed.classes : given.classes};
}

void note_unlikely_shape(Job& job, const io::Source& points) {
  const Index rows = points.row_count(), width = points.shape()[1];
  if (width > 3 && (rows == 2 || rows == 3)) {
    job.notice(fmt::format("{}: shape {} is read as {} points; if it holds {} points, one a column, give its transpose",
                           points.name(), to_string(points.shape()), rows, width));
  } else if (width > widest_usual_point) {
    job.notice(fmt::format("{}: only the first 3 of its {} columns are measured, as x, y and z", points.name(), width));
  }
}

void note_different_systems(Job& job, const io::Source& from, const io::Source& to) {
  if (!io::systems_differ(from.coordinate_system(), to.coordinate_system())) return;
  job.notice(fmt::format("{} is in {} and {} in {}; nothing is converted, so reproject one if the systems differ",
                         from.name(), from.coordinate_system(), to.name(), to.coordinate_system()));
}

std::shared_ptr<const io::Source> open_points(Job& job, const Input& input, const char* role,
                                              const TreeOptions& shaping) {
  auto points = job.operand(input, role, {.points = true, .classes = {shaping.classes.begin(), shaping.classes.end()}});
  const Shape& shape = points->shape();
  if (shape.size() != 2 || shape[1] < 2) {
    throw InputError("{} has shape {}, but points are (n, 2), (n, 3) or wider: one row for each, starting x, y, z",
                     points->name(), to_string(shape));
  }
  if (const KeptCloud* kept = kept_cloud(input)) kept->require_reachable(*points);
  note_unlikely_shape(job, *points);
  return points;
}

double z_scale_for(const TreeOptions& shaping, DType dtype) {
  const double z_scale = shaping.z_scale.value_or(1);
  if (dtype == DType::float32 && std::abs(z_scale) > std::numeric_limits<float>::max()) {
    throw InputError("{} is too large for these float32 points", mention("z-scale", z_scale));
  }
  return z_scale;
}

NearestOutputs declare_outputs(Job& job, const NearestOptions& options, const io::Source& queries, DType dtype) {
  const Index count = queries.row_count();
  NearestOutputs outputs;
  if (const auto* name = std::get_if<std::string>(&options.out.destination); name && io::holds_points(*name)) {
    const std::vector<std::string> names{"x", "y", "z", "distance", "dz"};
    outputs.table = job.output(options.out, {"out", dtype, {count, std::ssize(names)}, &queries, names});
  } else {
    outputs.distances = job.output(options.out, {"out", dtype, {count}, &queries});
  }
  outputs.indices = job.output(options.indices, {"indices", DType::int64, {count}, &queries});
  outputs.offsets = job.output(options.offsets, {"offsets", dtype, {count, coordinates_of(queries)}, &queries});
  return outputs;
}

Distances figures_of(const DistanceStatistics& distances) {
  return {distances.count,  distances.tally.unmatched, distances.tally.invalid,
          distances.mean(), distances.rms(),           distances.max()};
}

NearestResult::Symmetric both_ways(const DistanceStatistics& forward, const DistanceStatistics& reverse) {
  DistanceStatistics both = forward;
  both.include(reverse);
  // A cap must not flatter these.
  const auto uncapped = [&](double value) {
    return both.tally.unmatched > 0 ? std::numeric_limits<double>::infinity() : value;
  };
  return {figures_of(reverse), uncapped(both.max()), uncapped(forward.mean() + reverse.mean()),
          uncapped(forward.mean_square() + reverse.mean_square()), uncapped(exact::to_double(both.sum_of_squares))};
}

double harmonic_mean(double a, double b) { return a + b == 0 ? 0 : 2 * a * b / (a + b); }

}  // namespace

void check(const Input& queries, const Input& reference, const NearestOptions& options) {
  check_distance("max-distance", options.max_distance);
  check_distance("within", options.within);
  if (options.within && options.max_distance && *options.within > *options.max_distance) {
    throw InputError("{} is beyond {}, where nothing is measured; raise {}", mention("within", *options.within),
                     mention("max-distance", *options.max_distance), mention("max-distance"));
  }
  check_shaping({options.z_scale, options.classes}, has_classes(queries) || has_classes(reference));
}

Measured nearest(Job& job, const Input& queries, const Input& reference, const NearestOptions& options, bool binned) {
  check(queries, reference, options);
  const TreeOptions shaping = shaping_of(reference, options);
  const auto from = open_points(job, queries, "queries", shaping);
  const auto to = open_points(job, reference, "reference", shaping);
  if (coordinates_of(*from) != coordinates_of(*to)) {
    io::reject_shapes("one set has two coordinates and the other three; give both z, or neither", *from, *to);
  }
  note_different_systems(job, *from, *to);
  const DType dtype = working_type(*from, *to);
  const NearestRules rules{options.max_distance.value_or(std::numeric_limits<double>::infinity()),
                           options.within.value_or(0), z_scale_for(shaping, dtype), options.split};

  const Direction there{*from, *to, kept_cloud(reference), declare_outputs(job, options, *from, dtype), binned};
  const auto [forward, split] = measure(job, there, rules);
  Measured result{{figures_of(forward), split}, from->name(), to->name(), forward.bins};
  if (options.within) result.precision = forward.share_within();
  if (!options.symmetric) return result;

  const DistanceStatistics reverse = measure(job, {*to, *from}, rules).statistics;
  result.symmetric = both_ways(forward, reverse);
  if (!options.within) return result;
  result.recall = reverse.share_within();
  result.f_score = harmonic_mean(forward.share_within(), reverse.share_within());
  return result;
}

Tree tree(Job& job, const Input& points, const TreeOptions& options) {
  check_shaping(options, has_classes(points));
  const auto source = open_points(job, points, "points", options);
  z_scale_for(options, working_type(*source, *source));
  const auto cloud = std::make_shared<KeptCloud>(job, *source, options, has_classes(points));
  return {cloud, cloud->points()};
}

}  // namespace rankfold::algorithms
