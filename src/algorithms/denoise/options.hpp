#pragma once

#include "kernels/denoise/denoise.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

/// The options of `denoise`, checked and turned into a recipe as far as they can be without the input.
class DenoisePlan {
 public:
  explicit DenoisePlan(const DenoiseOptions& options);

  /// Fits the options to signals of this length, from the input `name`, or says why they cannot be.
  denoise::Recipe recipe_for(Index samples, const std::string& name) const;
  /// Options that were given but can change nothing.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  void take_thresholding(const DenoiseOptions& options);
  void take_dropped_bands(const std::vector<std::string>& bands);
  void take_highpass(double hertz, double rate);

  /// Without the samples, and with no levels unless an option fixes them.
  denoise::Recipe recipe_;
  /// Set if there is a highpass.
  std::optional<double> highpass_rate_;
  std::vector<std::string> notices_;
};

/// A high-pass filter is, unless told otherwise: decimating would alias the baseline into the band that is kept.
bool is_stationary(const DenoiseOptions& options);
/// The one that is named, or else the default.
std::string wavelet_of(const DenoiseOptions& options);

inline void check(const DenoiseOptions& options) { [[maybe_unused]] const DenoisePlan plan(options); }

}  // namespace rankfold::algorithms
