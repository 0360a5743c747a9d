#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankfold::denoise {

/// The two low-pass filters of a wavelet, of the same even length. The high-pass ones follow from them.
struct Wavelet {
  /// PyWavelets' `dec_lo`, reversed.
  std::vector<double> analysis;
  /// PyWavelets' `rec_lo`.
  std::vector<double> synthesis;

  int taps() const { return static_cast<int>(analysis.size()); }
};

std::vector<std::string> wavelet_names();

/// An unknown name is an InputError that suggests the nearest.
Wavelet find_wavelet(std::string_view name);

}  // namespace rankfold::denoise
