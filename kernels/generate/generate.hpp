#pragma once

// Method: the counter-based generator Philox, so that any element can be made alone.

#include <cstdint>

#include "core/device.hpp"
#include "core/dtype.hpp"

namespace rankfold::generate {

enum class Kind { uniform, normal, ramp, clusters, signals, sphere, sheet };

struct Recipe {
  Kind kind;
  DType dtype;
  /// The last extent of the array.
  Index columns;
  /// The elements in each index of the first axis.
  Index item_size;
  std::uint64_t seed;
  /// The standard deviation of the normal noise that is added.
  double noise;
};

/// Writes the array's `elements`. Each depends on the recipe and its own position alone.
void fill(const Cpu& cpu, const Recipe& recipe, Range elements, std::byte* destination);
void fill(const Gpu& gpu, const Recipe& recipe, Range elements, std::byte* destination);

}  // namespace rankfold::generate
