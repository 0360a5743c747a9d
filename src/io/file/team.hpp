#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "core/index.hpp"

namespace rankfold::io {

/// The ranks that scan or convert a file together.
struct Team {
  int rank = 0;
  int size = 1;
  int threads = 1;
  /// Collective. The ranks' lists, one after another.
  std::function<std::vector<Index>(const std::vector<Index>&)> join = [](const std::vector<Index>& own) { return own; };

  /// The same for plain values.
  template <class T>
  requires(std::is_trivially_copyable_v<T> &&
           sizeof(T) % sizeof(Index) == 0) std::vector<T> join_values(const std::vector<T>& own)
  const {
    if (size == 1) return own;
    std::vector<Index> words(own.size() * (sizeof(T) / sizeof(Index)));
    if (!own.empty()) std::memcpy(words.data(), own.data(), own.size() * sizeof(T));
    words = join(words);
    std::vector<T> all(words.size() / (sizeof(T) / sizeof(Index)));
    if (!all.empty()) std::memcpy(static_cast<void*>(all.data()), words.data(), all.size() * sizeof(T));
    return all;
  }
};

}  // namespace rankfold::io
