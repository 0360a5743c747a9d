#include "io/arrays/boxes.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace rankfold::io {
namespace {

/// Each box is as large as its start allows.
std::vector<Box> boxes_of_range(std::span<const Index> shape, Range elements) {
  std::vector<Box> boxes;
  for (Index next = elements.begin; next < elements.end; next += boxes.back().size()) {
    Box box{Shape(shape.size()), Shape(shape.size(), 1)};
    Index rest = next;
    bool growing = true;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      box.start[axis] = rest % shape[axis];
      if (!growing) continue;
      box.extent[axis] = std::min(shape[axis] - box.start[axis], (elements.end - next) / box.size());
      growing = box.extent[axis] == shape[axis];
    }
    boxes.push_back(std::move(box));
  }
  return boxes;
}

/// Where every run is the same box of the last axes, the runs are a range of the first axes. Otherwise no boxes.
std::vector<Box> boxes_across_runs(std::span<const Index> shape, const Rectangle& part) {
  std::size_t split = shape.size();
  Index stride = 1;
  while (split > 0 && stride < part.pitch) stride *= shape[--split];
  if (stride != part.pitch || part.first % stride + part.columns > stride) return {};

  const Index first_column = part.first % stride;
  const std::vector<Box> run = boxes_of_range(shape.subspan(split), {first_column, first_column + part.columns});
  if (run.size() != 1) return {};

  const Index first_row = part.first / stride;
  std::vector<Box> boxes = boxes_of_range(shape.first(split), {first_row, first_row + part.rows});
  for (Box& box : boxes) {
    box.start.insert(box.start.end(), run[0].start.begin(), run[0].start.end());
    box.extent.insert(box.extent.end(), run[0].extent.begin(), run[0].extent.end());
  }
  return boxes;
}

}  // namespace

Index Box::size() const { return std::accumulate(extent.begin(), extent.end(), Index{1}, std::multiplies()); }

std::vector<Box> boxes_of(const Shape& shape, const Rectangle& part) {
  if (part.size() == 0) return {};
  if (part.contiguous()) return boxes_of_range(shape, {part.first, part.first + part.size()});
  std::vector<Box> boxes = boxes_across_runs(shape, part);
  if (!boxes.empty()) return boxes;
  for (Index row = 0; row < part.rows; ++row) {
    std::ranges::move(boxes_of_range(shape, part.run(row)), std::back_inserter(boxes));
  }
  return boxes;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

void for_each_rectangle(const Shape& shape, const Box& box, const std::function<void(const Rectangle&, Index)>& take) {
  const Shape strides = strides_of(shape);
  Rectangle part{std::inner_product(strides.begin(), strides.end(), box.start.begin(), Index{0}), 1, 1, 1};
  // The last axes make one run as far as they are whole, and the next ones its repeats likewise.
  std::size_t axis = shape.size();
  for (Index* count : {&part.columns, &part.rows}) {
    while (count == &part.rows && axis > 0 && box.extent[axis - 1] == 1) --axis;
    part.pitch = axis > 0 ? strides[axis - 1] : part.columns;
    for (bool is_whole = true; is_whole && axis > 0; is_whole = box.extent[axis] == shape[axis])
      *count *= box.extent[--axis];
  }
  for (Index done = 0; done < box.size(); done += part.size()) {
    Rectangle next = part;
    Index rest = done / part.size();
    for (std::size_t outer = axis; outer-- > 0; rest /= box.extent[outer])
      next.first += rest % box.extent[outer] * strides[outer];
    take(next, done);
  }
}

BoxGrid BoxGrid::of(const Shape& shape, Shape unit, Index most) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    unit[axis] = std::max<Index>(std::min(unit[axis], shape[axis]), 1);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const Index fitting = most / (Box{{}, unit}.size() / unit[axis]);
    unit[axis] = std::max(unit[axis], fitting >= shape[axis] ? shape[axis] : fitting - fitting % unit[axis]);
    if (unit[axis] < shape[axis]) break;
  }
  return {shape, std::move(unit)};
}

Index BoxGrid::count() const {
  return std::inner_product(shape.begin(), shape.end(), extent.begin(), Index{1}, std::multiplies(), ceil_div);
}

Box BoxGrid::operator[](Index number) const {
  Box box{extent, extent};
  for (std::size_t axis = shape.size(); axis-- > 0; number /= ceil_div(shape[axis], extent[axis])) {
    box.start[axis] = number % ceil_div(shape[axis], extent[axis]) * extent[axis];
    box.extent[axis] = std::min(extent[axis], shape[axis] - box.start[axis]);
  }
  return box;
}

std::pair<Box, Index> BoxGrid::locate(Index element) const {
  Box box{shape, shape};
  Index before = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index layer = box.size() / shape[axis];
    box.start[axis] = (element - before) / layer / extent[axis] * extent[axis];
    box.extent[axis] = std::min(extent[axis], shape[axis] - box.start[axis]);
    before += box.start[axis] * layer;
  }
  return {box, before};
}

}  // namespace rankfold::io
