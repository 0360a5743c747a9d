#pragma once

// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011). It is written out here
// so that the same rounds run on vectors of counters.

#include <array>
#include <cstdint>

#include "core/index.hpp"

namespace rankfold {

inline constexpr int philox_words = 4;

template <class Word>
using PhiloxBlock = std::array<Word, philox_words>;

template <class Word>
struct WideProduct {
  Word high;
  Word low;
};

/// `multiply(Word, std::uint32_t)` gives a WideProduct. Only the low 32 bits of a Word, or of its elements, count.
template <class Word, class Multiply>
RANKFOLD_HD PhiloxBlock<Word> philox_rounds(PhiloxBlock<Word> block, std::uint64_t key, Multiply multiply) {
  auto low_key = static_cast<std::uint32_t>(key);
  auto high_key = static_cast<std::uint32_t>(key >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const WideProduct<Word> first = multiply(block[0], 0xd2511f53U);
    const WideProduct<Word> second = multiply(block[2], 0xcd9e8d57U);
    block = {second.high ^ (block[1] ^ low_key), second.low, first.high ^ (block[3] ^ high_key), first.low};
    low_key += 0x9e3779b9U;
    high_key += 0xbb67ae85U;
  }
  return block;
}

/// Words 4 * block to 4 * block + 3 of one of a seed's random streams.
RANKFOLD_HD PhiloxBlock<std::uint32_t> philox(std::uint64_t block, std::uint64_t stream, std::uint64_t seed) {
  const auto split = [](std::uint64_t value) {
    return WideProduct<std::uint32_t>{static_cast<std::uint32_t>(value >> 32), static_cast<std::uint32_t>(value)};
  };
  return philox_rounds<std::uint32_t>({split(block).low, split(block).high, split(stream).low, split(stream).high},
                                      seed, [=](std::uint64_t a, std::uint64_t b) { return split(a * b); });
}

}  // namespace rankfold
