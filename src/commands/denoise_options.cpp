#include "commands/denoise_options.hpp"

#include <cctype>
#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace rankfold::commands {
namespace {

using denoise::Boundary;
using denoise::Noise;
using denoise::Rule;

// In the order of their enumerations.
const std::vector<std::string> boundary_names{"circular", "periodization", "symmetric", "reflect"};
const std::vector<std::string> rule_names{"bayes", "universal", "minimax", "sure"};
const std::vector<std::string> shrink_names{"soft", "hard"};
const std::vector<std::string> noise_names{"finest", "level"};

/// An option that is one of `names`, or else a size, which is put in `size` and reported as one past the names.
std::size_t name_or_size(const Arguments& arguments, const std::string& option, const std::vector<std::string>& names,
                         double& size) {
  const std::string& text = arguments.text(option);
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0]))) return choose(option, text, names);
  size = arguments.number(option) + 0.0;
  if (size < 0 || std::isinf(size)) throw InputError("--{} must be finite and not negative, but is {}", option, text);
  return names.size();
}

double frequency(const Arguments& arguments, const std::string& option) {
  const double hertz = arguments.number(option);
  if (hertz <= 0 || std::isinf(hertz)) {
    throw InputError("--{} must be a finite number of hertz above 0, but is {}", option, arguments.text(option));
  }
  return hertz;
}

int detail_level(const std::string& band) {
  int level = 0;
  const char* end = band.data() + band.size();
  if (!band.starts_with('d') || std::from_chars(band.data() + 1, end, level).ptr != end || level < 1 ||
      level > denoise::max_levels) {
    throw InputError("--drop: '{}' is not a band; list some of d1 (the finest) to d{} and a, or give none alone", band,
                     denoise::max_levels);
  }
  return level;
}

}  // namespace

DenoiseOptions::DenoiseOptions(const Arguments& arguments)
    : input(arguments.operands.at(0)),
      output(arguments.text("output")),
      wavelet_name(arguments.text("wavelet")),
      columns(arguments.has("columns")),
      plot(arguments.text_if_given("plot")),
      recipe_{denoise::find_wavelet(wavelet_name)} {
  arguments.require_with("keep-columns", "columns");
  arguments.require_with("highpass", "rate");
  arguments.require_with("plot-signal", "plot");
  arguments.forbid_together("highpass", "levels");

  if (arguments.has("keep-columns")) {
    for (const std::string& column : split_at_commas(arguments.text("keep-columns"))) {
      kept_columns.insert(parse_integer("keep-columns", column, 0));
    }
  }
  if (arguments.has("plot-signal")) plotted_signal = arguments.integer("plot-signal", 0);
  if (arguments.has("rate")) rate = frequency(arguments, "rate");
  if (arguments.has("levels")) recipe_.levels = static_cast<int>(arguments.integer("levels", 1, denoise::max_levels));
  read_thresholding(arguments);
  if (arguments.has("drop")) read_dropped_bands(arguments);
  if (arguments.has("highpass")) read_highpass(arguments);
  if (arguments.has("boundary")) {
    recipe_.boundary = static_cast<Boundary>(arguments.choice("boundary", boundary_names));
  } else if (recipe_.thresholding.rule == Rule::none && !highpass_) {
    recipe_.boundary = Boundary::circular;
  }
}

void DenoiseOptions::read_thresholding(const Arguments& arguments) {
  denoise::Thresholding& how = recipe_.thresholding;
  how.rule = arguments.has("drop") || arguments.has("highpass") ? Rule::none : Rule::bayes;
  if (arguments.has("threshold")) {
    how.rule = static_cast<Rule>(name_or_size(arguments, "threshold", rule_names, how.cutoff));
  }
  how.shrink = static_cast<denoise::Shrink>(arguments.choice("shrink", shrink_names));
  how.noise = static_cast<Noise>(name_or_size(arguments, "noise", noise_names, how.sigma));

  for (const char* option : {"shrink", "noise"}) {
    if (how.rule != Rule::none || !arguments.has(option)) continue;
    notices.push_back(
        fmt::format("--{} has no effect: bands are only dropped unless --threshold is given too", option));
  }
  if (how.rule == Rule::fixed && arguments.has("noise")) {
    notices.emplace_back("--noise has no effect when --threshold is a number");
  }
}

void DenoiseOptions::read_dropped_bands(const Arguments& arguments) {
  if (arguments.text("drop") == "none") return;
  for (const std::string& band : split_at_commas(arguments.text("drop"))) {
    if (band == "a") {
      recipe_.drops_approximation = true;
    } else {
      recipe_.dropped_details.add(detail_level(band));
    }
  }
}

void DenoiseOptions::read_highpass(const Arguments& arguments) {
  const double hertz = frequency(arguments, "highpass");
  const double highest = frequency(arguments, "rate") / 2;
  if (hertz >= highest) {
    throw InputError("--highpass {} would remove everything: it must be below {} Hz, half of --rate", hertz, highest);
  }
  highpass_ = recipe_.drops_approximation = true;
  while (std::ldexp(highest, -recipe_.levels) > hertz) ++recipe_.levels;
}

denoise::Recipe DenoiseOptions::recipe_for(Index samples, const std::string& name) const {
  denoise::Recipe recipe = recipe_;
  recipe.samples = samples;
  if (recipe.levels == 0) recipe.levels = denoise::default_levels(recipe);
  const int most = denoise::floor_log2(samples);
  if (recipe.levels > most && highpass_) {
    throw InputError("--highpass needs {} levels, but the {} samples of {} allow {}; it can be no lower than {} Hz",
                     recipe.levels, samples, name, most, std::ldexp(rate.value_or(0), -(most + 1)));
  }
  if (recipe.levels > most) {
    throw InputError("--levels {} is too many for the {} samples of {}; use at most {}", recipe.levels, samples, name,
                     most);
  }
  const int coarsest_dropped = denoise::floor_log2(static_cast<Index>(recipe.dropped_details.bits));
  if (coarsest_dropped > recipe.levels) {
    throw InputError("--drop d{}: the last band is d{}; the {} samples of {} allow up to --levels {}", coarsest_dropped,
                     recipe.levels, samples, name, most);
  }
  return recipe;
}

std::string name_of(Boundary boundary) { return boundary_names[static_cast<std::size_t>(boundary)]; }

std::string threshold_name(const denoise::Thresholding& thresholding) {
  if (thresholding.rule == Rule::none) return "none";
  if (thresholding.rule == Rule::fixed) return fmt::format("{}", thresholding.cutoff);
  return rule_names[static_cast<std::size_t>(thresholding.rule)];
}

}  // namespace rankfold::commands
