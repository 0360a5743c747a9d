#include "algorithms/nearest.hpp"

#include <algorithm>
#include <cmath>

#include "commands/command.hpp"
#include "io/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Measured;

const std::initializer_list<const char*> split_names{"reference", "queries", "auto", "space"};
const std::initializer_list<const char*> sign_names{"inside", "side"};

void summarise_direction(Summary& summary, const std::string& prefix, const std::string& from, const std::string& to,
                         const Distances& distances, const std::vector<double>& shares) {
  summary.set(prefix + "count", distances.count);
  summary.set(prefix + "unmatched", distances.unmatched);
  summary.set(prefix + "invalid", distances.invalid);
  summary.set(prefix + "mean", distances.mean);
  summary.set(prefix + "rms", distances.rms);
  summary.set(prefix + "max", distances.max);
  summary.set(prefix + "mean_dz", distances.mean_dz);
  if (!shares.empty()) summary.set(prefix + "quantiles", distances.quantiles);
  summary.say("{} to {}: {} points, {} unmatched, {} invalid", from, to, distances.count, distances.unmatched,
              distances.invalid);
  summary.say("  mean {:.7g}, rms {:.7g}, max {:.7g}, mean dz {:.7g}", distances.mean, distances.rms, distances.max,
              distances.mean_dz);
  for (std::size_t i = 0; i < shares.size(); ++i)
    summary.say("  quantile {}: {:.7g}", shares[i], distances.quantiles[i]);
}

void summarise_both(Summary& summary, const NearestResult::Symmetric& both) {
  const auto add = [&](const char* key, const char* label, double value) {
    summary.set(key, value);
    summary.say("{}: {:.7g}", label, value);
  };
  add("hausdorff", "Hausdorff", both.hausdorff);
  add("chamfer_mean", "Chamfer, means", both.chamfer_mean);
  add("chamfer_mean_squares", "Chamfer, mean squares", both.chamfer_mean_squares);
  add("chamfer_sum_squares", "Chamfer, sum of squares", both.chamfer_sum_squares);
}

void summarise_within(Summary& summary, const std::string& prefix, const NearestResult::Within& within) {
  summary.set(prefix + "precision", within.precision);
  if (!within.recall) return;
  summary.set(prefix + "recall", *within.recall);
  summary.set(prefix + "f_score", *within.f_score);
}

void summarise(Summary& summary, const NearestOptions& options, const Measured& result) {
  summary.set("split", split_names.begin()[static_cast<int>(result.split)]);
  summarise_direction(summary, "", result.queries_name, result.reference_name, result, options.quantiles);
  if (result.symmetric) {
    summarise_direction(summary, "reverse/", result.reference_name, result.queries_name, result.symmetric->reverse,
                        options.quantiles);
    summarise_both(summary, *result.symmetric);
  }
  if (result.sign) {
    const char* sign = result.sign == Sign::mixed ? "mixed" : sign_names.begin()[static_cast<int>(*result.sign)];
    summary.set("sign", sign);
    summary.say("sign: {}", sign);
  }
  if (result.pairs) {
    summary.set("pairs", *result.pairs);
    summary.say("pairs: {}", *result.pairs);
  }
  if (!result.within.empty()) summarise_within(summary, "", result.within.front());
  for (std::size_t i = 0; i < result.within.size(); ++i) {
    const NearestResult::Within& within = result.within[i];
    summary.set(fmt::format("within/{}/distance", i), within.distance);
    summarise_within(summary, fmt::format("within/{}/", i), within);
    summary.say("within {}: precision {:.7g}{}", within.distance, within.precision,
                within.recall ? fmt::format(", recall {:.7g}, F-score {:.7g}", *within.recall, *within.f_score) : "");
  }
}

std::string plot_svg(const Measured& result) {
  // With no distance but zero, there is no scale to take from the data.
  const double greatest = result.greatest_binned > 0 ? result.greatest_binned : 0;
  const double width = greatest > 0 ? std::ldexp(1.0, result.bins.width_exponent) : 1;
  const Index* counts = result.bins.counts.data();
  return io::histogram_svg(
      {result.queries_name + " to " + result.reference_name, "distance", "queries"},
      {.count = static_cast<Index>(greatest / width) + 1,
       .edge = [&](Index edge) { return static_cast<double>(edge) * width; },
       .tallest = [&](Range bins) { return *std::max_element(counts + bins.begin, counts + bins.end); }});
}

std::optional<RowNumbers> self_rows(const Arguments& arguments) {
  if (!arguments.has("exclude-self") || arguments.options.at("exclude-self").empty()) return std::nullopt;
  return arguments.choice<RowNumbers>("exclude-self", {"local", "global"});
}

Task prepare(const Arguments& arguments) {
  const TreeOptions shaping = tree_options(arguments);
  const std::vector<double> within = arguments.numbers("within");
  const NearestOptions options{
      .out = arguments.output("output"),
      .indices = arguments.output("indices"),
      .offsets = arguments.output("offsets"),
      .max_distance = arguments.number("max-distance"),
      .symmetric = arguments.has("symmetric"),
      .within = within.empty() ? std::nullopt : std::optional(within.front()),
      .z_scale = shaping.z_scale,
      .classes = shaping.classes,
      .split = arguments.choice<Split>("split", split_names).value_or(Split::automatic),
      .top = arguments.integer("top"),
      .exclude_self = arguments.has("exclude-self"),
      .pairs = arguments.output("pairs"),
      .surface = shaping.surface,
      .signed_distances = arguments.has("signed"),
      .faces = shaping.faces,
      .query_faces = arguments.input("query-faces"),
      .samples = arguments.integer("samples"),
      .seed = arguments.has("seed") ? std::optional(parse_unsigned("seed", arguments.text("seed"))) : std::nullopt,
      .quantiles = arguments.numbers("quantiles"),
      .also_within = {within.begin() + (within.empty() ? 0 : 1), within.end()},
      .scratch = arguments.text_if_given("scratch").value_or(""),
      .grid = arguments.has("grid"),
      .vertices = shaping.vertices,
      .sign = arguments.choice<Sign>("sign", sign_names),
      .self_rows = self_rows(arguments)};
  const Input queries = arguments.operand(0);
  const Input reference = arguments.operand(1);
  algorithms::check(reference, options);
  return [=, path = arguments.text_if_given("plot")](Job& job, Summary& summary) {
    Document* plot = path ? job.document(*path, ".svg") : nullptr;
    const Measured result = algorithms::nearest(job, queries, reference, options, plot != nullptr);
    summarise(summary, options, result);
    if (plot) plot->text = plot_svg(result);
  };
}

}  // namespace

TreeOptions tree_options(const Arguments& arguments) {
  return {arguments.number("z-scale"), arguments.integers_and_ranges("classes"), arguments.has("surface"),
          arguments.input("faces"), arguments.has("vertices")};
}

Command nearest_command() {
  return {
      .name = "nearest",
      .purpose = "The exact distance from each point of one cloud to another cloud, or to a mesh",
      .operands = {"QUERIES", "REFERENCE"},
      .options =
          {{"output", "FILE", "the distances; a .ply, .las or .laz file gets the queries with their distances"},
           {"indices", "FILE", "each query's nearest row or face of the reference"},
           {"offsets", "FILE", "each query minus its nearest point"},
           {"plot", "FILE.svg", "a chart of the distances' distribution"},
           {"max-distance", "D", "leave farther queries unmatched"},
           {"symmetric", "", "measure the other way too, for the Hausdorff and Chamfer distances"},
           {"top", "K", "the K nearest for each query"},
           {.name = "exclude-self", .help = "pass over reference row i for query i", .or_words = {"local", "global"}},
           {"pairs", "FILE", "all pairs of rows within --max-distance; -o and --offsets are then theirs"},
           {"surface", "", "measure to the reference's triangles, as is the default if it has faces"},
           {"vertices", "", "measure to a mesh's vertices"},
           {"signed", "", "negative inside the reference's surface"},
           {"sign", "inside|side", "sign by winding number, or by the nearest face; by default, as suits each part"},
           {"faces", "FILE", "the reference's faces, if its own file has none"},
           {"query-faces", "FILE", "the same for the queries"},
           {"samples", "N", "measure from N points spread over a mesh, and not from its vertices"},
           {"seed", "S", "for the samples", "0"},
           {"within", "LIST", "report the share of points within each distance: precision, recall and F-score"},
           {"quantiles", "LIST", "report these quantiles of the distances, such as 0.5,0.95"},
           {"z-scale", "F", "multiply z by this in both inputs, in place of what LAS files declare"},
           {"classes", "LIST", "keep only these LAS classes, such as 2,6 or 0-255; by default, all but noise"},
           {"grid", "", "two files of three axes are each one grid of points", "", false},
           {"split", "auto|queries|reference|space", "what the ranks share out", "auto", false},
           {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}},
      .example = "rankfold nearest after.las before.las -o change.ply --symmetric --within 0.05",
      .prepare = prepare};
}

}  // namespace rankfold::commands
