#include "algorithms/points/nearest/nearest.hpp"

#include <algorithm>
#include <cmath>

#include "commands/option_table.hpp"
#include "plot/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Measured;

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
  summary.set("split", name_of(result.split));
  summarise_direction(summary, "", result.queries_name, result.reference_name, result, options.quantiles);
  if (result.symmetric) {
    summarise_direction(summary, "reverse/", result.reference_name, result.queries_name, result.symmetric->reverse,
                        options.quantiles);
    summarise_both(summary, *result.symmetric);
  }
  if (result.sign) {
    const std::string sign = name_of(*result.sign);
    summary.set("sign", sign);
    summary.say("sign: {}", sign);
  }
  if (result.pairs) {
    summary.set("pairs", *result.pairs);
    summary.say("pairs: {}", *result.pairs);
  }
  if (result.groups) {
    summary.set("groups", *result.groups);
    summary.set("largest_group", *result.largest_group);
    summary.say("groups: {}, of up to {} points", *result.groups, *result.largest_group);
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
  return plot::histogram_svg(
      {result.queries_name + " to " + result.reference_name, "distance", "queries"},
      {.count = static_cast<Index>(greatest / width) + 1,
       .edge = [&](Index edge) { return static_cast<double>(edge) * width; },
       .tallest = [&](Range bins) { return *std::max_element(counts + bins.begin, counts + bins.end); }});
}

using NearestSettings = Plotted<NearestOptions>;

void read_exclude_self(Value value, NearestSettings& options) {
  options.exclude_self = true;
  if (!value.words().empty()) value >> options.self_rows;
}

const OptionTable<NearestSettings> nearest_table{
    {&NearestSettings::out,
     {"output", "FILE", "the distances; a .ply, .las or .laz file gets the queries with their distances"}},
    {&NearestSettings::indices, {"indices", "FILE", "each query's nearest row or face of the reference"}},
    {&NearestSettings::offsets, {"offsets", "FILE", "each query minus its nearest point"}},
    {&NearestSettings::plot, {"plot", "FILE.svg", "a chart of the distances' distribution"}},
    {&NearestSettings::max_distance, {"max-distance", "D", "leave farther queries unmatched"}},
    {&NearestSettings::box, {"box", "LX,LY,LZ", "space is periodic, with these sides; 0 leaves an axis open"}},
    {&NearestSettings::symmetric,
     {"symmetric", "", "measure the other way too, for the Hausdorff and Chamfer distances"}},
    {&NearestSettings::top, {"top", "K", "the K nearest for each query"}},
    {read_exclude_self,
     {.name = "exclude-self", .help = "pass over reference row i for query i", .or_words = words_of<RowNumbers>()}},
    {&NearestSettings::pairs,
     {"pairs", "FILE", "all pairs of rows within --max-distance; -o and --offsets are then theirs"}},
    {&NearestSettings::counts, {"counts", "FILE", "how many points are within --max-distance of each query"}},
    {&NearestSettings::groups,
     {"groups", "FILE", "with no REFERENCE, the least row that a chain of such pairs joins each to"}},
    {&NearestSettings::pair_counts, {"pair-counts", "FILE", "a histogram of those pairs' distances, from 0"}},
    {&NearestSettings::bins, {"bins", "N", "its equal bins", "256"}},
    {&NearestSettings::bin_edges, {"bin-edges", "FILE", "its edges, in their place"}},
    {&NearestSettings::batch,
     {"batch", "", "the inputs are (clouds, points, 3), and each pair of clouds is measured apart"}},
    {&NearestSettings::each, {"each", "FILE", "with --batch, a row of figures for each pair of clouds"}},
    {&NearestSettings::reverse, {"reverse", "FILE", "with --batch and --symmetric, the distances of the way back"}},
    {&NearestSettings::reverse_indices, {"reverse-indices", "FILE", "and their indices"}},
    {&NearestSettings::surface,
     {"surface", "", "measure to the reference's triangles, as is the default if it has faces"}},
    {&NearestSettings::vertices, {"vertices", "", "measure to a mesh's vertices"}},
    {&NearestSettings::signed_distances, {"signed", "", "negative inside the reference's surface"}},
    {&NearestSettings::sign,
     {"sign", "inside|side", "sign by winding number, or by the nearest face; by default, as suits each part"}},
    {&NearestSettings::faces, {"faces", "FILE", "the reference's faces, if its own file has none"}},
    {&NearestSettings::query_faces, {"query-faces", "FILE", "the same for the queries"}},
    {&NearestSettings::samples,
     {"samples", "N", "measure from N points spread over a mesh, and not from its vertices"}},
    {&NearestSettings::seed, {"seed", "S", "for the samples", "0"}},
    {&NearestSettings::within,
     {"within", "LIST", "report the share of points within each distance: precision, recall and F-score"}},
    {&NearestSettings::quantiles, {"quantiles", "LIST", "report these quantiles of the distances, such as 0.5,0.95"}},
    {&NearestSettings::z_scale,
     {"z-scale", "F", "multiply z by this in both inputs, in place of what LAS files declare"}},
    {read_classes<NearestSettings>,
     {"classes", "LIST", "keep only these LAS classes, such as 2,6 or 0-255; by default, all but noise"}},
    {&NearestSettings::grid, {"grid", "", "two files of three axes are each one grid of points", "", false}},
    {&NearestSettings::split, {"split", one_of<Split>(), "what the ranks share out", "auto", false}},
    {&NearestSettings::scratch, {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}}};

Task prepare_nearest(const Arguments& arguments) {
  const NearestSettings options = nearest_table.read(arguments);
  const Input queries = arguments.operand(0);
  const Input reference = arguments.operands.size() > 1 ? arguments.operand(1) : Input();
  algorithms::check(reference, options);
  return [=](Job& job, Summary& summary) {
    Document* plot = options.declare_plot(job);
    const Measured result = algorithms::nearest(job, queries, reference, options, plot != nullptr);
    summarise(summary, options, result);
    if (plot) plot->text = plot_svg(result);
  };
}

}  // namespace

TreeOptions tree_options(const Arguments& arguments) {
  const NearestSettings options = nearest_table.read(arguments);
  return {options.z_scale, options.classes, options.surface, options.faces, options.vertices};
}

NearestOptions batch_options(const Arguments& arguments) { return nearest_table.read(arguments); }

Command nearest_command() {
  return {.name = "nearest",
          .purpose = "The exact distance from each point of one cloud to another cloud, or to a mesh",
          .operands = {"QUERIES", "[REFERENCE]"},
          .options = nearest_table.options(),
          .example = "rankfold nearest after.las before.las -o change.ply --symmetric --within 0.05",
          .prepare = prepare_nearest};
}

}  // namespace rankfold::commands
