#include "algorithms/denoise.hpp"

#include <set>

#include "core/error.hpp"
#include "io/arrays/transposed.hpp"

namespace rankfold::algorithms {
namespace {

/// A table this narrow, and this many times as tall, probably has its signals in columns.
constexpr Index narrow_table_width = 16;
constexpr Index narrow_table_aspect = 16;

/// The input with each signal as a row.
struct Signals {
  std::shared_ptr<const io::Source> source;
  Index rows;
  Index samples;
  /// The rows that are only copied.
  std::set<Index> kept;
};

std::string columns_hint() { return "; if they run down the columns, add " + mention_flag("columns"); }

Signals arrange(Job& job, const DenoiseOptions& options, const std::shared_ptr<const io::Source>& stored) {
  const Shape& shape = stored->shape();
  if (shape.empty()) throw InputError("{} is a single value, and a signal needs at least 2 samples", stored->name());
  if (options.columns && shape.size() > 2) {
    throw InputError("{} needs a table, but {} has shape {}", mention("columns"), stored->name(), to_string(shape));
  }
  Signals signals{options.columns ? io::transposed(job.whole(stored)) : stored};
  const Shape& turned = signals.source->shape();
  signals.samples = turned.back();
  signals.rows = element_count({turned.begin(), turned.end() - 1}, stored->name());
  signals.kept = {options.keep_columns.begin(), options.keep_columns.end()};

  const bool may_be_columns = !options.columns && shape.size() == 2;
  if ((signals.samples < 2 && shape[0] > 0) || signals.samples > denoise::max_samples) {
    throw InputError("{} has shape {}, so its signals have length {}, but it must be from 2 to {}{}", stored->name(),
                     to_string(shape), signals.samples, denoise::max_samples, may_be_columns ? columns_hint() : "");
  }
  if (may_be_columns && shape[1] <= narrow_table_width && shape[0] > narrow_table_aspect * shape[1]) {
    job.notice(fmt::format("taking each row of {} as a signal of {} samples{}", stored->name(), signals.samples,
                           columns_hint()));
  }
  if (!signals.kept.empty() && *signals.kept.rbegin() >= signals.rows) {
    throw InputError("{}: {} has {} columns, counted from 0", mention("keep-columns", *signals.kept.rbegin()),
                     stored->name(), signals.rows);
  }
  return signals;
}

Index example_row(const ExampleRequest& request, const Signals& signals) {
  Index first = 0;
  while (signals.kept.contains(first)) ++first;
  const Index row = request.signal.value_or(first);
  if (row < signals.rows && signals.samples > 0) return row;
  throw InputError("{}: {} has no signal {}; {} counts its {} from 0", mention("plot"), signals.source->name(), row,
                   mention("plot-signal"), signals.rows);
}

/// The kernel of the pass.
class Denoiser {
 public:
  Denoiser(const Device& device, const Signals& signals, const denoise::Recipe& recipe)
      : device_(device), signals_(signals), recipe_(recipe), invalid_(Buffer<std::int64_t>::zeros(device, 1)) {}

  Fold fold() { return {invalid_, comm::Reduction::sum}; }
  Index invalid() const { return invalid_.download()[0]; }

  Index scratch_bytes(Index rows) const {
    return dispatch(device_, [&](const auto& on) { return denoise::scratch_bytes(on, recipe_, dtype(), rows); });
  }

  void compute(const Tile& tile) {
    const std::set<Index>& kept = signals_.kept;
    dispatch(device_, [&](const auto& on) {
      Index next = tile.rows.begin;
      for (auto row = kept.lower_bound(next); row != kept.lower_bound(tile.rows.end); next = *row++ + 1) {
        denoise::apply(on, recipe_, part_of(tile, {next, *row}), invalid_.data(), tile.scratch);
        denoise::convert(on, part_of(tile, {*row, *row + 1}), signals_.samples);
      }
      denoise::apply(on, recipe_, part_of(tile, {next, tile.rows.end}), invalid_.data(), tile.scratch);
    });
  }

 private:
  DType dtype() const { return signals_.source->dtype(); }

  denoise::Signals part_of(const Tile& tile, Range rows) const {
    const Index skipped = (rows.begin - tile.rows.begin) * signals_.samples;
    return {tile.inputs[0] + skipped * size_of(dtype()), dtype(), rows.size(),
            tile.outputs[0] + skipped * size_of(denoise::working_type(dtype()))};
  }

  const Device& device_;
  const Signals& signals_;
  const denoise::Recipe& recipe_;
  Buffer<std::int64_t> invalid_;
};

/// Returns how many signals were invalid.
Index denoise_rows(Job& job, const Signals& signals, const denoise::Recipe& recipe, io::Sink* output) {
  const Device& device = job.device();
  Denoiser denoiser(device, signals, recipe);
  job.run({.name = "denoising",
           .rows = signals.rows,
           .inputs = {{signals.source.get(), by_rows(signals.samples)}},
           .outputs = {{output, by_rows(signals.samples)}},
           .folds = {denoiser.fold()},
           .scratch_bytes = [&](Index rows) { return denoiser.scratch_bytes(rows); },
           // A CPU thread takes whole signals.
           .granule = device.is_gpu() ? 1 : device.threads(),
           .compute = [&](const Tile& tile) { denoiser.compute(tile); }});
  return denoiser.invalid();
}

std::vector<double> download_as_doubles(const Device& device, const std::byte* values, DType dtype, Index count) {
  return visit(dtype, [&]<class Stored>(Stored) {
    std::vector<Stored> stored(count);
    device.download(stored.data(), values, count * Index{sizeof(Stored)});
    return std::vector<double>(stored.begin(), stored.end());
  });
}

/// A signal's result depends on that signal alone, so it is worked out again, and the output need not be read back.
Denoised::Example denoise_again(Job& job, const Signals& signals, const denoise::Recipe& recipe, Index row) {
  const Device& device = job.device();
  const DType dtype = signals.source->dtype();
  const Resident before = job.gather(*signals.source, by_rows(signals.samples).part({row, row + 1}));
  Denoiser denoiser(device, signals, recipe);
  Buffer<std::byte> after(device, signals.samples * size_of(denoise::working_type(dtype)));
  Buffer<std::byte> scratch(device, denoiser.scratch_bytes(1));
  denoiser.compute({{row, row + 1}, {before.data}, {after.data()}, Scratch(scratch)});
  return {signals.source->name(), row, download_as_doubles(device, before.data, dtype, signals.samples),
          download_as_doubles(device, after.data(), denoise::working_type(dtype), signals.samples)};
}

}  // namespace

Denoised denoise(Job& job, const Input& input, const DenoiseOptions& options,
                 const std::optional<ExampleRequest>& example) {
  const DenoisePlan plan(options);
  const auto stored = job.operand(input, "signals", {.kept_columns = options.keep_columns});
  const Signals signals = arrange(job, options, stored);
  for (const std::string& notice : plan.notices()) job.notice(notice);
  Denoised result;
  if (signals.samples >= 2) result.recipe = plan.recipe_for(signals.samples, stored->name());
  const Index shown_row = example ? example_row(*example, signals) : 0;
  io::Sink* output = job.output(options.out, {.role = "out",
                                              .dtype = denoise::working_type(stored->dtype()),
                                              .shape = stored->shape(),
                                              .rows_of = stored.get(),
                                              .transposed = options.columns,
                                              .likeness = io::Likeness::quantity});

  result.signals = signals.samples == 0 ? 0 : signals.rows - std::ssize(signals.kept);
  result.samples = signals.samples;
  if (!result.recipe) return result;
  result.levels = result.recipe->levels;
  result.boundary = static_cast<DenoiseOptions::Boundary>(result.recipe->boundary);
  result.invalid = denoise_rows(job, signals, *result.recipe, output);
  if (example) result.example = denoise_again(job, signals, *result.recipe, shown_row);
  if (result.invalid > 0) {
    job.notice(fmt::format("warning: {} of {} signals had a sample that is not finite, and came out all NaN",
                           result.invalid, result.signals));
  }
  return result;
}

}  // namespace rankfold::algorithms
