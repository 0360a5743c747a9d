#include "algorithms/denoise.hpp"

#include <cctype>
#include <cmath>

#include "commands/command.hpp"
#include "io/plot.hpp"

namespace rankfold::commands {
namespace {

using algorithms::Denoised;

// In the order of their enumerations.
constexpr auto boundary_names = {"circular", "periodization", "symmetric", "reflect"};
constexpr auto rule_names = {"bayes", "universal", "minimax", "sure"};

template <class Choice>
std::optional<std::variant<Choice, double>> choice_or_number(const Arguments& arguments, const std::string& option,
                                                             std::initializer_list<const char*> names) {
  if (!arguments.has(option)) return std::nullopt;
  if (std::isalpha(static_cast<unsigned char>(arguments.text(option)[0])))
    return arguments.choice<Choice>(option, names);
  return arguments.number(option);
}

std::string threshold_name(const denoise::Thresholding& thresholding) {
  if (thresholding.rule == denoise::Rule::none) return "none";
  if (thresholding.rule == denoise::Rule::fixed) return fmt::format("{}", thresholding.cutoff);
  return rule_names.begin()[static_cast<int>(thresholding.rule)];
}

/// What the summary repeats of the options.
struct Echoed {
  std::string wavelet;
  std::optional<double> rate;
};

void describe(Summary& summary, const Echoed& options, const denoise::Recipe& recipe) {
  const std::string threshold = threshold_name(recipe.thresholding);
  const char* boundary = boundary_names.begin()[static_cast<int>(recipe.boundary)];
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
      fmt::format("{}, {} {}", result.input_name, result.in_columns ? "column" : "signal", result.sketch->signal());
  const double period = 1 / options.rate.value_or(1);
  std::vector<std::string> charts;
  for (const algorithms::Sketch::Traces& traces : result.sketch->traces()) {
    const auto draw = [&](const std::string& title, const std::vector<io::Series>& series) {
      charts.push_back(io::lines_svg({title, options.rate ? "seconds" : "sample", "value"}, series,
                                     traces.step * period, static_cast<double>(traces.first) * period));
    };
    const bool close = !charts.empty();
    draw(close ? "Close up, from the middle" : name, {{"before", traces.before}, {"after", traces.after}});
    if (!close) draw("What was removed", {{"removed", traces.removed}});
  }
  return io::stacked_svg(charts);
}

std::optional<algorithms::SketchRequest> sketch_request(const Arguments& arguments) {
  for (const char* option : {"plot-signal", "plot-range"})
    require_with(arguments.given(option), arguments.given("plot"));
  if (!arguments.has("plot")) return std::nullopt;
  algorithms::SketchRequest request{arguments.integer("plot-signal")};
  if (request.signal) require_within("plot-signal", *request.signal, 0);
  if (!arguments.has("plot-range")) return request;
  const std::vector<std::string>& limits = arguments.options.at("plot-range");
  request.samples = {parse_integer("plot-range", limits[0]), parse_integer("plot-range", limits[1])};
  if (request.samples->begin >= 0 && !request.samples->empty()) return request;
  throw InputError("{}: give the first sample, from 0, and then the one after the last", mention("plot-range"));
}

bool is_stationary(const Arguments& arguments) {
  return algorithms::is_stationary({.highpass = arguments.number("highpass"),
                                    .stationary = arguments.has("stationary"),
                                    .decimated = arguments.has("decimated")});
}

Task prepare(const Arguments& arguments) {
  DenoiseOptions options{
      .out = arguments.output("output"),
      .wavelet = arguments.text_if_given("wavelet").value_or(""),
      .levels = arguments.integer("levels"),
      .threshold = choice_or_number<DenoiseOptions::Rule>(arguments, "threshold", rule_names),
      .shrink = arguments.choice<DenoiseOptions::Shrink>("shrink", {"soft", "hard"}),
      .noise = choice_or_number<DenoiseOptions::Noise>(arguments, "noise", {"finest", "level"}),
      .drop = arguments.has("drop") ? split_at_commas(arguments.text("drop")) : std::vector<std::string>{},
      .rate = arguments.number("rate"),
      .highpass = arguments.number("highpass"),
      .boundary = arguments.choice<DenoiseOptions::Boundary>("boundary", boundary_names),
      .columns = arguments.has("columns"),
      .keep_columns = arguments.integers("keep-columns"),
      .axis = arguments.integer("axis"),
      .stationary = arguments.has("stationary"),
      .decimated = arguments.has("decimated"),
      .gaps = arguments.choice<DenoiseOptions::Gaps>("gaps", {"invalid", "bridge"}),
      .sigmas = arguments.output("sigmas"),
      .measure = arguments.has("json"),
      .scratch = arguments.text_if_given("scratch").value_or("")};
  algorithms::check(options);

  return [options = std::move(options), request = sketch_request(arguments), signals = arguments.operand(0),
          path = arguments.text_if_given("plot")](Job& job, Summary& summary) {
    Document* plot = path ? job.document(*path, ".svg") : nullptr;
    Denoised result = algorithms::denoise(job, signals, options, request);
    if (plot && job.leads()) plot->text = plot_svg(options, result);
    summary.finish_later([echoed = Echoed{algorithms::wavelet_of(options), options.rate},
                          result = std::move(result)](Summary& later) { summarise(later, echoed, result); });
  };
}

}  // namespace

Command denoise_command() {
  return {
      .name = "denoise",
      .purpose = "Remove noise or frequency bands from each of many signals, with wavelets",
      .operands = {"SIGNALS"},
      .options = {{"output", "FILE", "the denoised signals, in the input's shape and units"},
                  {"stationary", "",
                   "average over every shift, which is better and slower; it takes sym4, universal and hard"},
                  {"decimated", "", "halve the signal at each level, for --highpass too, which can add false tones"},
                  {"wavelet", "NAME", "haar, db1-38, sym2-20, coif1-17, biorN.M or rbioN.M", "db3", true,
                   is_stationary},
                  {"levels", "J", "how many times to halve the bandwidth; by default, from the length"},
                  {"threshold", "RULE", "bayes, universal, minimax, sure or a number; bayes unless bands are dropped"},
                  {"shrink", "HOW", "soft or hard; --stationary takes hard, except for bayes and sure", "soft", true,
                   is_stationary},
                  {"noise", "FROM", "estimate it from the finest band or from each level, or give its sigma", "finest"},
                  {"drop", "BANDS", "bands to remove, such as d1,a: d1 is the finest, a the baseline; or none"},
                  {"rate", "HZ", "samples a second, to report bands in hertz"},
                  {"highpass", "HZ", "remove the baseline, up to at most this frequency; it implies --stationary"},
                  {"boundary", "MODE", "circular, periodization, symmetric or reflect; by default, symmetric"},
                  {"gaps", "HOW", "bridge samples that are not finite, as by default; or make their signals invalid"},
                  {"axis", "N", "the axis of time, counted from 0; by default, the one named so, or the last"},
                  {"columns", "", "the same as --axis 0: the signals run down the columns of a table"},
                  {"keep-columns", "LIST", "columns to copy untouched, such as 0 for the time"},
                  {"sigmas", "FILE", "each signal's noise, as float64"},
                  {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"},
                  {"plot", "FILE.svg", "draw one signal before and after, and what was removed"},
                  {"plot-range", "A B", "only the samples from A up to B, counted from 0"},
                  {"plot-signal", "N", "which one, counted from 0; by default, the first that is denoised"}},
      .example = "rankfold denoise ecg.npy -o clean.npy --wavelet sym4",
      .prepare = prepare};
}

}  // namespace rankfold::commands
