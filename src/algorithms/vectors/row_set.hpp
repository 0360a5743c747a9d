#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/index.hpp"

namespace rankfold::algorithms {

/// A bit for each row. Unlike std::vector<bool>, it hands out whole words.
class RowSet {
 public:
  /// Of all so many.
  explicit RowSet(Index rows) : words_(rows / word_rows + 2, ~std::uint64_t{0}) {}

  bool contains(Index row) const { return (words_[row / word_rows] >> row % word_rows & 1) != 0; }
  void insert(Index row) { words_[row / word_rows] |= std::uint64_t{1} << row % word_rows; }
  void erase(Index row) { words_[row / word_rows] &= ~(std::uint64_t{1} << row % word_rows); }

  void erase(Range rows) {
    for (Index row = rows.begin; row < rows.end;) {
      const bool is_word = row % word_rows == 0 && row + word_rows <= rows.end;
      is_word ? static_cast<void>(words_[row / word_rows] = 0) : erase(row);
      row += is_word ? word_rows : 1;
    }
  }

  /// Of 1 to 64 rows, the first in the lowest bit.
  std::uint64_t bits(Range rows) const {
    const Index word = rows.begin / word_rows, shift = rows.begin % word_rows;
    const std::uint64_t later = shift > 0 ? words_[word + 1] << (word_rows - shift) : 0;
    return (words_[word] >> shift | later) & ~std::uint64_t{0} >> (word_rows - rows.size());
  }

  /// Becomes a set that differs from it only among these rows.
  void assign(const RowSet& other, Range rows) {
    const Index first = rows.begin / word_rows;
    std::copy_n(other.words_.begin() + first, ceil_div(rows.end, word_rows) - first, words_.begin() + first);
  }

 private:
  static constexpr Index word_rows = 64;

  std::vector<std::uint64_t> words_;
};

}  // namespace rankfold::algorithms
