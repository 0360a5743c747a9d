#pragma once

#include "kernels/nearest/nearest.hpp"

namespace rankfold::nearest {

/// The longest lists that lanes hold in registers.
inline constexpr int most_packet_places = 128;

/// Finds the lists of most queries, and returns the others, which lie in `work`.
template <class T>
Queries<T> search_in_packets(const Gpu& gpu, const Target<T>& target, const Queries<T>& queries,
                             const Matching<T>& matching, Scratch& work);

template <class T>
struct HardQueries {
  HardQueries(Index queries, Scratch& work) : count(work.take<Index>(1)), points(work.take<Point<T>>(queries)) {}

  Index* count;
  Point<T>* points;
};

}  // namespace rankfold::nearest
