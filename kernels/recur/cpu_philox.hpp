#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace rankfold::recur {

/// Adds the increments numbered `values` of a chain's random stream to sums[0], sums[1] and so on.
void add_random_increments(std::uint64_t seed, Index chain, Range values, std::uint64_t* sums);

}  // namespace rankfold::recur
