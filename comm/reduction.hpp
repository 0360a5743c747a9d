#pragma once

#include <cstddef>
#include <functional>
#include <variant>

namespace rankfold::comm {

/// On signed 64-bit integers, element by element. Sums wrap.
enum class Reduction { sum, min, max };

/// Merges one whole state into another, both in device memory.
using Combine = std::function<void(std::byte* into, const std::byte* from)>;

/// Only exact merges, whose order does not matter, keep the output the same for any number of ranks.
using Merge = std::variant<Reduction, Combine>;

}  // namespace rankfold::comm
