#include <algorithm>
#include <cmath>
#include <optional>

#include "commands/command.hpp"
#include "commands/nearest_passes.hpp"
#include "core/error.hpp"

namespace rankfold::commands {
namespace {

constexpr Index last_las_class = 255;

struct Settings {
  std::string queries, reference;
  std::optional<std::string> output, indices, offsets, plot;
  std::vector<int> classes;
  bool symmetric = false;
  bool counts_within = false;
  NearestRules rules;
};

double distance_option(const Arguments& arguments, const std::string& name) {
  const double distance = arguments.number(name);
  if (distance < 0) throw InputError("--{} is a distance, so it must be 0 or more, not {}", name, distance);
  return distance;
}

std::vector<int> parse_classes(const Arguments& arguments) {
  std::vector<int> classes;
  for (const std::string& word : split_at_commas(arguments.text("classes"))) {
    classes.push_back(static_cast<int>(parse_integer("classes", word, 0, last_las_class)));
  }
  const auto has_classes = [](const std::string& name) {
    return io::extension_of(name) == ".las" || io::extension_of(name) == ".laz";
  };
  if (std::ranges::none_of(arguments.operands, has_classes)) {
    throw InputError("--classes selects points of LAS and LAZ files, and neither input is one; leave it out");
  }
  return classes;
}

Settings parse(const Arguments& arguments) {
  Settings settings{.queries = arguments.operands[0],
                    .reference = arguments.operands[1],
                    .output = arguments.text_if_given("output"),
                    .indices = arguments.text_if_given("indices"),
                    .offsets = arguments.text_if_given("offsets"),
                    .plot = arguments.text_if_given("plot"),
                    .symmetric = arguments.has("symmetric"),
                    .counts_within = arguments.has("within")};
  NearestRules& rules = settings.rules;
  if (arguments.has("max-distance")) rules.max_distance = distance_option(arguments, "max-distance");
  if (settings.counts_within) rules.within = distance_option(arguments, "within");
  if (rules.within > rules.max_distance) {
    throw InputError("--within {} is beyond --max-distance {}, where nothing is measured; raise --max-distance",
                     rules.within, rules.max_distance);
  }
  rules.z_scale = arguments.number("z-scale");
  if (!std::isfinite(rules.z_scale)) throw InputError("--z-scale must be finite, not {}", rules.z_scale);
  rules.split = static_cast<Split>(arguments.choice("split", {"reference", "queries", "auto"}));
  if (arguments.has("classes")) settings.classes = parse_classes(arguments);
  return settings;
}

std::shared_ptr<const io::Source> open_points(Job& job, const std::string& name, const Settings& settings) {
  auto points = job.input(name, {.points = true, .classes = settings.classes});
  const Shape& shape = points->shape();
  if (shape.size() != 2 || shape[1] < 2) {
    throw InputError("{} has shape {}, but points are (n, 2), (n, 3) or wider: one row for each, starting x, y, z",
                     name, to_string(shape));
  }
  return points;
}

NearestOutputs declare_outputs(Job& job, const Settings& settings, const io::Source& queries, DType dtype) {
  const Index count = queries.shape()[0];
  NearestOutputs outputs;
  if (settings.output && io::extension_of(*settings.output) == ".ply") {
    const std::vector<std::string> names{"x", "y", "z", "distance", "dz"};
    outputs.table = job.output({*settings.output, dtype, {count, std::ssize(names)}, names});
  } else if (settings.output) {
    outputs.distances = job.output({*settings.output, dtype, {count}});
  }
  if (settings.indices) outputs.indices = job.output({*settings.indices, DType::int64, {count}});
  if (settings.offsets) outputs.offsets = job.output({*settings.offsets, dtype, {count, coordinates_of(queries)}});
  if (settings.plot) outputs.plot = job.document(*settings.plot, ".svg");
  return outputs;
}

void summarise_direction(Summary& summary, const std::string& prefix, const Direction& direction,
                         const DistanceStatistics& distances) {
  summary.set(prefix + "count", distances.count);
  summary.set(prefix + "unmatched", distances.tally.unmatched);
  summary.set(prefix + "invalid", distances.tally.invalid);
  summary.set(prefix + "mean", distances.mean());
  summary.set(prefix + "rms", distances.rms());
  summary.set(prefix + "max", distances.max());
  summary.say("{} to {}: {} points, {} unmatched, {} invalid", direction.queries.name(), direction.reference.name(),
              distances.count, distances.tally.unmatched, distances.tally.invalid);
  summary.say("  mean {:.7g}, rms {:.7g}, max {:.7g}", distances.mean(), distances.rms(), distances.max());
}

void summarise_both(Summary& summary, const DistanceStatistics& forward, const DistanceStatistics& reverse) {
  DistanceStatistics both = forward;
  both.include(reverse);
  const auto add = [&](const char* key, const char* label, double value) {
    // A cap must not flatter these.
    if (both.tally.unmatched > 0) value = std::numeric_limits<double>::infinity();
    summary.set(key, value);
    summary.say("{}: {:.7g}", label, value);
  };
  add("hausdorff", "Hausdorff", both.max());
  add("chamfer_mean", "Chamfer, means", forward.mean() + reverse.mean());
  add("chamfer_mean_squares", "Chamfer, mean squares", forward.mean_square() + reverse.mean_square());
  add("chamfer_sum_squares", "Chamfer, sum of squares", exact::to_double(both.sum_of_squares));
}

void summarise_within(Summary& summary, double within, double precision, std::optional<double> recall) {
  summary.set("precision", precision);
  if (!recall) return summary.say("within {}: precision {:.7g}", within, precision);
  const double f_score = precision + *recall == 0 ? 0 : 2 * precision * *recall / (precision + *recall);
  summary.set("recall", *recall);
  summary.set("f_score", f_score);
  summary.say("within {}: precision {:.7g}, recall {:.7g}, F-score {:.7g}", within, precision, *recall, f_score);
}

void run(Job& job, const Settings& settings) {
  const auto queries = open_points(job, settings.queries, settings);
  const auto reference = open_points(job, settings.reference, settings);
  if (coordinates_of(*queries) != coordinates_of(*reference)) {
    io::reject_shapes("one set has two coordinates and the other three; give both z, or neither", *queries, *reference);
  }
  const DType dtype = working_type(*queries, *reference);
  if (dtype == DType::float32 && std::abs(settings.rules.z_scale) > std::numeric_limits<float>::max()) {
    throw InputError("--z-scale {} is too large for these float32 points", settings.rules.z_scale);
  }

  Summary& summary = job.summary();
  const Direction there{*queries, *reference, declare_outputs(job, settings, *queries, dtype)};
  const auto [forward, split] = measure(job, there, settings.rules);
  summary.set("split", std::string(split == Split::queries ? "queries" : "reference"));
  summarise_direction(summary, "", there, forward);
  if (there.outputs.plot) there.outputs.plot->text = forward.plot(queries->name() + " to " + reference->name());

  std::optional<double> recall;
  if (settings.symmetric) {
    const Direction back{*reference, *queries, {}};
    const DistanceStatistics reverse = measure(job, back, settings.rules).statistics;
    summarise_direction(summary, "reverse/", back, reverse);
    summarise_both(summary, forward, reverse);
    recall = reverse.share_within();
  }
  if (settings.counts_within) summarise_within(summary, settings.rules.within, forward.share_within(), recall);
}

}  // namespace

Command nearest_command() {
  return {.name = "nearest",
          .purpose = "The exact distance from each point of one cloud to the nearest point of another",
          .operands = {"QUERIES", "REFERENCE"},
          .options = {{"output", "FILE", "the distances; a .ply file gets the queries with their distances"},
                      {"indices", "FILE", "each query's nearest row of the reference"},
                      {"offsets", "FILE", "each query minus its nearest point"},
                      {"plot", "FILE.svg", "a chart of the distances' distribution"},
                      {"max-distance", "D", "leave farther queries unmatched"},
                      {"symmetric", "", "measure the other way too, for the Hausdorff and Chamfer distances"},
                      {"within", "D", "report the share of points within D: precision, recall and F-score"},
                      {"z-scale", "F", "multiply z by this in both inputs", "1"},
                      {"classes", "LIST", "keep only these LAS classes, such as 2,6"},
                      {"split", "auto|queries|reference", "which set the ranks share out", "auto", false}},
          .example = "rankfold nearest after.las before.las -o change.ply --symmetric --within 0.05",
          .prepare = [](const Arguments& arguments) -> Task {
            return [settings = parse(arguments)](Job& job) { run(job, settings); };
          }};
}

}  // namespace rankfold::commands
