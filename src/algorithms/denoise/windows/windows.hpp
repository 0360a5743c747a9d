#pragma once

// The work on one window of some long signals, on the device.

#include "algorithms/denoise/windows/stage.hpp"

namespace rankfold::algorithms {

/// To bridge gaps: the starts of the first stage's segments, and for each signal its neighbours at each of those.
struct Bridgeheads {
  std::vector<Index> starts;
  std::vector<denoise::Neighbours> neighbours;
};

class WindowWork {
 public:
  /// For a window of `length`. With a Scratch that only measures, `bytes` is all that may be called.
  WindowWork(const Device& device, const Stage& stage, DType working, Index signals, Index length, Scratch scratch);
  Index bytes() const { return bytes_; }

  /// The approximation at a level. At 0 it is the window itself.
  const denoise::Stretch& approximation(int level) const { return approximations_[level]; }
  const denoise::Stretch& detail(int level) const { return details_[level]; }

  /// Fills an approximation from the tile's inputs, of which the window's start at `first_input`.
  void load(const StageWindow& window, const Tile& tile, std::size_t first_input, DType dtype, int level) const;
  void store(const denoise::Stretch& rows, std::byte* output) const {
    steps_->transpose_to_columns(rows, columns(output, working_, rows.length));
  }
  void bridge(const StageWindow& window, const Bridgeheads& bridgeheads) const;
  void analyse(int levels) const;
  /// From the stage's last level back to the window.
  void synthesise(const denoise::Findings& findings) const;

  const denoise::Steps& steps() const { return *steps_; }
  /// What the steps may use.
  Scratch rest() const { return rest_; }

 private:
  denoise::Columns columns(const std::byte* values, DType dtype, Index length) const;

  const Device& device_;
  const Stage& stage_;
  DType working_;
  Index signals_;
  std::unique_ptr<denoise::Steps> steps_;
  std::vector<denoise::Stretch> approximations_;
  std::vector<denoise::Stretch> details_;
  denoise::Neighbours* neighbours_;
  Scratch rest_;
  Index bytes_;
};

}  // namespace rankfold::algorithms
