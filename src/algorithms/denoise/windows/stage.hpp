#pragma once

// A long signal is transformed in stages of a few levels, and in each stage a block at a time. A block and its halos
// are a window, which is transformed as a short signal of its own. Its false ends spoil only the halos.

#include <vector>

#include "kernels/denoise/steps/steps.hpp"
#include "pipeline/pass.hpp"

namespace rankfold::algorithms {

/// Where some signals lie side by side in an array.
struct SignalColumns {
  Index first = 0;
  Index width = 0;
  Index pitch = 0;

  Rectangle part(Range samples) const { return {first + samples.begin * pitch, samples.size(), width, pitch}; }
};

/// Some of the signal's samples, which start `at` a place in a window.
struct WindowPiece {
  Range samples;
  Index at = 0;
  /// Which of `Stage::window_inputs` holds them.
  std::size_t input = 0;
};

struct StageWindow {
  /// Where the boundary wraps around, a window at one end also has a piece of the other, so that it wraps alike.
  std::vector<WindowPiece> pieces;
  WindowPiece block;
  Index length = 0;
};

/// Blocks and halos are multiples of 2^levels, so that at each level a window's coefficients are some of the
/// signal's.
struct Stage {
  const denoise::Recipe* recipe;
  int done;  ///< levels before it
  int levels;
  Index length;
  Index block;
  Index halo;

  /// Stages of `levels`, until what is left is one block. The first one's halo is at least `reach`.
  static std::vector<Stage> all(const denoise::Recipe& recipe, int levels, Index block, Index reach);
  /// Blocks are multiples of this, so that the leaves of a band's energy lie within one.
  static Index least_block(int levels, Index reach);

  Index blocks() const { return ceil_div(length, block); }
  Range samples_of(Range blocks) const { return Range{blocks.begin * block, blocks.end * block}.within({0, length}); }
  StageWindow window(Index number) const;
  Index longest_window() const { return blocks() == 1 ? length : block + 3 * halo + (Index{1} << levels); }

  /// The coefficients at a level that stand for some samples.
  Range at_level(Range samples, int level) const;
  Range in_window(const WindowPiece& piece, int level) const;

  /// For a pass over the blocks of the signals, or of their approximation at `level`.
  Slicing block_slicing(const SignalColumns& signals, int level) const;
  std::vector<PassInput> window_inputs(const io::Source& source, const SignalColumns& signals, int level) const;

  /// Each block is cut into this many segments, some perhaps empty, such that every piece is whole segments.
  static constexpr Index segments_per_block = 4;
  /// Where each starts, and then the signal's end.
  std::vector<Index> segment_starts() const;

 private:
  Range with_halos(Range blocks) const;
  Range head() const { return {0, halo}; }
  Range tail() const { return {(length - halo) >> levels << levels, length}; }
  bool wraps() const;
};

}  // namespace rankfold::algorithms
