#pragma once

// Brings a box of the data to the kernels as a list for each cell, with each label's places together.

#include "algorithms/stats/reduction.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::algorithms {

class Slices {
 public:
  Slices(Job& job, const Reduction& reduction, const io::Source& data)
      : job_(job), reduction_(reduction), data_(data) {}

  /// The most that it holds for a box of so many.
  static Index bytes(const Reduction& reduction, Index cells, Index places);

  void load(const io::Box& cells, const io::Box& places);

  stats::Lists values, weights;
  /// Those of the labels that the box has, in order.
  std::vector<stats::Segment> segments;
  Buffer<stats::Segment> pieces;

 private:
  struct Room {
    Buffer<std::byte> stored, lists;
  };

  void arrange(const io::Box& places);
  stats::Lists lists_of(const io::Source& source, const std::vector<Index>& order, const io::Box& box, Room& room);

  Job& job_;
  const Reduction& reduction_;
  const io::Source& data_;
  std::optional<io::Box> arranged_;
  Buffer<Index> order_, cell_offsets_, place_offsets_;
  Room for_values_, for_weights_;
};

}  // namespace rankfold::algorithms
