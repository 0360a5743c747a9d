#include "algorithms/denoise/options.hpp"

#include <charconv>
#include <cmath>

#include "core/checks.hpp"
#include "core/error.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Boundary, denoise::Noise, denoise::Rule;

// The kernels' enumerations go on from the public ones.
static_assert(static_cast<int>(DenoiseOptions::Rule::sure) == static_cast<int>(Rule::sure));
static_assert(static_cast<int>(DenoiseOptions::Noise::level) == static_cast<int>(Noise::level));
static_assert(static_cast<int>(DenoiseOptions::Shrink::hard) == static_cast<int>(denoise::Shrink::hard));
static_assert(static_cast<int>(DenoiseOptions::Boundary::reflect) == static_cast<int>(Boundary::reflect));

/// The kernels' name for a choice; or, for a size, `sized`, with the size in `size`.
template <class Named, class Choice>
Named choice_or_size(const char* option, const std::variant<Choice, double>& given, Named sized, double& size) {
  if (const auto* choice = std::get_if<Choice>(&given)) return static_cast<Named>(*choice);
  size = std::get<double>(given) + 0.0;
  if (size >= 0 && std::isfinite(size)) return sized;
  throw InputError("{} must be finite and not negative, but is {}", mention(option), size);
}

void check_frequency(const char* option, const std::optional<double>& hertz) {
  if (!hertz || (*hertz > 0 && std::isfinite(*hertz))) return;
  throw InputError("{} must be a finite number of hertz above 0, but is {}", mention(option), *hertz);
}

int detail_level(const std::string& band) {
  int level = 0;
  const char* end = band.data() + band.size();
  if (!band.starts_with('d') || std::from_chars(band.data() + 1, end, level).ptr != end || level < 1 ||
      level > denoise::max_levels) {
    throw InputError("{}: '{}' is not a band; list some of d1 (the finest) to d{} and a, or give none alone",
                     mention("drop"), band, denoise::max_levels);
  }
  return level;
}

}  // namespace

bool is_stationary(const DenoiseOptions& options) {
  return options.stationary || (options.highpass && !options.decimated);
}

std::string wavelet_of(const DenoiseOptions& options) {
  if (!options.wavelet.empty()) return options.wavelet;
  return is_stationary(options) ? "sym4" : "db3";
}

DenoisePlan::DenoisePlan(const DenoiseOptions& options)
    : recipe_{.wavelet = denoise::find_wavelet(wavelet_of(options)), .stationary = is_stationary(options)} {
  require({"output", options.out});
  require_with({"keep-columns", !options.keep_columns.empty()}, {"columns", options.columns || options.axis});
  forbid_together({"columns", options.columns}, {"axis", options.axis});
  forbid_together({"stationary", options.stationary}, {"decimated", options.decimated});
  require_with({"highpass", options.highpass}, {"rate", options.rate});
  forbid_together({"highpass", options.highpass}, {"levels", options.levels});
  for (const Index column : options.keep_columns) require_within("keep-columns", column, 0);
  check_frequency("rate", options.rate);
  check_frequency("highpass", options.highpass);

  if (options.levels) {
    require_within("levels", *options.levels, 1, denoise::max_levels);
    recipe_.levels = static_cast<int>(*options.levels);
  }
  take_thresholding(options);
  take_dropped_bands(options.drop);
  const bool drops = recipe_.drops_approximation || recipe_.dropped_details.bits != 0;
  if (drops && options.rate && !recipe_.stationary && !options.decimated) {
    notices_.push_back(
        fmt::format("{} zeroes bands of the decimated transform, as PyWavelets would, which can add false tones; add "
                    "{} for a filter that adds none, or {} if this is meant",
                    mention("drop"), mention_flag("stationary"), mention_flag("decimated")));
  }
  if (options.highpass) take_highpass(*options.highpass, *options.rate);
  if (options.boundary) recipe_.boundary = static_cast<Boundary>(*options.boundary);
}

void DenoisePlan::take_thresholding(const DenoiseOptions& options) {
  denoise::Thresholding& how = recipe_.thresholding;
  how.rule = !options.drop.empty() || options.highpass ? Rule::none
             : recipe_.stationary                      ? Rule::universal
                                                       : Rule::bayes;
  if (options.threshold) how.rule = choice_or_size("threshold", *options.threshold, Rule::fixed, how.cutoff);
  // These two rules find the best cutoff for soft shrinking, which is too low for hard.
  if (recipe_.stationary && how.rule != Rule::bayes && how.rule != Rule::sure) how.shrink = denoise::Shrink::hard;
  if (options.shrink) how.shrink = static_cast<denoise::Shrink>(*options.shrink);
  if (options.noise) how.noise = choice_or_size("noise", *options.noise, Noise::given, how.sigma);

  for (const Given& option : {Given("shrink", options.shrink), Given("noise", options.noise)}) {
    if (how.rule != Rule::none || !option.is_set) continue;
    notices_.push_back(fmt::format("{} has no effect: bands are only dropped unless {} is given too",
                                   mention(option.name), mention("threshold")));
  }
  if (how.rule == Rule::fixed && options.noise) {
    notices_.push_back(fmt::format("{} has no effect when {} is a number", mention("noise"), mention("threshold")));
  }
}

void DenoisePlan::take_dropped_bands(const std::vector<std::string>& bands) {
  if (bands.size() == 1 && bands.front() == "none") return;
  for (const std::string& band : bands) {
    if (band == "a") {
      recipe_.drops_approximation = true;
    } else {
      recipe_.dropped_details.add(detail_level(band));
    }
  }
}

void DenoisePlan::take_highpass(double hertz, double rate) {
  const double highest = rate / 2;
  if (hertz >= highest) {
    throw InputError("{} would remove everything: it must be below {} Hz, half of {}", mention("highpass", hertz),
                     highest, mention("rate"));
  }
  highpass_rate_ = rate;
  recipe_.drops_approximation = true;
  while (std::ldexp(highest, -recipe_.levels) > hertz) ++recipe_.levels;
}

denoise::Recipe DenoisePlan::recipe_for(Index samples, const std::string& name) const {
  denoise::Recipe recipe = recipe_;
  recipe.samples = samples;
  if (recipe.levels == 0) recipe.levels = denoise::default_levels(recipe);
  const int most = denoise::floor_log2(samples);
  if (recipe.levels > most && highpass_rate_) {
    throw InputError("{} needs {} levels, but the {} samples of {} allow {}; it can be no lower than {} Hz",
                     mention("highpass"), recipe.levels, samples, name, most, std::ldexp(*highpass_rate_, -(most + 1)));
  }
  if (recipe.levels > most) {
    throw InputError("{} is too many for the {} samples of {}; use at most {}", mention("levels", recipe.levels),
                     samples, name, most);
  }
  const int coarsest_dropped = denoise::floor_log2(static_cast<Index>(recipe.dropped_details.bits));
  if (coarsest_dropped > recipe.levels) {
    throw InputError("{}: the last band is d{}; the {} samples of {} allow up to {}",
                     mention("drop", fmt::format("d{}", coarsest_dropped)), recipe.levels, samples, name,
                     mention("levels", most));
  }
  return recipe;
}

}  // namespace rankfold::algorithms
