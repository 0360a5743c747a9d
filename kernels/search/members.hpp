#pragma once

// The rows of a tile that take part in a filtered search. They are listed and sorted where the rows are, since a host
// that did it for a GPU would take longer than the search.

#include <functional>

#include "kernels/search/rows.hpp"
#include "kernels/search/search.hpp"

namespace rankfold::search {

/// Gives a bit for each of up to 64 rows, by their numbers in the whole input, that is set if the row takes part.
/// Without one, all do.
using Filter = std::function<std::uint64_t(Range rows)>;
inline constexpr Index filter_rows = 64;

/// A filter's bits, and the members before them.
struct MemberWord {
  std::uint64_t bits;
  Index before;
};

/// A step for each word.
struct ListMembers {
  const MemberWord* words;
  Index first_row;
  Index* numbers;

  RANKFOLD_HD void operator()(Index word) const {
    Index* next = numbers + words[word].before;
    Index row = first_row + word * filter_rows;
    for (std::uint64_t bits = words[word].bits; bits != 0; bits >>= 1, ++row) {
      if (bits & 1) *next++ = row;
    }
  }
};

/// A label, and the places that have it.
struct LabelRun {
  Index label;
  Range places;
};

/// Sorts the numbers of some rows, at least one, stably by their labels. Returns each label's run, in order.
std::vector<LabelRun> sort_by_label(const Cpu& cpu, topk::Labels labels, std::span<Index> numbers, Scratch scratch);
std::vector<LabelRun> sort_by_label(const Gpu& gpu, topk::Labels labels, std::span<Index> numbers, Scratch scratch);
inline Index label_sorting_bytes(const Cpu& /*cpu*/, Index /*rows*/) { return 0; }
Index label_sorting_bytes(const Gpu& gpu, Index rows);

/// By number, and as if they all had one label, until they are sorted.
class Members {
 public:
  /// `room` is device memory for a number of each row.
  Members(const Device& device, const Vectors& vectors, const Filter& filter, Index* room);

  void sort(Scratch scratch);
  Index size() const { return std::ssize(numbers_); }
  const LabelRun& run_at(Index place) const;
  /// The places of the labels from `first` to `last`.
  Range with_labels(Index first, Index last) const;
  Vectors packed(Range places, Index dims, Scratch& memory) const;

 private:
  const Device& device_;
  Vectors vectors_;
  std::span<Index> numbers_;
  std::vector<LabelRun> runs_;
};

}  // namespace rankfold::search
