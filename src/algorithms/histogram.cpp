#include "algorithms/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "algorithms/paired_inputs.hpp"
#include "core/checks.hpp"
#include "core/error.hpp"
#include "kernels/histogram/histogram.hpp"
#include "kernels/quantile/extent.hpp"

namespace rankfold::algorithms {
namespace {

using histogram::Binning, histogram::Digits;
using Limits = std::pair<double, double>;

constexpr Index default_bins = 256;
/// Edges and counts pass through the host this many at a time.
constexpr Index piece_size = 256 * kibibyte;

Binning usable_binning(Limits limits, Index bins, const std::string& origin) {
  const double widening = limits.first == limits.second ? 0.5 : 0;
  const Binning binning(limits.first - widening, limits.second + widening, bins);
  if (binning.usable()) return binning;
  throw InputError("{}: {} bins from {} to {} have no distinct, finite edges in float64; give another {} or {}", origin,
                   bins, limits.first, limits.second, mention("range"), mention("bins"));
}

/// The first edge that is not finite, or not above the one before it.
std::optional<Index> first_unusable(const std::vector<double>& edges) {
  for (Index i = 0; i < std::ssize(edges); ++i) {
    if (!std::isfinite(edges[i]) || (i > 0 && edges[i] <= edges[i - 1])) return i;
  }
  return std::nullopt;
}

Edges listed_edges(std::vector<double> edges) {
  for (double& edge : edges) edge += 0.0;
  return {{edges.front(), edges.back(), std::ssize(edges) - 1}, std::move(edges)};
}

Edges logarithmic_edges(Limits limits, Index bins, const std::string& origin) {
  const double widening = limits.first == limits.second ? 2 : 1;
  const Limits outer{limits.first / widening, limits.second * widening};
  if (outer.first > 0 && std::isfinite(outer.second)) {
    std::vector<double> edges = histogram::geometric_edges(outer.first, outer.second, bins);
    if (!first_unusable(edges)) return listed_edges(std::move(edges));
  }
  throw InputError(
      "{}: {} logarithmic bins from {} to {} have no distinct, finite edges in float64; give another {} or {}", origin,
      bins, limits.first, limits.second, mention("range"), mention("bins"));
}

/// A list, which a table of text may hold as one row or one column.
Index count_bins(const io::Source& edges) {
  if (edges.size() < 2 || edges.size() > histogram::most_bins + 1 ||
      std::ranges::count(edges.shape(), edges.size()) == 0) {
    throw InputError("{}: {} has shape {}, but must be a list of 2 to {} edges", mention("bin-edges"), edges.name(),
                     to_string(edges.shape()), histogram::most_bins + 1);
  }
  return edges.size() - 1;
}

Edges read_edges(Job& job, const io::Source& source) {
  std::vector<std::byte> stored(source.size() * size_of(source.dtype()));
  job.device().download(stored.data(), job.gather(source, Rectangle::of({0, source.size()})).data, std::ssize(stored));
  std::vector<double> edges(source.size());
  const double* wide = exact::elements_as({stored.data(), source.dtype()}, {0, source.size()}, edges.data());
  if (wide != edges.data()) std::copy_n(wide, edges.size(), edges.begin());
  if (const std::optional<Index> odd = first_unusable(edges)) {
    throw InputError("{}: edges must be finite and increase, but edge {} of {}, counted from 0, is {}",
                     mention("bin-edges"), *odd, source.name(), edges[*odd]);
  }
  return listed_edges(std::move(edges));
}

std::optional<Limits> find_limits(Job& job, const io::Source& data, quantile::Among among) {
  Buffer<std::int64_t> keys(job.device(), quantile::empty_extent());
  job.run({.name = "finding the range",
           .rows = data.size(),
           .inputs = {{&data, by_rows(1)}},
           .folds = {{keys, comm::Reduction::min}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               quantile::widen(on, tile.input(0), data.dtype(), tile.rows.size(), keys.data(), among);
             });
           }});
  return quantile::limits_of(keys.download());
}

Edges edges_between(Limits limits, const HistogramOptions& options, const std::string& origin) {
  const Index bins = options.bins.value_or(default_bins);
  return options.log ? logarithmic_edges(limits, bins, origin) : Edges{usable_binning(limits, bins, origin)};
}

Edges choose_edges(Job& job, const HistogramOptions& options, const io::Source& data) {
  if (options.range) return edges_between(*options.range, options, mention("range"));
  if (options.log) {
    return edges_between(find_limits(job, data, quantile::Among::positive).value_or(Limits{1, 10}), options,
                         data.name());
  }
  if (!options.bins && data.dtype() == DType::uint8) return {{0, 256, 256}};
  if (!options.bins && data.dtype() == DType::int8) return {{-128, 128, 256}};
  return edges_between(find_limits(job, data, quantile::Among::finite).value_or(Limits{0, 1}), options, data.name());
}

Digits find_digits(Job& job, const io::Source& weights) {
  const histogram::Reach none;
  Buffer<std::int64_t> reach(job.device(), std::vector(std::begin(none.least), std::end(none.least)));
  job.run({.name = "finding the weights' range",
           .rows = weights.size(),
           .inputs = {{&weights, by_rows(1)}},
           .folds = {{reach, comm::Reduction::min}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               histogram::widen(on, {tile.input(0), weights.dtype()}, tile.rows.size(), reach.data());
             });
           }});
  return Digits::of(reach.download(), weights.size());
}

Buffer<std::int64_t> fill_bins(Job& job, const io::Source& data, const io::Source* weights, const Edges& edges,
                               const Digits& digits) {
  Bins bins(job.device(), edges, digits);
  Pass pass{.name = "counting",
            .rows = data.size(),
            .inputs = {{&data, by_rows(1)}},
            .folds = {{bins.limbs, comm::Reduction::sum}}};
  if (weights) pass.inputs.push_back({weights, by_rows(1)});
  pass.compute = [&](const Tile& tile) {
    bins.add({tile.input(0), data.dtype()}, tile.rows.size(),
             weights ? std::optional(exact::Operand{tile.input(1), weights->dtype()}) : std::nullopt);
  };
  job.run(pass);
  return std::move(bins.limbs);
}

/// Writes this rank's part of a list that every rank can work out, a piece at a time.
void write_list(Job& job, io::Sink& sink, const std::function<std::vector<double>(Range)>& values) {
  for (const Rectangle& piece : cut(Rectangle::of(job.own_part(sink, {0, sink.size()})), piece_size)) {
    job.write(sink, piece.run(0), Buffer<double>(job.device(), values(piece.run(0))).data());
  }
}

}  // namespace

Edges given_edges(Job& job, const HistogramOptions& options, const io::Source* bin_edges) {
  if (!bin_edges) return edges_between(*options.range, options, mention("range"));
  count_bins(*bin_edges);
  return read_edges(job, *bin_edges);
}

Bins::Bins(const Device& device, const Edges& edges, const Digits& digits)
    : limbs(Buffer<std::int64_t>::zeros(device, Index{edges.outer.slots()} * digits.limbs())),
      device_(device),
      outer_(edges.outer),
      digits_(digits),
      listed_(edges.listed.empty() ? Buffer<double>() : Buffer<double>(device, edges.listed)) {}

void Bins::add(exact::Operand values, Index count, std::optional<exact::Operand> weights) {
  dispatch(device_, [&](const auto& on) {
    if (!weights && listed_.size() == 0)
      return histogram::count(on, values.data, values.dtype, count, outer_, limbs.data());
    histogram::tally(on, values, weights.value_or(exact::Operand{nullptr, DType::int64}), count,
                     {outer_, listed_.data()}, digits_, limbs.data());
  });
}

Counted::Counted(const io::Source& data, Edges edges, const Digits& digits, const Device& device,
                 Buffer<std::int64_t> limbs)
    : name_(data.name()), edges_(std::move(edges)), digits_(digits), device_(device), limbs_(std::move(limbs)) {
  const auto count_in = [&](int slot) { return limbs_of({slot, slot + 1}).front(); };
  count = data.size();
  below = count_in(edges_.outer.below());
  above = count_in(edges_.outer.above());
  nan = count_in(edges_.outer.nan());
  bins = edges_.outer.bins;
  range = {edges_[0], edges_[bins]};
}

std::vector<std::int64_t> Counted::limbs_of(Range slots) const {
  return device_.fetch(limbs_.data() + slots.begin * digits_.limbs(), slots.size() * digits_.limbs());
}

std::vector<double> Counted::heights(Range slots) const {
  const std::vector<std::int64_t> limbs = limbs_of(slots);
  std::vector<double> values(slots.size());
  for (Index i = 0; i < slots.size(); ++i) values[i] = digits_.value(&limbs[i * digits_.limbs()]);
  return values;
}

template <class Combine>
double Counted::fold(Range slots, Combine combine) const {
  double result = 0;
  for (const Rectangle& piece : cut(Rectangle::of(slots), piece_size)) {
    const std::vector<double> values = heights(piece.run(0));
    result = std::accumulate(values.begin(), values.end(), result, combine);
  }
  return result;
}

double Counted::total(Range slots) const { return fold(slots, std::plus()); }

double Counted::tallest(Range slots) const {
  return fold(slots, [](double a, double b) { return std::isfinite(b) && std::abs(b) > std::abs(a) ? b : a; });
}

void check(const HistogramOptions& options) {
  for (const Given& other : {Given("bins", options.bins), Given("range", options.range), Given("log", options.log)}) {
    forbid_together({"bin-edges", options.bin_edges}, other);
  }
  if (options.bins) require_within("bins", *options.bins, 1, histogram::most_bins);
  if (!options.range) return;
  const auto [low, high] = *options.range;
  if (low > high) throw InputError("{}: {} is above {}; give the lower limit first", mention("range"), low, high);
  if (options.log && !(low > 0)) {
    throw InputError("{}: with {} the lower limit must be above 0, but is {}", mention("range"), mention_flag("log"),
                     low);
  }
  edges_between(*options.range, options, mention("range"));
}

Counted histogram(Job& job, const Input& input, const HistogramOptions& options) {
  check(options);
  const auto data = job.operand(input, "data", {.coordinates = static_cast<bool>(options.weights)});
  const auto weights = open_paired(job, options.weights, "weights", *data);
  if (weights && weights->shape() != data->shape())
    io::reject_shapes("there must be a weight for each value", *data, *weights);
  Input table = options.bin_edges;
  table.whole = true;
  const auto listed_edges = job.input(table, "bin_edges");
  const Index bins = listed_edges ? count_bins(*listed_edges) : options.bins.value_or(default_bins);
  io::Sink* bins_sink = job.output(options.out, {"out", weights ? DType::float64 : DType::int64, {bins}});
  io::Sink* edges_sink = job.output(options.edges, {"edges", DType::float64, {bins + 1}});
  const Digits digits = weights ? find_digits(job, *weights) : Digits{};
  const Index words_per_bin = digits.limbs() + (listed_edges || options.log ? 1 : 0);
  job.require_memory(bins * words_per_bin * Index{sizeof(std::int64_t)}, fmt::format("{} bins", bins));

  Edges edges = listed_edges ? read_edges(job, *listed_edges) : choose_edges(job, options, *data);
  Buffer<std::int64_t> limbs = fill_bins(job, *data, weights.get(), edges, digits);
  if (!weights) job.write_merged(bins_sink, {0, bins}, limbs.data());
  Counted counted(*data, std::move(edges), digits, job.device(), std::move(limbs));
  if (weights && bins_sink) write_list(job, *bins_sink, [&](Range part) { return counted.heights(part); });
  if (edges_sink) {
    write_list(job, *edges_sink, [&](Range part) {
      std::vector<double> values(part.size());
      for (Index i = 0; i < part.size(); ++i) values[i] = counted.edges()[part.begin + i];
      return values;
    });
  }
  if (options.log && !options.range && counted.below > 0) {
    job.notice(fmt::format("{} values of {} are not above 0, so with {} they are in no bin", counted.below,
                           data->name(), mention_flag("log")));
  }
  if (digits.not_finite) {
    job.notice(fmt::format("{} has weights that are not finite, and so is any bin that takes one", weights->name()));
  }
  return counted;
}

}  // namespace rankfold::algorithms
