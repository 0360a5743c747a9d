#include "io/arrays/boxes.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rankfold::io {
namespace {

/// The places in the array of the boxes' elements, in the order of reading.
std::vector<Index> places_of(const Shape& shape, const std::vector<Box>& boxes) {
  std::vector<Index> all;
  for (const Box& box : boxes) {
    std::vector<Index> places{0};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Range indices{box.start.at(axis), box.start.at(axis) + box.extent.at(axis)};
      EXPECT_TRUE(indices.begin >= 0 && !indices.empty() && indices.end <= shape[axis]);
      for (const Index outer : std::exchange(places, {})) {
        for (Index i = indices.begin; i < indices.end; ++i) places.push_back(outer * shape[axis] + i);
      }
    }
    EXPECT_EQ(box.size(), std::ssize(places));
    all.insert(all.end(), places.begin(), places.end());
  }
  return all;
}

TEST(Boxes, HoldThePackedElementsOfAnyPart) {
  std::mt19937_64 random(1);
  const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  for (int trial = 0; trial < 20000; ++trial) {
    Shape shape(below(5));
    for (Index& extent : shape) extent = 1 + below(5);
    const Index size = element_count(shape, "shape");
    const Index stride = element_count({shape.begin() + below(std::ssize(shape) + 1), shape.end()}, "stride");
    Rectangle part{.first = below(size), .pitch = trial % 2 ? stride : 1 + below(size)};
    part.columns = 1 + below(std::min(part.pitch, size - part.first));
    part.rows = 1 + below(1 + (size - part.first - part.columns) / part.pitch);

    std::vector<Index> expected(part.size());
    for (Index i = 0; i < part.size(); ++i) expected[i] = part.run(i / part.columns).begin + i % part.columns;
    const std::vector<Box> boxes = boxes_of(shape, part);
    ASSERT_EQ(places_of(shape, boxes), expected) << "trial " << trial;
    const Index most_for_a_run = std::max<Index>(2 * std::ssize(shape) - 1, 1);
    ASSERT_LE(std::ssize(boxes), most_for_a_run * (part.contiguous() ? 1 : part.rows)) << "trial " << trial;
  }
}

TEST(Boxes, AreOneForAPartThatIsABox) {
  const auto expect_one = [](const Shape& shape, const Rectangle& part, const Shape& start, const Shape& extent) {
    const std::vector<Box> boxes = boxes_of(shape, part);
    ASSERT_EQ(boxes.size(), 1U) << to_string(shape);
    EXPECT_EQ(boxes[0].start, start);
    EXPECT_EQ(boxes[0].extent, extent);
  };
  expect_one({}, Rectangle::of({0, 1}), {}, {});
  expect_one({9, 4, 5}, Rectangle::of({20, 80}), {1, 0, 0}, {3, 4, 5});
  expect_one({9, 7}, {.first = 16, .rows = 5, .columns = 3, .pitch = 7}, {2, 2}, {5, 3});
  expect_one({9, 4, 5}, {.first = 25, .rows = 6, .columns = 10, .pitch = 20}, {1, 1, 0}, {6, 2, 5});
  expect_one({9, 1, 4, 5}, {.first = 21, .rows = 8, .columns = 2, .pitch = 5}, {1, 0, 0, 1}, {2, 1, 4, 2});
}

TEST(Boxes, AreNoneForAnEmptyPart) {
  EXPECT_TRUE(boxes_of({0, 3}, {}).empty());
  EXPECT_TRUE(boxes_of({4, 3}, {.first = 2, .rows = 3, .columns = 0, .pitch = 3}).empty());
  EXPECT_TRUE(boxes_of({4, 3}, {.first = 2, .rows = 0, .columns = 1, .pitch = 3}).empty());
}

}  // namespace
}  // namespace rankfold::io
