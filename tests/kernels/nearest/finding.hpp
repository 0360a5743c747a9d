#pragma once

// Runs the kernels as a job would, and holds their matches to others.

#include <algorithm>
#include <cstring>

#include "clouds.hpp"
#include "kernels/nearest/nearest.hpp"
#include "support/devices.hpp"

namespace rankfold::nearest {

/// Memory for one call, filled with junk.
struct Memory {
  Buffer<std::byte> kept, work;

  Memory(const Device& device, Footprint footprint) : kept(device, footprint.kept), work(device, footprint.work) {
    device.set_bytes(kept.data(), 0x5a, kept.bytes());
    device.set_bytes(work.data(), 0x5a, work.bytes());
  }
};

template <class T>
struct Question {
  T max_distance = infinity<T>;
  int top = 1;
  bool excludes_self = false;
  int corners = 1;
};

/// Searches the pieces of the reference in turn, each through its own tree. With no pieces, it is one.
template <class T>
Buffer<Match<T>> find(const Device& device, const Cloud<T>& queries, const Cloud<T>& reference,
                      const Question<T>& question = {}, std::vector<Range> pieces = {}) {
  const int corners = question.corners;
  if (pieces.empty()) pieces = {{0, std::ssize(reference) / corners}};
  const Buffer<Vector<T>> query_rows(device, queries), reference_rows(device, reference);
  const Index count = query_rows.size();
  Buffer<Match<T>> matches(device, count * question.top);
  dispatch(device, [&](const auto& on) {
    clear(on, matches.data(), matches.size());
    Memory order(on, tree::queries_footprint<T>(on, count));
    const auto ordered =
        order_queries(on, Rows<T>{query_rows.data(), dtype_of<T>, count}, Scratch(order.kept), Scratch(order.work));
    for (const Range piece : pieces) {
      Memory memory(on, target_footprint<T>(on, piece.size(), corners));
      const Rows<T> rows{
          reference_rows.data() + piece.begin * corners, dtype_of<T>, piece.size(), 3 * corners, 1, corners};
      const auto target = build_target(on, rows, Scratch(memory.kept), Scratch(memory.work));
      Memory heaps(on, {0, search_work_bytes<T>(on, count, question.top)});
      const Limits<T> limits{greatest_square_within(question.max_distance), {piece.begin}, question.excludes_self};
      search(on, target, ordered, {limits, matches.data(), question.top, pieces.size() > 1}, Scratch(heaps.work));
      on.synchronize();
    }
  });
  return matches;
}

/// Every point within reach of a query, by index.
template <class T>
std::vector<Match<T>> all_within(const Cloud<T>& queries, std::size_t query, const Cloud<T>& reference,
                                 const Question<T>& question) {
  std::vector<Match<T>> matches;
  for (std::size_t j = 0; j < reference.size(); ++j) {
    const Vector<T> d = queries[query] - reference[j];
    const T squared = std::fma(d.z, d.z, std::fma(d.y, d.y, d.x * d.x));
    const bool counts = squared < infinity<T> && std::sqrt(squared) <= question.max_distance;
    if (counts && !(question.excludes_self && j == query)) matches.push_back({squared, d, static_cast<Index>(j)});
  }
  return matches;
}

template <class T>
std::vector<Match<T>> brute_force(const Cloud<T>& queries, const Cloud<T>& reference,
                                  const Question<T>& question = {}) {
  std::vector<Match<T>> lists(queries.size() * question.top, Match<T>::none());
  for (std::size_t i = 0; i < queries.size(); ++i) {
    const std::vector<Match<T>> matches = all_within(queries, i, reference, question);
    const auto list = lists.begin() + i * question.top;
    std::partial_sort_copy(matches.begin(), matches.end(), list, list + question.top, [](const auto& a, const auto& b) {
      return std::pair(a.squared, a.index) < std::pair(b.squared, b.index);
    });
  }
  return lists;
}

template <class T>
void expect_equal(const Buffer<Match<T>>& found, const std::vector<Match<T>>& expected) {
  const std::vector<Match<T>> actual = found.download();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what is promised
    ASSERT_EQ(std::memcmp(&actual[i], &expected[i], sizeof(Match<T>)), 0)
        << "match " << i << " in float" << 8 * sizeof(T) << ": index " << actual[i].index << " at " << actual[i].squared
        << ", not " << expected[i].index << " at " << expected[i].squared;
  }
}

/// Some of the reference's points, and others at every distance from them.
template <class T>
Cloud<T> queries_around(const Cloud<T>& reference, int count) {
  Cloud<T> queries;
  Dice dice(3);
  for (int i = 0; i < count; ++i) {
    const Vector<T> point = reference[i];
    const T size = (point - reference[i + 1]).largest();
    const Vector<T> away = rounded<T>(dice.direction());
    queries.insert(queries.end(), {point, point + away * size, away, away * 1000, away * T{1e9}});
  }
  return queries;
}

}  // namespace rankfold::nearest
