#include "algorithms/histogram.hpp"

#include <algorithm>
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
}

std::string plot_svg(const Counted& counted, const HistogramOptions& options, bool log_counts) {
  return plot::histogram_svg({"Histogram of " + counted.name(), "value", options.weights ? "weight" : "count"},
                             {.count = counted.bins,
                              .edge = [&](Index edge) { return counted.edges()[edge]; },
                              .tallest = [&](Range bins) { return counted.tallest(bins); },
                              .log_edges = options.log,
                              .log_heights = log_counts});
}

struct Settings : Plotted<HistogramOptions> {
  bool plot_log = false;
};

const OptionTable<Settings> table{
    {&Settings::out,
     {"output", "FILE", "the counts, as int64, or with weights float64; without it the summary draws them"}},
    {&Settings::edges, {"edges", "FILE", "the bins' edges, as float64"}},
    {&Settings::bins, {"bins", "N", "up to 2^24; by default 256, which for 8-bit data is one for each value"}},
    {&Settings::range, {"range", "LO HI", "the outer edges; by default the least and the greatest finite value"}},
    {&Settings::log, {"log", "", "bins of equal ratio; by default from the least value above 0"}},
    {&Settings::bin_edges, {"bin-edges", "FILE", "the bins' increasing edges, in place of --bins and --range"}},
    {&Settings::weights, {"weights", "FILE", "a weight for each value; a bin is their exact sum, rounded once"}},
    {&Settings::plot, {"plot", "FILE.svg", "draw the histogram"}},
    {&Settings::plot_log, {"plot-log", "", "with a logarithmic axis for the counts"}}};

Task prepare(const Arguments& arguments) {
  const Settings options = table.read(arguments);
  algorithms::check(options);
  require_with(arguments.given("plot-log"), arguments.given("plot"));
  return [options, data = arguments.operand(0)](Job& job, Summary& summary) {
    Document* plot = options.declare_plot(job);
    const Counted counted = algorithms::histogram(job, data, options);
    summarise(summary, counted);
    if (job.leads() && !options.out) draw(summary, counted, static_cast<bool>(options.weights));
    if (job.leads() && plot) plot->text = plot_svg(counted, options, options.plot_log);
  };
}

}  // namespace

Command histogram_command() {
  return {.name = "histogram",
          .purpose = "Count values in bins, as numpy.histogram does, comparing them in float64",
          .operands = {"DATA"},
          .options = table.options(),
          .example = "rankfold histogram samples.npy --bins 100 --range -4 4 -o counts.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
