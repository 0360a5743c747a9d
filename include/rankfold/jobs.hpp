#pragma once

// Each job's options and result. They are named as the command's options and JSON keys are, and `out` is its -o.
// Later releases add members, so name those that you set. The large families have headers of their own.

#include "rankfold/arrays.hpp"
#include "rankfold/denoise.hpp"
#include "rankfold/points.hpp"
#include "rankfold/statistics.hpp"
#include "rankfold/vectors.hpp"

namespace rankfold {

struct DotResult {
  Index count = 0;
  /// The true sum, rounded once.
  double value = 0;
  /// The true sum in decimal, if both arrays hold integers.
  std::optional<std::string> integer;
};

struct AddOptions {
  Output out;  ///< the inputs' shape, and the type of NumPy's sum
};

struct AddResult {
  Index count = 0;
  DType dtype = DType::float64;
};

struct RecurOptions {
  enum class Permutation { shuffle, identity };

  Output out;      ///< int64 (chains, lanes)
  Output history;  ///< int64 (chains, steps / every, lanes)
  std::optional<Index> lanes;
  std::optional<Index> steps;
  std::optional<Index> chains;
  std::optional<std::uint64_t> seed;
  std::variant<Permutation, Input> permutation = Permutation::shuffle;
  Input initial;
  Input increments;
  std::optional<Index> every;
};

struct RecurResult {
  Index chains = 0;
  Index steps = 0;
  Index lanes = 0;
  /// The final state of chain 0.
  std::vector<std::int64_t> state;
  /// The sum of all final states, in decimal.
  std::string sum;
};

enum class Pattern { uniform, normal, ramp, clusters, signals, sphere, sheet };

struct GenerateOptions {
  Output out;
  Shape shape;
  DType dtype = DType::float32;
  std::uint64_t seed = 0;
  std::optional<double> noise;
};

struct GenerateResult {
  Index count = 0;
};

}  // namespace rankfold
