#include "algorithms/histogram.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "commands/option_table.hpp"
#include "plot/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Counted;

constexpr Index most_bars = 32;
constexpr int longest_bar = 50;

/// The fewest significant digits that tell the bars' edges apart, and at least six.
int label_digits(const std::vector<double>& edges) {
  double steps = 1;
  for (std::size_t i = 1; i < edges.size(); ++i) {
    steps = std::max(steps, std::max(std::abs(edges[i - 1]), std::abs(edges[i])) / (edges[i] - edges[i - 1]));
  }
  return std::clamp(static_cast<int>(std::log10(steps)) + 3, 6, 17);
}

void draw(Summary& summary, const Counted& counted, bool weighted) {
  const Index bins_per_bar = ceil_div(counted.bins, most_bars);
  std::vector<double> edges{counted.edges()[0]};
  std::vector<double> totals;
  std::vector<std::string> labels;
  double tallest = 0;
  for (Index first = 0; first < counted.bins; first += bins_per_bar) {
    const Range bins{first, std::min(first + bins_per_bar, counted.bins)};
    const double total = counted.total(bins);
    edges.push_back(counted.edges()[bins.end]);
    labels.push_back(weighted ? fmt::format("{:.6g}", total) : fmt::format("{:.0f}", total));
    tallest = std::max(tallest, totals.emplace_back(std::isfinite(total) ? total : 0));
  }

  const int digits = label_digits(edges);
  const std::size_t label_width = std::ranges::max(labels, {}, &std::string::size).size();
  if (bins_per_bar > 1) summary.say("Each bar adds up {} bins.", bins_per_bar);
  for (std::size_t bar = 0; bar < totals.size(); ++bar) {
    const double length = totals[bar] > 0 ? std::ceil(totals[bar] / tallest * longest_bar) : 0;
    summary.say("{:>{}.{}g} to {:<{}.{}g} {:>{}} |{}", edges[bar], digits + 6, digits, edges[bar + 1], digits + 6,
                digits, labels[bar], label_width, std::string(static_cast<std::size_t>(length), '#'));
  }
}

void summarise(Summary& summary, const HistogramResult& result) {
  summary.set("count", result.count);
  summary.set("below", result.below);
  summary.set("above", result.above);
  summary.set("nan", result.nan);
  summary.set("bins", result.bins);
  summary.set("range", std::vector{result.range.first, result.range.second});
  summary.say("{} values in {} bins from {} to {}; {} below, {} above, {} NaN", result.count, result.bins,
              result.range.first, result.range.second, result.below, result.above, result.nan);
  if (!result.y_bins) return;
  summary.set("y_bins", *result.y_bins);
  summary.set("y_range", std::vector{result.y_range->first, result.y_range->second});
  summary.say("  by {} bins from {} to {}", *result.y_bins, result.y_range->first, result.y_range->second);
}

/// A bin with no end is drawn as wide as the mean of the others.
double drawn_edge(const algorithms::Edges& edges, Index edge) {
  if (std::isfinite(edges[edge])) return edges[edge];
  const Index first = std::isfinite(edges[0]) ? 0 : 1, last = edges.outer.bins - !std::isfinite(edges.limits().second);
  if (last < first) return edge == 0 ? -1 : 1;
  const double width =
      last > first ? edges[last] / static_cast<double>(last - first) - edges[first] / static_cast<double>(last - first)
                   : 1 + std::abs(edges[first]);
  constexpr double greatest = std::numeric_limits<double>::max();
  return std::clamp(edge == 0 ? edges[first] - width : edges[last] + width, -greatest, greatest);
}

/// A cell of the map shows the tallest of its bins.
std::string map_svg(const Counted& counted, const HistogramOptions& options, bool log_counts) {
  constexpr Index most_cells = 256;
  // From few to many, and evenly darker, so that they can be told apart with any colour vision.
  constexpr std::array shades{"#f2e661", "#b5dd6a", "#72c88a", "#3dab9b", "#2b8a9e", "#2f6898", "#3b4486", "#3a1a5e"};
  constexpr auto levels = static_cast<int>(shades.size());
  std::array<std::vector<double>, 2> edges;
  std::array<Index, 2> strides{};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const algorithms::Edges& all = counted.axes[axis].edges;
    strides[axis] = ceil_div(all.outer.bins, most_cells);
    for (Index edge = 0; edge < all.outer.bins; edge += strides[axis]) edges[axis].push_back(drawn_edge(all, edge));
    edges[axis].push_back(drawn_edge(all, all.outer.bins));
  }
  plot::CellMap map{.columns = std::ssize(edges[0]) - 1};
  std::vector<double> heights(map.columns * (edges[1].size() - 1));
  double least = std::numeric_limits<double>::infinity(), most = 0;
  for (Index x = 0; x < counted.bins; ++x) {
    const std::vector<double> line = counted.heights({x * *counted.y_bins, (x + 1) * *counted.y_bins});
    for (Index y = 0; y < *counted.y_bins; ++y) {
      if (!(line[y] > 0 && std::isfinite(line[y]))) continue;
      double& height = heights[y / strides[1] * map.columns + x / strides[0]];
      height = std::max(height, line[y]);
      least = std::min(least, line[y]);
      most = std::max(most, line[y]);
    }
  }
  std::array<double, levels> tops{};
  for (int level = 0; level < levels; ++level) {
    const double share = (level + 1.0) / levels;
    tops[level] = log_counts && most > 0 ? std::pow(least, 1 - share) * std::pow(most, share) : most * share;
    map.palette.push_back({shades[level], level % 2 == 1 ? fmt::format("to {:.3g}", tops[level]) : ""});
  }
  for (const double height : heights)
    map.colours.push_back(height > 0
                              ? static_cast<int>(std::lower_bound(tops.begin(), tops.end() - 1, height) - tops.begin())
                              : plot::CellMap::blank);
  const auto label = [&](std::size_t axis) {
    return plot::with_units(counted.axes[axis].name, counted.axes[axis].units);
  };
  return plot::grid_svg({options.weights ? "Weight in each bin" : "Count in each bin", label(0), label(1)}, map,
                        edges[0], edges[1], options.log);
}

std::string plot_svg(const Counted& counted, const HistogramOptions& options, bool log_counts) {
  if (counted.y_bins) return map_svg(counted, options, log_counts);
  const Counted::Axis& axis = counted.axes.front();
  return plot::histogram_svg(
      {"Histogram of " + axis.name, plot::with_units("value", axis.units), options.weights ? "weight" : "count"},
      {.count = counted.bins,
       .edge = [&](Index edge) { return drawn_edge(axis.edges, edge); },
       .tallest = [&](Range bins) { return counted.tallest(bins); },
       .log_edges = options.log,
       .log_heights = log_counts});
}

struct HistogramSettings : Plotted<HistogramOptions> {
  bool plot_log = false;
};

const OptionTable<HistogramSettings> histogram_table{
    {&HistogramSettings::out,
     {"output", "FILE", "the counts, as int64, or with weights float64; without it the summary draws them"}},
    {&HistogramSettings::edges, {"edges", "FILE", "the bins' edges, as float64"}},
    {&HistogramSettings::bins, {"bins", "N", "up to 2^24; by default 256, which for 8-bit data is one for each value"}},
    {&HistogramSettings::range,
     {"range", "LO HI", "the outer edges; by default the least and the greatest finite value"}},
    {&HistogramSettings::log, {"log", "", "bins of equal ratio; by default from the least value above 0"}},
    {&HistogramSettings::bin_edges,
     {"bin-edges", "FILE", "the bins' increasing edges, in place of --bins and --range"}},
    {&HistogramSettings::y_edges, {"y-edges", "FILE", "with Y, the edges of its bins"}},
    {&HistogramSettings::y_bins, {"y-bins", "N", "by default, as many as DATA has"}},
    {&HistogramSettings::y_range, {"y-range", "LO HI", "as --range, for Y"}},
    {&HistogramSettings::y_bin_edges, {"y-bin-edges", "FILE", "as --bin-edges, for Y"}},
    {&HistogramSettings::weights,
     {"weights", "FILE", "they broadcast to the data's shape; a bin is their exact sum, rounded once"}},
    {&HistogramSettings::plot, {"plot", "FILE.svg", "draw the histogram"}},
    {&HistogramSettings::plot_log, {"plot-log", "", "with a logarithmic axis for the counts"}}};

Task prepare_histogram(const Arguments& arguments) {
  const HistogramSettings options = histogram_table.read(arguments);
  const Input second = arguments.operands.size() > 1 ? arguments.operand(1) : Input();
  algorithms::check(second, options);
  require_with(arguments.given("plot-log"), arguments.given("plot"));
  return [options, second, data = arguments.operand(0)](Job& job, Summary& summary) {
    Document* plot = options.declare_plot(job);
    const Counted counted = algorithms::histogram(job, data, second, options);
    summarise(summary, counted);
    if (job.leads() && !options.out && !second) draw(summary, counted, static_cast<bool>(options.weights));
    if (job.leads() && plot) plot->text = plot_svg(counted, options, options.plot_log);
  };
}

}  // namespace

Command histogram_command() {
  return {.name = "histogram",
          .purpose = "Count values in bins, as numpy.histogram does, comparing them in float64",
          .operands = {"DATA", "[Y]"},
          .options = histogram_table.options(),
          .example = "rankfold histogram samples.npy --bins 100 --range -4 4 -o counts.npy",
          .prepare = prepare_histogram};
}

}  // namespace rankfold::commands
