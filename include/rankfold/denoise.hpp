#pragma once

// The options and the result of `denoise`, named as those of jobs.hpp are.

#include "rankfold/arrays.hpp"

namespace rankfold {

struct DenoiseOptions {
  enum class Rule { bayes, universal, minimax, sure };
  enum class Shrink { soft, hard };
  enum class Noise { finest, level };
  enum class Boundary { circular, periodization, symmetric, reflect };
  enum class Gaps { invalid, bridge };

  Output out;  ///< the input's shape: float32 for float32 and for types of up to 16 bits, and otherwise float64
  /// By default db3, or sym4 for the stationary transform.
  std::string wavelet;
  std::optional<Index> levels;
  /// A rule, or the cutoff itself.
  std::optional<std::variant<Rule, double>> threshold;
  std::optional<Shrink> shrink;
  /// Where to estimate it, or its sigma.
  std::optional<std::variant<Noise, double>> noise;
  /// Bands, such as {"d1", "a"}, or {"none"}.
  std::vector<std::string> drop;
  std::optional<double> rate;
  /// Takes the stationary transform, unless `decimated`.
  std::optional<double> highpass;
  std::optional<Boundary> boundary;
  bool columns = false;
  std::vector<Index> keep_columns;
  std::optional<AxisKey> axis;
  bool stationary = false;
  bool decimated = false;
  /// By default they are bridged.
  std::optional<Gaps> gaps;
  Output sigmas;  ///< float64: the input's shape without the axis
  /// Whether to work out `removed`, which costs a sweep.
  bool measure = false;
  /// A folder for what does not fit in memory.
  std::string scratch;
};

struct DenoiseResult {
  Index signals = 0;
  Index samples = 0;
  Index invalid = 0;
  /// 0 if there was nothing to transform.
  Index levels = 0;
  DenoiseOptions::Boundary boundary = DenoiseOptions::Boundary::symmetric;
  /// With `measure`: the share of the variance that was taken away.
  std::optional<double> removed;
};

}  // namespace rankfold
