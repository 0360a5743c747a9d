// An array's elements in another order.

#include <algorithm>
#include <cstring>

#include "io/arrays/views.hpp"

namespace rankfold::io {
namespace {

constexpr Index least_box_bytes = 4 * mebibyte;

class RearrangedSource final : public Source {
 public:
  RearrangedSource(std::shared_ptr<const Source> stored, std::vector<Index> order, const Shape& shape)
      : Source(stored->name(), stored->dtype(), shape), stored_(std::move(stored)), order_(std::move(order)) {}

  void read(Range elements, std::byte* destination) const override {
    read_rectangle(Rectangle::of(elements), destination);
  }

  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    for (const Box& box : boxes_of(shape(), part))
      read_box(box, std::exchange(destination, destination + box.size() * size_of(dtype())));
  }

  void read_box(const Box& box, std::byte* destination) const override {
    const Box own = stored_box(box, order_, stored_->shape().size());
    const Index width = size_of(dtype());
    std::vector<std::byte> values(own.size() * width);
    stored_->read_box(own, values.data());
    copy(box.extent, strides_along(order_, strides_of(own.extent)), 0, values.data(), destination);
  }

  std::vector<std::string> notices() const override { return stored_->notices(); }
  bool needs_calling_thread() const override { return stored_->needs_calling_thread(); }

 private:
  void copy(const Shape& extent, const Shape& strides, std::size_t axis, const std::byte* from, std::byte*& to) const {
    const Index width = size_of(dtype());
    if (axis == extent.size()) {
      to = std::copy_n(from, width, to);
      return;
    }
    for (Index i = 0; i < extent[axis]; ++i) copy(extent, strides, axis + 1, from + i * strides[axis] * width, to);
  }

  std::shared_ptr<const Source> stored_;
  std::vector<Index> order_;
};

class BoxByBoxSource final : public Source {
 public:
  BoxByBoxSource(std::shared_ptr<const Source> stored, const Shape& chunk, Index width)
      : Source(stored->name(), stored->dtype(), {stored->size()}),
        stored_(std::move(stored)),
        grid_(BoxGrid::of(stored_->shape(), chunk, least_box_bytes / width)) {}

  void read(Range elements, std::byte* destination) const override {
    const Index width = size_of(dtype());
    while (!elements.empty()) {
      if (elements.begin < held_.begin || elements.begin >= held_.end) {
        const auto [box, before] = grid_.locate(elements.begin);
        held_ = {};
        values_.resize(box.size() * width);
        stored_->read_box(box, values_.data());
        held_ = {before, before + box.size()};
      }
      const Range some = elements.within(held_);
      destination = std::copy_n(&values_[(some.begin - held_.begin) * width], some.size() * width, destination);
      elements.begin = some.end;
    }
  }

  /// So the reads come in order, and the last box is the only one worth keeping.
  bool needs_calling_thread() const override { return true; }

 private:
  std::shared_ptr<const Source> stored_;
  BoxGrid grid_;
  mutable Range held_;
  mutable std::vector<std::byte> values_;
};

}  // namespace

Box stored_box(const Box& box, const std::vector<Index>& order, std::size_t stored_axes) {
  Box own{Shape(stored_axes), Shape(stored_axes, 1)};
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    if (order[axis] < 0) continue;
    own.start[order[axis]] = box.start[axis];
    own.extent[order[axis]] = box.extent[axis];
  }
  return own;
}

Shape strides_along(const std::vector<Index>& order, const Shape& stored_strides) {
  Shape strides(order.size());
  std::ranges::transform(order, strides.begin(), [&](Index axis) { return axis < 0 ? 0 : stored_strides[axis]; });
  return strides;
}

std::unique_ptr<Source> rearranged(std::shared_ptr<const Source> stored, std::vector<Index> order, const Shape& shape) {
  return std::make_unique<RearrangedSource>(std::move(stored), std::move(order), shape);
}

std::unique_ptr<Source> chunk_by_chunk(std::shared_ptr<const Source> stored, const Source& model) {
  return std::make_unique<BoxByBoxSource>(std::move(stored), model.chunk(), size_of(model.dtype()));
}

}  // namespace rankfold::io
