#pragma once

// Sorts integers in vector registers. Comparisons whose outcome cannot be foreseen are what a sort's time goes to, and
// a network has none.
//
// Method: Batcher's bitonic sort, in the form whose every step ascends, which takes any number of registers.

#include <cstdint>
#include <span>

#include "core/cpu/registers.hpp"

namespace rankfold::topk {

template <Isa isa>
class SortingNetwork {
 public:
  static constexpr std::size_t width = width_of<std::int64_t, isa>;

  /// There must be a multiple of `width`.
  static void sort(std::span<std::int64_t> keys) {
    using Stored [[gnu::vector_size(sizeof(Vector)), gnu::may_alias, gnu::aligned(8)]] = std::int64_t;
    Stored* vectors = reinterpret_cast<Stored*>(keys.data());  // auto would drop the attributes
    const std::size_t count = keys.size() / width;
    for (std::size_t i = 0; i < count; ++i) vectors[i] = sorted<width>(vectors[i]);
    for (std::size_t run = 1; run < count; run *= 2) {
      for (std::size_t high = run; high < count; high = (high + 1) | run) {
        const std::size_t low = high ^ (2 * run - 1);
        const Vector a = vectors[low], b = partners<width - 1>(vectors[high], lanes);
        vectors[low] = lesser(a, b);
        vectors[high] = partners<width - 1>(greater(a, b), lanes);
      }
      for (std::size_t gap = run / 2; gap > 0; gap /= 2) {
        for (std::size_t high = gap; high < count; high = (high + 1) | gap) {
          const Vector a = vectors[high - gap], b = vectors[high];
          vectors[high - gap] = lesser(a, b);
          vectors[high] = greater(a, b);
        }
      }
      for (std::size_t i = 0; i < count; ++i) vectors[i] = merged<width / 2>(vectors[i]);
    }
  }

 private:
  using Vector = Register<std::int64_t, width>;
  static constexpr auto lanes = std::make_index_sequence<width>();

  static Vector lesser(const Vector& a, const Vector& b) { return a < b ? a : b; }
  static Vector greater(const Vector& a, const Vector& b) { return a > b ? a : b; }

  template <std::size_t flipped, std::size_t... j>
  static Vector partners(const Vector& keys, std::index_sequence<j...> /*lanes*/) {
    return __builtin_shufflevector(keys, keys, (j ^ flipped)...);
  }

  /// Orders each two lanes whose numbers differ in these bits.
  template <std::size_t flipped, std::size_t... j>
  static Vector ordered(const Vector& keys, std::index_sequence<j...> all) {
    const Vector others = partners<flipped>(keys, all);
    return __builtin_shufflevector(lesser(keys, others), greater(keys, others), (j < (j ^ flipped) ? j : width + j)...);
  }

  template <std::size_t gap>
  static Vector merged(const Vector& keys) {
    if constexpr (gap > 0) return merged<gap / 2>(ordered<gap>(keys, lanes));
    return keys;
  }

  template <std::size_t run>
  static Vector sorted(const Vector& keys) {
    if constexpr (run > 1) return merged<run / 4>(ordered<run - 1>(sorted<run / 2>(keys), lanes));
    return keys;
  }
};

}  // namespace rankfold::topk
