#include "core/shape.hpp"

#include <array>

#include "core/error.hpp"

namespace rankfold {

Index element_count(const Shape& shape, std::string_view owner) {
  // Zero extents are left out of the check, so that any product of some of the extents is safe too.
  Index product = 1;
  bool empty = false;
  for (const Index extent : shape) {
    if (extent < 0) throw InputError("{}: the shape {} has a negative extent", owner, to_string(shape));
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, extent, &product) || product >= element_limit) {
      throw InputError("{}: the shape {} is too large", owner, to_string(shape));
    }
  }
  return empty ? 0 : product;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return fmt::format("({}{})", text, shape.size() == 1 ? "," : "");
}

std::string format_bytes(Index bytes) {
  if (bytes < kibibyte) return fmt::format("{} bytes", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  double scaled = static_cast<double>(bytes) / kibibyte;
  for (; scaled >= kibibyte; ++unit) scaled /= kibibyte;
  return fmt::format("{:.1f} {}", scaled, units[unit]);
}

}  // namespace rankfold
