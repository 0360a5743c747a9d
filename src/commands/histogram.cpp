#include "kernels/histogram/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands/command.hpp"
#include "core/error.hpp"
#include "io/plot.hpp"

namespace rankfold::commands {
namespace {

using histogram::Binning;
using Limits = std::pair<double, double>;

constexpr Index most_bars = 32;
constexpr int longest_bar = 50;
/// Edges and counts pass through the host this many at a time.
constexpr Index piece_size = 256 * kibibyte;

struct Options {
  std::string data;
  std::optional<std::string> counts;
  std::optional<std::string> edges;
  std::optional<std::string> plot;
  Index bins = 0;
  bool bins_given = false;
  std::optional<Limits> range;
};

Binning usable_binning(Limits limits, Index bins, const std::string& origin) {
  const double widening = limits.first == limits.second ? 0.5 : 0;
  const Binning binning(limits.first - widening, limits.second + widening, bins);
  if (binning.usable()) return binning;
  throw InputError(
      "{}: {} bins from {} to {} have no distinct, finite edges in float64; give another --range or --bins", origin,
      bins, limits.first, limits.second);
}

Limits find_limits(Job& job, const io::Source& data) {
  Buffer<std::int64_t> keys(job.device(), histogram::empty_extent());
  job.run({.name = "finding the range",
           .rows = data.size(),
           .inputs = {{&data, by_rows(1)}},
           .folds = {{keys, comm::Reduction::min}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               histogram::widen(on, tile.input(0), data.dtype(), tile.rows.size(), keys.data());
             });
           }});
  return histogram::limits_of(keys.download()).value_or(Limits{0, 1});
}

Binning choose_binning(Job& job, const Options& options, const io::Source& data) {
  if (options.range) return usable_binning(*options.range, options.bins, "--range");
  if (!options.bins_given && data.dtype() == DType::uint8) return {0, 256, 256};
  if (!options.bins_given && data.dtype() == DType::int8) return {-128, 128, 256};
  return usable_binning(find_limits(job, data), options.bins, data.name());
}

std::vector<double> edges_of(const Binning& binning, Range which) {
  std::vector<double> edges(which.size());
  for (Index i = 0; i < which.size(); ++i) edges[i] = binning.edge(which.begin + i);
  return edges;
}

void write_edges(Job& job, Output* output, const Binning& binning) {
  const Range share = job.share(binning.bins + 1);
  for (Index first = share.begin; first < share.end; first += piece_size) {
    const Range piece{first, std::min(first + piece_size, share.end)};
    job.write(output, Rectangle::of(piece), Buffer<double>(job.device(), edges_of(binning, piece)).data());
  }
}

Index sum_slots(const Job& job, const Buffer<std::int64_t>& counts, Range slots) {
  Index sum = 0;
  for (Index first = slots.begin; first < slots.end; first += piece_size) {
    std::vector<std::int64_t> piece(std::min(piece_size, slots.end - first));
    job.device().download(piece.data(), counts.data() + first, std::ssize(piece) * Index{sizeof(std::int64_t)});
    sum = std::accumulate(piece.begin(), piece.end(), sum);
  }
  return sum;
}

/// The fewest significant digits that tell the bars' edges apart, and at least six.
int label_digits(const Binning& binning, Index bins_per_bar) {
  const double size = std::max(std::abs(binning.lo), std::abs(binning.hi));
  const double steps = size / (binning.width * static_cast<double>(bins_per_bar));
  return std::clamp(static_cast<int>(std::log10(steps)) + 3, 6, 17);
}

void draw(Job& job, const Binning& binning, const Buffer<std::int64_t>& counts) {
  const Index bins_per_bar = ceil_div(binning.bins, most_bars);
  const auto bins_of = [&](Index bar) {
    return Range{bar * bins_per_bar, std::min<Index>((bar + 1) * bins_per_bar, binning.bins)};
  };
  std::vector<Index> totals(ceil_div(binning.bins, bins_per_bar));
  for (Index bar = 0; bar < std::ssize(totals); ++bar) totals[bar] = sum_slots(job, counts, bins_of(bar));
  const Index tallest = std::max<Index>(*std::max_element(totals.begin(), totals.end()), 1);

  const int digits = label_digits(binning, bins_per_bar);
  const std::size_t count_width = std::to_string(tallest).size();
  if (bins_per_bar > 1) job.summary().say("Each bar adds up {} bins.", bins_per_bar);
  for (Index bar = 0; bar < std::ssize(totals); ++bar) {
    const double length = std::ceil(static_cast<double>(totals[bar]) / static_cast<double>(tallest) * longest_bar);
    job.summary().say("{:>{}.{}g} to {:<{}.{}g} {:>{}} |{}", binning.edge(bins_of(bar).begin), digits + 6, digits,
                      binning.edge(bins_of(bar).end), digits + 6, digits, totals[bar], count_width,
                      std::string(static_cast<std::size_t>(length), '#'));
  }
}

void summarise(Job& job, const io::Source& data, const Binning& binning, const Buffer<std::int64_t>& counts) {
  const auto in_slot = [&](int slot) { return sum_slots(job, counts, {slot, slot + 1}); };
  Summary& summary = job.summary();
  summary.set("count", data.size());
  summary.set("below", in_slot(binning.below()));
  summary.set("above", in_slot(binning.above()));
  summary.set("nan", in_slot(binning.nan()));
  summary.set("bins", Index{binning.bins});
  summary.set("range", std::vector{binning.edge(0), binning.edge(binning.bins)});
  summary.say("{} values in {} bins from {} to {}; {} below, {} above, {} NaN", data.size(), binning.bins,
              binning.edge(0), binning.edge(binning.bins), in_slot(binning.below()), in_slot(binning.above()),
              in_slot(binning.nan()));
}

void run(Job& job, const Options& options) {
  const auto data = job.input(options.data);
  Output* counts_file = options.counts ? job.output({*options.counts, DType::int64, {options.bins}}) : nullptr;
  Output* edges_file = options.edges ? job.output({*options.edges, DType::float64, {options.bins + 1}}) : nullptr;
  Document* plot = options.plot ? job.document(*options.plot, ".svg") : nullptr;
  job.require_memory(options.bins * Index{sizeof(std::int64_t)}, fmt::format("{} bins", options.bins));

  const Binning binning = choose_binning(job, options, *data);
  auto counts = Buffer<std::int64_t>::zeros(job.device(), binning.slots());
  job.run({.name = "counting",
           .rows = data->size(),
           .inputs = {{data.get(), by_rows(1)}},
           .folds = {{counts, comm::Reduction::sum}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               histogram::count(on, tile.input(0), data->dtype(), tile.rows.size(), binning, counts.data());
             });
           }});

  const Range share = job.share(binning.bins);
  if (counts_file) job.write(counts_file, Rectangle::of(share), counts.data() + share.begin);
  if (edges_file) write_edges(job, edges_file, binning);
  if (!job.leads()) return;
  summarise(job, *data, binning, counts);
  if (!counts_file) draw(job, binning, counts);
  if (plot) {
    plot->text =
        io::histogram_svg({"Histogram of " + data->name(), "value", "count"}, edges_of(binning, {0, binning.bins + 1}),
                          std::span<const std::int64_t>(counts.download()).first(binning.bins));
  }
}

Task prepare(const Arguments& arguments) {
  Options options{.data = arguments.operands[0],
                  .counts = arguments.text_if_given("output"),
                  .edges = arguments.text_if_given("edges"),
                  .plot = arguments.text_if_given("plot"),
                  .bins = arguments.has("bins") ? arguments.integer("bins", 1, histogram::most_bins) : 256,
                  .bins_given = arguments.has("bins")};
  if (arguments.has("range")) {
    const std::vector<double> limits = arguments.numbers("range");
    if (limits[0] > limits[1])
      throw InputError("--range: {} is above {}; give the lower limit first", limits[0], limits[1]);
    options.range = {limits[0], limits[1]};
    usable_binning(*options.range, options.bins, "--range");
  }
  return [options](Job& job) { run(job, options); };
}

}  // namespace

Command histogram_command() {
  return {.name = "histogram",
          .purpose = "Count values in equal bins, exactly as numpy.histogram does",
          .operands = {"DATA"},
          .options = {{"output", "FILE", "the counts, as int64; without it the summary draws them"},
                      {"edges", "FILE", "the bins' edges, as float64"},
                      {"bins", "N", "up to 2^24; by default 256, which for 8-bit data is one for each value"},
                      {"range", "LO HI", "the outer edges; by default the least and the greatest finite value"},
                      {"plot", "FILE.svg", "draw the histogram"}},
          .example = "rankfold histogram samples.npy --bins 100 --range -4 4 -o counts.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
