#pragma once

#include <cstring>
#include <functional>
#include <string>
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

  Range share(Index count) const { return balanced_part(count, size, rank); }

  /// Collective. Scans this rank's share of a file's pieces, on its threads. Every rank meets the InputError of the
  /// first faulty piece for itself, since the caller may try the file another way.
  void scan(const std::string& file, Index pieces, const std::function<void(Index piece, int thread)>& scan_one) const;

  /// The same, and every rank gets what each piece gave.
  template <class Scan>
  auto gather(const std::string& file, Index pieces, const Scan& scan_one) const {
    const Range own = share(pieces);
    std::vector<decltype(scan_one(Index{}))> found(own.size());
    scan(file, pieces, [&](Index piece, int) {
      const auto result = scan_one(piece);
      if (piece >= own.begin && piece < own.end) found[piece - own.begin] = result;
    });
    return join_values(found);
  }
};

}  // namespace rankfold::io
