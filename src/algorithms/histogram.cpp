#include "algorithms/histogram.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "algorithms/chunks.hpp"
#include "algorithms/distributor.hpp"
#include "core/checks.hpp"
#include "core/error.hpp"
#include "kernels/histogram/histogram.hpp"
#include "kernels/histogram/joint.hpp"
#include "kernels/quantile/extent.hpp"

namespace rankfold::algorithms {
namespace {

using histogram::Binning, histogram::Digits;

/// Edges and counts pass through the host this many at a time.
constexpr Index piece_size = 256 * kibibyte;

/// Of a joint histogram's axis, only the values with a finite `partner` count.
Edges choose_edges(Job& job, const EdgeRule& rule, const io::Source& data, const io::Source* partner) {
  if (rule.is_given()) return rule.edges(job);
  if (!rule.bins && !rule.is_logarithmic && !partner && size_of(data.dtype()) == 1)
    return {data.dtype() == DType::uint8 ? Binning(0, 256, 256) : Binning(-128, 128, 256)};
  Buffer<std::int64_t> keys(job.device(), quantile::empty_extent());
  Pass pass{.name = "finding the range",
            .rows = data.size(),
            .inputs = {{&data, by_rows(1)}},
            .folds = {{keys, comm::Reduction::min}}};
  if (partner && is_float(partner->dtype())) {
    pass.inputs.push_back({partner, by_rows(1)});
    pass.scratch_bytes = [](Index rows) { return round_up(rows * Index{sizeof(double)}, device_alignment); };
  }
  pass.compute = [&](const Tile& tile) {
    exact::Operand values{tile.input(0), data.dtype()};
    if (tile.inputs.size() > 1) {
      auto* kept = Scratch(tile.scratch).take<double>(tile.rows.size());
      take_steps(job, tile.rows.size(), histogram::KeepFinitePairs{values, {tile.input(1), partner->dtype()}, kept});
      values = {kept, DType::float64};
    }
    dispatch(job.device(), [&](const auto& on) {
      quantile::widen(on, values.data, values.dtype, tile.rows.size(), keys.data(),
                      rule.is_logarithmic ? quantile::Among::positive : quantile::Among::finite);
    });
  };
  job.run(pass);
  return rule.edges(job, quantile::limits_of(keys.download()), data.name());
}

Digits find_digits(Job& job, const io::Source& weights, Index terms) {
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
  return Digits::of(reach.download(), terms);
}

Index bins_in(const std::vector<Counted::Axis>& axes) {
  return Index{axes.front().edges.outer.bins} * (axes.size() > 1 ? axes.back().edges.outer.bins : 1);
}

/// `second` and `weights` may be null.
Buffer<std::int64_t> fill_bins(Job& job, const io::Source& data, const io::Source* second, const io::Source* weights,
                               const std::vector<Counted::Axis>& axes, const Digits& digits) {
  const Edges &x = axes.front().edges, &y = axes.back().edges;
  const Edges of_pairs{{0, static_cast<double>(bins_in(axes)), bins_in(axes)}};
  Bins bins(job.device(), second ? of_pairs : x, digits);
  const auto on_device = [&](const Edges& edges) {
    return second && !edges.listed.empty() ? Buffer<double>(job.device(), edges.listed) : Buffer<double>();
  };
  const Buffer<double> x_listed = on_device(x), y_listed = on_device(y);
  Pass pass{.name = "counting", .rows = data.size(), .folds = {{bins.limbs, comm::Reduction::sum}}};
  for (const io::Source* source : {&data, second, weights}) {
    if (source) pass.inputs.push_back({source, by_rows(1)});
  }
  if (second) pass.scratch_bytes = [](Index rows) { return round_up(rows * Index{sizeof(float)}, device_alignment); };
  pass.compute = [&](const Tile& tile) {
    exact::Operand values{tile.input(0), data.dtype()};
    if (second) {
      auto* numbers = Scratch(tile.scratch).take<float>(tile.rows.size());
      take_steps(job, tile.rows.size(),
                 histogram::NumberPairs{values,
                                        {tile.input(1), second->dtype()},
                                        {x.outer, x_listed.data()},
                                        {y.outer, y_listed.data()},
                                        numbers});
      values = {numbers, DType::float32};
    }
    bins.add(values, tile.rows.size(),
             weights ? std::optional(exact::Operand{tile.inputs.back(), weights->dtype()}) : std::nullopt);
  };
  job.run(pass);
  return std::move(bins.limbs);
}

std::array<EdgeRule, 2> rules_of(const HistogramOptions& options) {
  return {{{options.bins, options.range, options.bin_edges, options.log},
           {options.y_bins, options.y_range, options.y_bin_edges, false, "y-"}}};
}

/// Writes this rank's part of a list that every rank can work out, a piece at a time.
void write_list(Job& job, io::Sink& sink, const std::function<std::vector<double>(Range)>& values) {
  for (const Rectangle& piece : cut(Rectangle::of(job.own_part(sink, {0, sink.size()})), piece_size)) {
    job.write(sink, piece.run(0), Buffer<double>(job.device(), values(piece.run(0))).data());
  }
}

void write_edges(Job& job, io::Sink* sink, const Edges& edges) {
  if (!sink) return;
  write_list(job, *sink, [&](Range part) {
    std::vector<double> values(part.size());
    for (Index i = 0; i < part.size(); ++i) values[i] = edges[part.begin + i];
    return values;
  });
}

}  // namespace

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

Counted::Counted(Index values, std::vector<Axis> binned, const Digits& digits, const Device& device,
                 Buffer<std::int64_t> limbs)
    : axes(std::move(binned)), digits_(digits), device_(device), limbs_(std::move(limbs)) {
  const auto count_in = [&](int slot) { return limbs_of({slot, slot + 1}).front(); };
  const Binning all(0, 1, bins_in(axes));
  count = values;
  below = count_in(all.below());
  above = count_in(all.above());
  nan = count_in(all.nan());
  bins = edges().outer.bins;
  range = edges().limits();
  if (axes.size() == 1) return;
  y_bins = axes.back().edges.outer.bins;
  y_range = axes.back().edges.limits();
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

void check(const Input& second, const HistogramOptions& options) {
  for (const EdgeRule& rule : rules_of(options)) rule.check();
  for (const Given& option : {Given("y-bins", options.y_bins), Given("y-range", options.y_range),
                              Given("y-bin-edges", options.y_bin_edges), Given("y-edges", options.y_edges)}) {
    if (option.is_set && !second)
      throw InputError("{} is for a joint histogram; give a second array", mention(option.name));
  }
}

Counted histogram(Job& job, const Input& first, const Input& second, const HistogramOptions& options) {
  check(second, options);
  SourcePointer data = job.operand(first, "data", {.coordinates = options.weights || second});
  SourcePointer other = open_paired(job, second, "y", *data);
  if (other && other->shape() != data->shape())
    io::reject_shapes("a joint histogram needs two arrays of the same shape", *data, *other);
  const Broadcast given_weights = Broadcast::open(job, options.weights, "weights", *data);
  SourcePointer weights = given_weights.spread_over(*data);
  auto [x_rule, y_rule] = rules_of(options);
  Shape shape{x_rule.open(job)};
  if (!y_rule.bins) y_rule.bins = shape.front();
  if (other) shape.push_back(y_rule.open(job));
  const Index bins = element_count(shape, "the histogram");
  if (bins > histogram::most_bins)
    throw InputError("{} by {} bins are more than {}", shape.front(), shape.back(), histogram::most_bins);
  io::Sink* bins_sink = job.output(options.out, {"out", weights ? DType::float64 : DType::int64, shape});
  io::Sink* edges_sink = job.output(options.edges, {"edges", DType::float64, {shape.front() + 1}});
  io::Sink* y_edges_sink = job.output(options.y_edges, {"y_edges", DType::float64, {shape.back() + 1}});
  const std::string units = data->meaning().units, y_units = other ? other->meaning().units : "";
  follow_chunks(job, {&data, &other, &weights});
  const Digits digits =
      weights ? find_digits(job, given_weights.source->size() < data->size() ? *given_weights.source : *weights,
                            data->size())
              : Digits{};
  const Index words_per_bin = digits.limbs() + (x_rule.source || options.log ? 1 : 0);
  job.require_memory(bins * words_per_bin * Index{sizeof(std::int64_t)}, fmt::format("{} bins", bins));

  std::vector<Counted::Axis> axes;
  axes.push_back({data->name(), units, choose_edges(job, x_rule, *data, other.get())});
  if (other) axes.push_back({other->name(), y_units, choose_edges(job, y_rule, *other, data.get())});
  Buffer<std::int64_t> limbs = fill_bins(job, *data, other.get(), weights.get(), axes, digits);
  if (!weights) job.write_merged(bins_sink, {0, bins}, limbs.data());
  Counted counted(data->size(), std::move(axes), digits, job.device(), std::move(limbs));
  if (weights && bins_sink) write_list(job, *bins_sink, [&](Range part) { return counted.heights(part); });
  write_edges(job, edges_sink, counted.edges());
  write_edges(job, y_edges_sink, counted.axes.back().edges);
  if (options.log && !options.range && !options.y_range && !options.y_bin_edges && counted.below > 0) {
    job.notice(fmt::format("{} values of {} are not above 0, so with {} they are in no bin", counted.below,
                           data->name(), mention_flag("log")));
  }
  if (digits.not_finite) {
    job.notice(fmt::format("{} has weights that are not finite, and so is any bin that takes one", weights->name()));
  }
  return counted;
}

}  // namespace rankfold::algorithms
