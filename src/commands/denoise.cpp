#include "algorithms/denoise/denoise.hpp"

#include <cmath>

#include "commands/option_table.hpp"
#include "plot/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Denoised;

std::string threshold_name(const denoise::Thresholding& thresholding) {
  if (thresholding.rule == denoise::Rule::none) return "none";
  if (thresholding.rule == denoise::Rule::fixed) return fmt::format("{}", thresholding.cutoff);
  return name_of(static_cast<DenoiseOptions::Rule>(thresholding.rule));
}

/// What the summary repeats of the options.
struct Echoed {
  std::string wavelet;
  std::optional<double> rate;
};

void describe(Summary& summary, const Echoed& options, const denoise::Recipe& recipe) {
  const std::string threshold = threshold_name(recipe.thresholding);
  const std::string boundary = name_of(static_cast<DenoiseOptions::Boundary>(recipe.boundary));
  summary.set("wavelet", options.wavelet);
  summary.set("levels", Index{recipe.levels});
  summary.set("boundary", boundary);
  summary.set("threshold", threshold);
  summary.set("stationary", recipe.stationary);
  summary.say("{}{}, {} level{}, {} boundary, threshold {}", recipe.stationary ? "stationary " : "", options.wavelet,
              recipe.levels, recipe.levels == 1 ? "" : "s", boundary, threshold);

  int count = 0;
  // A band reaches up to the rate over 2^octave.
  const auto report = [&](const std::string& band, int octave, bool from_zero) {
    const std::string key = fmt::format("dropped/{}/", count++);
    summary.set(key + "band", band);
    if (!options.rate) return summary.say("dropped {}", band);
    const double high = std::ldexp(*options.rate, -octave);
    const double low = from_zero ? 0 : high / 2;
    summary.set(key + "low_hz", low);
    summary.set(key + "high_hz", high);
    summary.say("dropped {}: {:g} to {:g} Hz", band, low, high);
  };
  for (int j = 1; j <= recipe.levels; ++j) {
    if (recipe.dropped_details.has(j)) report(fmt::format("d{}", j), j, false);
  }
  if (recipe.drops_approximation) report("a", recipe.levels + 1, true);
  if (count == 0) summary.set("dropped", std::vector<std::string>{});
}

void summarise(Summary& summary, const Echoed& options, const Denoised& result) {
  summary.set("signals", result.signals);
  summary.set("samples", result.samples);
  summary.set("invalid", result.invalid);
  if (result.removed) summary.set("removed", *result.removed);
  summary.say("{} signal{} of {} samples", result.signals, result.signals == 1 ? "" : "s", result.samples);
  if (result.recipe) describe(summary, options, *result.recipe);
  if (result.invalid > 0) summary.say("{} invalid", result.invalid);
}

std::string plot_svg(const DenoiseOptions& options, const Denoised& result) {
  const std::string name =
      fmt::format("{}, {} {}", result.input_name, result.in_columns ? "column" : "signal", result.envelope->signal());
  const double period = 1 / options.rate.value_or(1);
  std::vector<std::string> charts;
  for (const algorithms::Envelope::Traces& traces : result.envelope->traces()) {
    const auto draw = [&](const std::string& title, const std::vector<plot::Series>& series) {
      charts.push_back(
          plot::lines_svg({title, options.rate ? "seconds" : "sample", plot::with_units("value", result.units)}, series,
                          traces.step * period, static_cast<double>(traces.first) * period));
    };
    const bool close = !charts.empty();
    draw(close ? "Close up, from the middle" : name, {{"before", traces.before}, {"after", traces.after}});
    if (!close) draw("What was removed", {{"removed", traces.removed}});
  }
  return plot::stacked_svg(charts);
}

struct DenoiseSettings : Plotted<DenoiseOptions> {
  std::optional<std::pair<Index, Index>> plot_range;
  std::optional<Index> plot_signal;
};

std::optional<algorithms::EnvelopeRequest> envelope_request(const DenoiseSettings& options) {
  const Given plot{"plot", !options.plot.empty()};
  require_with({"plot-signal", options.plot_signal}, plot);
  require_with({"plot-range", options.plot_range}, plot);
  if (options.plot.empty()) return std::nullopt;
  if (options.plot_signal) require_within("plot-signal", *options.plot_signal, 0);
  if (!options.plot_range) return algorithms::EnvelopeRequest{options.plot_signal};
  const Range samples{options.plot_range->first, options.plot_range->second};
  if (samples.begin >= 0 && !samples.empty()) return algorithms::EnvelopeRequest{options.plot_signal, samples};
  throw InputError("{}: give the first sample, from 0, and then the one after the last", mention("plot-range"));
}

bool is_stationary(const Arguments& arguments);

const OptionTable<DenoiseSettings> denoise_table{
    {&DenoiseSettings::out, {"output", "FILE", "the denoised signals, in the input's shape and units"}},
    {&DenoiseSettings::stationary,
     {"stationary", "", "average over every shift, which is better and slower; it takes sym4, universal and hard"}},
    {&DenoiseSettings::decimated,
     {"decimated", "", "halve the signal at each level, for --highpass too, which can add false tones"}},
    {&DenoiseSettings::wavelet,
     {"wavelet", "NAME", "haar, db1-38, sym2-20, coif1-17, biorN.M or rbioN.M", "db3", true, is_stationary}},
    {&DenoiseSettings::levels, {"levels", "J", "how many times to halve the bandwidth; by default, from the length"}},
    {&DenoiseSettings::threshold,
     {"threshold", "RULE", "bayes, universal, minimax, sure or a number; bayes unless bands are dropped"}},
    {&DenoiseSettings::shrink,
     {"shrink", one_of<DenoiseSettings::Shrink>(), "--stationary takes hard, except for bayes and sure", "soft", true,
      is_stationary}},
    {&DenoiseSettings::noise,
     {"noise", "FROM", "estimate it from the finest band or from each level, or give its sigma", "finest"}},
    {&DenoiseSettings::drop,
     {"drop", "BANDS", "bands to remove, such as d1,a: d1 is the finest, a the baseline; or none"}},
    {&DenoiseSettings::rate, {"rate", "HZ", "samples a second, to report bands in hertz"}},
    {&DenoiseSettings::highpass,
     {"highpass", "HZ", "remove the baseline, up to at most this frequency; it implies --stationary"}},
    {&DenoiseSettings::boundary,
     {"boundary", "MODE", "circular, periodization, symmetric or reflect; by default, symmetric"}},
    {&DenoiseSettings::gaps,
     {"gaps", one_of<DenoiseSettings::Gaps>(),
      "bridge samples that are not finite, as by default; or make their signals invalid"}},
    {&DenoiseSettings::axis,
     {"axis", "N|NAME", "the axis of time, counted from 0; by default, the one named so, or the last"}},
    {&DenoiseSettings::columns, {"columns", "", "the same as --axis 0: the signals run down the columns of a table"}},
    {&DenoiseSettings::keep_columns, {"keep-columns", "LIST", "columns to copy untouched, such as 0 for the time"}},
    {&DenoiseSettings::sigmas, {"sigmas", "FILE", "each signal's noise, as float64"}},
    {&DenoiseSettings::scratch, {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}},
    {&DenoiseSettings::plot, {"plot", "FILE.svg", "draw one signal before and after, and what was removed"}},
    {&DenoiseSettings::plot_range, {"plot-range", "A B", "only the samples from A up to B, counted from 0"}},
    {&DenoiseSettings::plot_signal,
     {"plot-signal", "N", "which one, counted from 0; by default, the first that is denoised"}}};

bool is_stationary(const Arguments& arguments) { return algorithms::is_stationary(denoise_table.read(arguments)); }

Task prepare_denoise(const Arguments& arguments) {
  DenoiseSettings options = denoise_table.read(arguments);
  options.measure = arguments.has("json");
  algorithms::check(options);
  return [options, request = envelope_request(options), signals = arguments.operand(0)](Job& job, Summary& summary) {
    Document* plot = options.declare_plot(job);
    Denoised result = algorithms::denoise(job, signals, options, request);
    if (plot && job.leads()) plot->text = plot_svg(options, result);
    summary.finish_later([echoed = Echoed{algorithms::wavelet_of(options), options.rate},
                          result = std::move(result)](Summary& later) { summarise(later, echoed, result); });
  };
}

}  // namespace

Command denoise_command() {
  return {.name = "denoise",
          .purpose = "Remove noise or frequency bands from each of many signals, with wavelets",
          .operands = {"SIGNALS"},
          .options = denoise_table.options(),
          .example = "rankfold denoise ecg.npy -o clean.npy --wavelet sym4",
          .prepare = prepare_denoise};
}

}  // namespace rankfold::commands
