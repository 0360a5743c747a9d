#pragma once

// The arithmetic of `generate`, for the host and the device.

#include "core/math/philox.hpp"
#include "core/math/portable_math.hpp"
#include "kernels/generate/generate.hpp"

namespace rankfold::generate {

inline constexpr Index cluster_count = 256;

/// Independent streams of random numbers.
enum class Stream : std::uint32_t { values, noise, rows, centres };

struct Draw {
  std::uint64_t low;
  std::uint64_t high;

  /// In [0, 1), with `bits` bits, so that rounding to a type of that precision cannot make it 1.
  RANKFOLD_HD double uniform(int bits = 53) const {
    return static_cast<double>(low >> (64 - bits)) / static_cast<double>(Index{1} << bits);
  }
  RANKFOLD_HD double second_uniform() const { return static_cast<double>(high >> 11) * 0x1p-53; }
  /// By the Box-Muller transform.
  RANKFOLD_HD double normal() const {
    return std::sqrt(-2 * portable::log(1 - uniform())) * portable::cos_turns(second_uniform());
  }
};

RANKFOLD_HD Draw draw(std::uint64_t seed, Stream stream, Index position) {
  const auto words = philox(position, static_cast<std::uint64_t>(stream), seed);
  return {words[0] | std::uint64_t{words[1]} << 32, words[2] | std::uint64_t{words[3]} << 32};
}

RANKFOLD_HD double point_on_sphere(const Draw& point, Index axis) {
  const double z = 2 * point.uniform() - 1;
  const double turns = point.second_uniform();
  return axis == 2 ? z : std::sqrt(1 - z * z) * (axis == 0 ? portable::cos_turns(turns) : portable::sin_turns(turns));
}

RANKFOLD_HD double point_on_sheet(const Draw& point, Index axis) {
  const double x = point.uniform();
  const double y = point.second_uniform();
  constexpr double turn = 2 * portable::pi;
  return axis == 0   ? x
         : axis == 1 ? y
                     : 0.5 + 0.05 * portable::sin_turns(12 / turn * x) * portable::cos_turns(9 / turn * y);
}

/// A sine wave of two to six cycles, with a step.
RANKFOLD_HD double signal_at(const Draw& row, double time) {
  return portable::sin_turns((2 + 4 * row.uniform()) * time) + (time > row.second_uniform() ? 1 : 0);
}

RANKFOLD_HD double clean_value(const Recipe& recipe, Index position) {
  const Index row = position / recipe.columns;
  const Index column = position % recipe.columns;
  switch (recipe.kind) {
    case Kind::uniform:
      return draw(recipe.seed, Stream::values, position)
          .uniform(recipe.dtype == DType::float16   ? 11
                   : recipe.dtype == DType::float32 ? 24
                                                    : 53);
    case Kind::normal:
      return draw(recipe.seed, Stream::values, position).normal();
    case Kind::ramp:
      return static_cast<double>(row) + 0.5 * static_cast<double>(column);
    case Kind::clusters:  // the centres ignore the seed, so that a gallery and its probes share them
      return draw(0, Stream::centres, position % (cluster_count * recipe.item_size)).normal();
    case Kind::signals:
      return signal_at(draw(recipe.seed, Stream::rows, row),
                       static_cast<double>(column) / static_cast<double>(recipe.columns));
    case Kind::sphere:
      return point_on_sphere(draw(recipe.seed, Stream::rows, row), column);
    default:
      return point_on_sheet(draw(recipe.seed, Stream::rows, row), column);
  }
}

/// Rounds to the type, and saturates. But for a ramp, an integer type's range stands for -4 to 4.
RANKFOLD_HD std::uint64_t integer_bits(const Recipe& recipe, double value) {
  const int bits = 8 * static_cast<int>(size_of(recipe.dtype));
  const std::uint64_t half = std::uint64_t{1} << (bits - 1);
  const auto half_range = static_cast<double>(half);
  const bool has_sign = !is_unsigned(recipe.dtype);
  if (recipe.kind != Kind::ramp) value = (has_sign ? value : value + 4) * (half_range / 4);
  value = std::rint(value);
  if (value >= (has_sign ? half_range : 2 * half_range)) return has_sign ? half - 1 : ~std::uint64_t{0};
  if (value <= (has_sign ? -half_range : 0)) return has_sign ? half : 0;
  return value < 0 ? static_cast<std::uint64_t>(static_cast<Index>(value)) : static_cast<std::uint64_t>(value);
}

/// The element's bytes, in the low end of the result.
RANKFOLD_HD std::uint64_t element_bits(const Recipe& recipe, Index position) {
  double value = clean_value(recipe, position);
  if (recipe.noise != 0) value += recipe.noise * draw(recipe.seed, Stream::noise, position).normal();
  if (recipe.dtype == DType::float64) return bits_as<std::uint64_t>(value);
  if (recipe.dtype == DType::float32) return bits_as<std::uint32_t>(static_cast<float>(value));
  if (recipe.dtype == DType::float16) return Half::from(static_cast<float>(value)).bits;
  return integer_bits(recipe, value);
}

/// Uniform integers are the generator's own bytes, 16 to a draw. Anything else takes draws for each element.
RANKFOLD_HD Index group_size(const Recipe& recipe) {
  return recipe.kind == Kind::uniform && !is_float(recipe.dtype) ? Index{sizeof(Draw)} / size_of(recipe.dtype) : 1;
}

RANKFOLD_HD Range groups_of(const Recipe& recipe, Range elements) {
  return {elements.begin / group_size(recipe), ceil_div(elements.end, group_size(recipe))};
}

/// Writes those of a group's bytes that fall within `elements`.
RANKFOLD_HD void fill_group(const Recipe& recipe, Index group, Range elements, std::byte* destination) {
  const Index width = size_of(recipe.dtype);
  const Index bytes = group_size(recipe) * width;
  const Draw bits =
      bytes == sizeof(Draw) ? draw(recipe.seed, Stream::values, group) : Draw{element_bits(recipe, group)};
  const Index first = group * bytes - elements.begin * width;
  const Index end = elements.size() * width;
  if (bytes == sizeof(Draw) && first >= 0 && first + bytes <= end) {
    memcpy(destination + first, &bits, sizeof(Draw));
    return;
  }
  for (Index i = first < 0 ? -first : 0; i < bytes && first + i < end; ++i) {
    destination[first + i] = static_cast<std::byte>((i < 8 ? bits.low : bits.high) >> 8 * (i % 8));
  }
}

}  // namespace rankfold::generate
