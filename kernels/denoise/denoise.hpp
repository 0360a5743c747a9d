#pragma once

// Wavelet-transforms signals, edits the coefficients and transforms back. A signal's result depends on that signal and
// the recipe alone, and is the same to the bit on every device: arithmetic.hpp fixes each rounding.
//
// Method: wavelet shrinkage, on the decimated (dwt/) or the stationary, à trous (swt/) transform. Ours: each sum has a
// fixed order, so the bytes do not depend on how a signal is cut.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/buffer.hpp"
#include "core/dtype.hpp"
#include "kernels/denoise/wavelets.hpp"

namespace rankfold::denoise {

inline constexpr int max_levels = 32;
inline constexpr Index max_samples = Index{1} << max_levels;

enum class Boundary { circular, periodization, symmetric, reflect };
enum class Rule { bayes, universal, minimax, sure, fixed, none };
enum class Shrink { soft, hard };
enum class Noise { finest, level, given };

/// Some of the detail bands. Level 1 is the finest.
struct LevelSet {
  std::uint64_t bits = 0;

  static constexpr LevelSet up_to(int level) { return {(std::uint64_t{2} << level) - 2}; }
  RANKFOLD_HD bool has(int level) const { return (bits >> level & 1) != 0; }
  void add(int level) { bits |= std::uint64_t{1} << level; }
};

/// How the details that are kept are shrunk.
struct Thresholding {
  Rule rule = Rule::none;
  Shrink shrink = Shrink::soft;
  Noise noise = Noise::finest;
  double cutoff = 0;  ///< for Rule::fixed
  double sigma = 0;   ///< for Noise::given
};

struct Recipe {
  Wavelet wavelet;
  /// From 2 to max_samples.
  Index samples = 0;
  /// From 1 to floor_log2(samples).
  int levels = 0;
  Boundary boundary = Boundary::symmetric;
  Thresholding thresholding;
  LevelSet dropped_details;
  bool drops_approximation = false;
  /// For stationary.hpp. The functions here ignore it.
  bool stationary = false;
};

constexpr int floor_log2(Index count) { return static_cast<int>(std::bit_width<std::uint64_t>(count)) - 1; }

/// For thresholding, scikit-image's choice: three short of the level at which the filter outgrows the band.
inline int default_levels(const Recipe& recipe) {
  constexpr int for_filtering = 6;
  constexpr int most_stationary = 7;
  const int fitting = floor_log2(recipe.samples / (recipe.wavelet.taps() - 1));
  if (recipe.stationary) return std::clamp(fitting, 1, most_stationary);
  if (recipe.thresholding.rule == Rule::none) return std::min(for_filtering, floor_log2(recipe.samples));
  return std::max(fitting - 3, 1);
}

/// What the forward transform learns of a signal. Numbers of the working type are widened.
struct RowFacts {
  double first;
  /// In the finest band and the signal's own units, if the recipe estimates it.
  double sigma;
  bool damped;
  bool valid;
};

/// In device memory, for some rows.
struct Findings {
  RowFacts* rows = nullptr;
  /// `levels` for each row, of which those of the bands that are shrunk are set.
  double* cutoffs = nullptr;
  int levels = 0;

  static Findings take(Scratch& scratch, Index rows, int levels) {
    return {scratch.take<RowFacts>(rows), scratch.take<double>(rows * levels), levels};
  }
  /// The last cutoff stands for those of all coarser levels.
  RANKFOLD_HD double& cutoff(Index row, int level) const {
    return cutoffs[row * levels + (level < levels ? level : levels) - 1];
  }
};

/// Packed rows in device memory. `output` has the working type. For `apply` it may be `input` itself; otherwise they
/// may not overlap.
struct Signals {
  const void* input = nullptr;
  DType dtype = DType::float32;
  Index rows = 0;
  void* output = nullptr;
  /// If there is room for these, `apply` stops at them. Then only an input of another type needs an output, as room.
  Findings findings;
};

/// The type of the arithmetic and of the output.
constexpr DType working_type(DType input) { return promoted(input, DType::float32); }

/// The scratch memory that `apply` needs for up to `rows` signals.
Index scratch_bytes(const Cpu& cpu, const Recipe& recipe, DType dtype, Index rows);
Index scratch_bytes(const Gpu& gpu, const Recipe& recipe, DType dtype, Index rows);

/// Denoises each row. One with a sample that is not finite comes out all NaN, and adds one to `*invalid`, which is in
/// device memory.
void apply(const Cpu& cpu, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch);
void apply(const Gpu& gpu, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch);

/// Copies rows of `samples` values unchanged, but for their type.
void convert(const Cpu& cpu, const Signals& signals, Index samples);
void convert(const Gpu& gpu, const Signals& signals, Index samples);

}  // namespace rankfold::denoise
