#pragma once

#include <optional>
#include <set>
#include <string>

#include "commands/arguments.hpp"
#include "kernels/denoise/denoise.hpp"

namespace rankfold::commands {

/// The options of `denoise`, checked as far as they can be without the input.
class DenoiseOptions {
 public:
  explicit DenoiseOptions(const Arguments& arguments);

  /// Fits the options to signals of this length, from the input `name`, or says why they cannot be.
  denoise::Recipe recipe_for(Index samples, const std::string& name) const;

  std::string input;
  std::string output;
  std::string wavelet_name;
  bool columns;
  std::set<Index> kept_columns;
  std::optional<double> rate;
  std::optional<std::string> plot;
  std::optional<Index> plotted_signal;
  /// Options that were given but can change nothing.
  std::vector<std::string> notices;

 private:
  void read_thresholding(const Arguments& arguments);
  void read_dropped_bands(const Arguments& arguments);
  void read_highpass(const Arguments& arguments);

  /// Without the samples, and with no levels unless an option fixes them.
  denoise::Recipe recipe_;
  bool highpass_ = false;
};

std::string name_of(denoise::Boundary boundary);
/// Such as "bayes", "0.5" or "none".
std::string threshold_name(const denoise::Thresholding& thresholding);

}  // namespace rankfold::commands
