#include "algorithms/denoise/denoise.hpp"

#include <algorithm>
#include <cmath>

#include "algorithms/chunks.hpp"
#include "algorithms/denoise/long/cutting.hpp"
#include "algorithms/denoise/routes.hpp"
#include "io/arrays/views.hpp"

namespace rankfold::algorithms {
namespace {

/// A table this narrow, and this many times as tall, probably has its signals in columns.
constexpr Index narrow_table_width = 16;
constexpr Index narrow_table_aspect = 16;
/// A signal no longer than this would need as much memory if it were split.
constexpr Index longest_never_split = 4096;
/// Files are read and written well in runs of this many columns.
constexpr Index efficient_columns = 1024;
/// A slab of up to this size is not worth sharing out.
constexpr Index small_slab_bytes = 16 * mebibyte;

/// What a tile is, with what needs the least memory first.
enum class Route : Index { strides_of_time = -1, stretch_of_time, columns, slabs };

std::string columns_hint() { return "; if they run down the columns, add " + mention_flag("columns"); }

DenoiseWork arrange(Job& job, const DenoiseOptions& options, const Signals& signals) {
  const io::Source& stored = *signals.source;
  const std::size_t axis = signals.axis;
  const Shape& shape = stored.shape();
  const Index samples = shape[axis];
  DenoiseWork work{.source = &stored,
                   .slabs = element_count({shape.begin(), shape.begin() + axis}, stored.name()),
                   .width = element_count({shape.begin() + axis + 1, shape.end()}, stored.name()),
                   .recipe = {.samples = samples},
                   .kept = {options.keep_columns.begin(), options.keep_columns.end()},
                   .bridges = options.gaps != DenoiseOptions::Gaps::invalid && is_float(stored.dtype()),
                   .expects_gaps = options.gaps == DenoiseOptions::Gaps::bridge && is_float(stored.dtype()),
                   .measures = options.measure,
                   .estimates_sigmas = static_cast<bool>(options.sigmas)};

  const bool may_be_columns = !options.columns && !options.axis && shape.size() == 2;
  if ((samples < 2 && shape[0] > 0) || samples > denoise::max_samples) {
    throw InputError("{} has shape {}, so its signals have length {}, but it must be from 2 to {}{}", stored.name(),
                     to_string(shape), samples, denoise::max_samples, may_be_columns ? columns_hint() : "");
  }
  if (!signals.is_named && may_be_columns && shape[1] <= narrow_table_width &&
      shape[0] > narrow_table_aspect * shape[1]) {
    job.notice(
        fmt::format("taking each row of {} as a signal of {} samples{}", stored.name(), samples, columns_hint()));
  }
  if (!work.kept.empty() && (shape.size() > 2 || axis > 0)) {
    throw InputError("{} needs a table with its signals in columns, but {} has shape {}, and the axis is {}",
                     mention("keep-columns"), stored.name(), to_string(shape), axis);
  }
  if (!work.kept.empty() && *work.kept.rbegin() >= work.width) {
    throw InputError("{}: {} has {} columns, counted from 0", mention("keep-columns", *work.kept.rbegin()),
                     stored.name(), work.width);
  }
  return work;
}

Envelope blank_envelope(const EnvelopeRequest& request, const DenoiseWork& work) {
  Index first = 0;
  while (work.kept.contains(first)) ++first;
  const Index signal = request.signal.value_or(first);
  if (signal >= work.slabs * work.width || work.samples() == 0) {
    throw InputError("{}: {} has no signal {}; {} counts its {} from 0", mention("plot"), work.source->name(), signal,
                     mention("plot-signal"), work.slabs * work.width);
  }
  const Range samples = request.samples.value_or(Range{0, work.samples()});
  if (samples.begin >= work.samples()) {
    throw InputError("{}: the signals of {} have {} samples, counted from 0", mention("plot-range"),
                     work.source->name(), work.samples());
  }
  return {signal, samples.within({0, work.samples()})};
}

/// Sorting takes a whole signal, and the decimated transform needs no more memory than that.
bool can_split(const DenoiseWork& work) {
  return work.samples() > longest_never_split && (!work.sorts_bands() || work.recipe.stationary);
}

Route propose_route(const Job& job, const DenoiseWork& work) {
  const auto fits = [&](Index columns) { return whole_signal_bytes(job, work, columns) <= job.free_memory(); };
  const bool splits = can_split(work);
  const bool in_windows = halos_fit(job, work);
  const Route in_time = in_windows ? Route::stretch_of_time : Route::strides_of_time;
  const bool small = work.samples() * work.width * size_of(work.working()) <= small_slab_bytes;
  // Split in time, a signal is transformed twice, which pays if half the ranks would be idle.
  const bool idles = 2 * work.slabs <= job.ranks() && !small && in_windows && !work.sorts_bands();
  if (work.width == 1) return !splits || (fits(1) && !idles) ? Route::slabs : in_time;
  // Strides go through files many times, which costs more than idle ranks do.
  if (fits(work.width) && (small || work.slabs >= job.ranks() || !in_windows)) return Route::slabs;
  // Two tiles are on their way in and out while a third is worked on.
  const bool wide = work.width >= efficient_columns * job.ranks() && fits(3 * efficient_columns);
  // Split in time, short signals would go in narrower groups than they do whole.
  const bool brief = work.width >= efficient_columns && work.samples() <= 4 * longest_never_split;
  return wide || brief || !splits ? Route::columns : in_time;
}

Route choose_route(Job& job, const DenoiseOptions& options, const DenoiseWork& work) {
  const bool may_be_planned = options.columns || work.width > 1 || work.samples() > longest_never_split;
  if (!may_be_planned) return Route::slabs;
  if (const std::optional<Index> route = job.implied_choice("denoise route")) return static_cast<Route>(*route);
  return static_cast<Route>(job.plan(static_cast<Index>(propose_route(job, work))));
}

/// Whether a table is better transposed as it is read and written. That reads it many times over, but it is the only
/// way to have whole columns of a narrow one that does not fit.
bool transposes_on_host(Job& job, const DenoiseOptions& options, const DenoiseWork& work) {
  const bool sorts_columns = work.source->shape().size() == 2 && work.width > 1 && work.sorts_bands();
  if ((options.columns || sorts_columns) && job.implied_choice("denoise transposed")) return true;
  return sorts_columns && !can_split(work) && (job.reads_folds() || propose_route(job, work) != Route::slabs);
}

DenoiseTotals run(Job& job, const DenoiseOptions& options, const DenoiseWork& work, Route route, Envelope* envelope) {
  if (route <= Route::stretch_of_time) {
    const Cutting cutting(job, work, route == Route::strides_of_time,
                          {.folder = options.scratch, .outputs = {options.out}});
    return denoise_in_time(job, work, cutting, envelope);
  }
  const DenoiseTotals totals =
      route == Route::slabs ? denoise_slabs(job, work) : denoise_columns(job, work, efficient_columns);
  if (envelope) add_whole_signal(job, work, *envelope);
  return totals;
}

double share_removed(const DenoiseTotals& totals) {
  const double before = exact::to_double(totals.deviations[0]);
  if (!std::isfinite(before)) return quiet_nan<double>();
  return before == 0 ? 0 : exact::to_double(totals.deviations[1]) / before;
}

}  // namespace

Denoised denoise(Job& job, const Input& input, const DenoiseOptions& options,
                 const std::optional<EnvelopeRequest>& request) {
  const DenoisePlan plan(options);
  const Signals signals = open_signals(job, input, options);
  const auto& stored = signals.source;
  const std::size_t axis = signals.axis;
  DenoiseWork work = arrange(job, options, signals);
  for (const std::string& notice : plan.notices()) job.notice(notice);
  Denoised result;
  result.samples = work.samples();
  result.signals = work.samples() == 0 ? 0 : work.slabs * work.width - std::ssize(work.kept);
  if (work.samples() >= 2) result.recipe = work.recipe = plan.recipe_for(work.samples(), stored->name());
  if (request) {
    result.envelope = blank_envelope(*request, work);
    result.input_name = stored->name();
    result.units = stored->meaning().units;
    result.in_columns = axis == 0 && stored->shape().size() == 2;
  }

  const bool has_work = result.recipe && stored->size() > 0;
  const bool transposed = has_work && transposes_on_host(job, options, work);
  work.output = job.output(options.out, {.role = "out",
                                         .dtype = work.working(),
                                         .shape = stored->shape(),
                                         .rows_of = stored.get(),
                                         .transposed = transposed,
                                         .likeness = io::Likeness::quantity});
  Shape others = stored->shape();
  others.erase(others.begin() + axis);
  work.sigmas = job.output(options.sigmas, {"sigmas", DType::float64, others, axis > 0 ? stored.get() : nullptr});
  if (options.measure) result.removed = 0;
  if (result.recipe) {
    result.levels = result.recipe->levels;
    result.boundary = static_cast<DenoiseOptions::Boundary>(result.recipe->boundary);
  }
  if (!has_work) {
    if (!work.sigmas) return result;
    const Buffer<double> none(job.device(), std::vector(work.sigmas->size(), quiet_nan<double>()));
    job.write_merged(work.sigmas, {0, none.size()}, none.data());
    return result;
  }

  const Route route = transposed ? Route::slabs : choose_route(job, options, work);
  const bool by_columns = transposed || (route != Route::slabs && work.width > efficient_columns / 4);
  const Readable readable(job, *stored, by_columns ? ReadingOrder::by_columns : ReadingOrder::by_rows, options.scratch,
                          options.out);
  work.source = readable.get();
  const std::unique_ptr<io::Source> transpose = transposed ? io::transposed(job.whole({stored, work.source})) : nullptr;
  if (transposed) {
    work.source = transpose.get();
    std::swap(work.slabs, work.width);
  }
  const DenoiseTotals totals = run(job, options, work, route, result.envelope ? &*result.envelope : nullptr);
  result.invalid = totals.invalid;
  if (options.measure) result.removed = share_removed(totals);
  if (result.invalid > 0) {
    job.notice(work.bridges ? fmt::format("warning: {} of {} signals had no finite sample, and came out all NaN",
                                          result.invalid, result.signals)
                            : fmt::format("warning: {} of {} signals had a sample that is not finite, and came out all "
                                          "NaN; {} would denoise the rest of them",
                                          result.invalid, result.signals, mention_text("gaps", "bridge")));
  }
  return result;
}

}  // namespace rankfold::algorithms
