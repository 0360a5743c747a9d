#include <algorithm>

#include "io/arrays/converted.hpp"
#include "io/conventions/conventions.hpp"
#include "io/hdf5/chunks.hpp"

namespace rankfold::io {
namespace {

template <class Item>
std::vector<Item> in_order(const std::vector<Item>& items, const std::vector<Index>& order) {
  std::vector<Item> ordered(order.size());
  std::ranges::transform(order, ordered.begin(), [&](Index position) { return items[position]; });
  return ordered;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Calls `visit` with the offset of each place in the first `axes` of a box, in C order.
template <class Visit>
void for_each_offset(const Shape& extent, const Shape& strides, std::size_t axes, const Visit& visit,
                     std::size_t axis = 0, Index offset = 0) {
  if (axis == axes) return visit(offset);
  for (Index i = 0; i < extent[axis]; ++i)
    for_each_offset(extent, strides, axes, visit, axis + 1, offset + i * strides[axis]);
}

/// Its axis i is the stored one's `order[i]`. There are at least two.
class PermutedSource final : public BoxSource {
 public:
  PermutedSource(std::unique_ptr<Source> stored, const std::vector<Index>& order)
      : BoxSource(stored->name(), stored->dtype(), in_order(stored->shape(), order)),
        stored_(std::move(stored)),
        order_(order) {}

  std::vector<std::string> notices() const override { return stored_->notices(); }
  bool needs_calling_thread() const override { return stored_->needs_calling_thread(); }

 private:
  void read_box(const Box& box, std::byte* destination) const override {
    const std::size_t axes = order_.size();
    const Index width = size_of(dtype());
    const Shape strides = strides_of(stored_->shape());
    Shape extent(axes);
    Index first = 0;
    for (std::size_t axis = 0; axis < axes; ++axis) {
      extent[order_[axis]] = box.extent[axis];
      first += box.start[axis] * strides[order_[axis]];
    }
    // The last axes make one run as far as they are whole.
    std::size_t inner = axes - 1;
    while (inner > 1 && extent[inner] == stored_->shape()[inner]) --inner;
    std::vector<std::byte> as_stored(box.size() * width);
    std::byte* next = as_stored.data();
    for_each_offset(extent, strides, inner - 1, [&](Index offset) {
      const Rectangle part{first + offset, extent[inner - 1], extent[inner] * strides[inner], strides[inner - 1]};
      stored_->read_rectangle(part, std::exchange(next, next + part.size() * width));
    });
    for_each_offset(box.extent, in_order(strides_of(extent), order_), axes,
                    [&](Index offset) { destination = std::copy_n(&as_stored[offset * width], width, destination); });
  }

  std::unique_ptr<Source> stored_;
  std::vector<Index> order_;
};

std::unique_ptr<Source> counted_from(std::unique_ptr<Source> times, const TimeUnits& own, const TimeUnits& wanted) {
  const DType dtype = times->dtype();
  return visit(dtype, [&]<class T>(T) {
    return converted<T>(std::move(times), [own, wanted](T count) {
      using Exact = std::conditional_t<std::is_integral_v<T>, long double, double>;
      return static_cast<double>((static_cast<Exact>(count) * own.step + (own.epoch - wanted.epoch)) / wanted.step);
    });
  });
}

/// The two differ only before October 1582, which their epochs have allowed for.
bool count_alike(const std::string& first, const std::string& second) {
  const auto is_civil = [](const std::string& name) { return name == "standard" || name == "proleptic_gregorian"; };
  return first == second || (is_civil(first) && is_civil(second));
}

}  // namespace

std::unique_ptr<Source> arranged(std::unique_ptr<Source> source, const ReadOptions& options) {
  source->meaning().is_ignored = options.ignore_metadata;
  if (!options.like || options.ignore_metadata) return source;
  const Meaning& like = *options.like;
  Meaning meaning = source->meaning();
  const auto order = order_of(like.axis_names(), meaning.axis_names());
  if (order && !std::ranges::is_sorted(*order)) {
    source = std::make_unique<PermutedSource>(std::move(source), *order);
    meaning.axes = in_order(meaning.axes, *order);
    meaning.is_rearranged = true;
  }
  const auto own = TimeUnits::of(meaning.units, meaning.calendar), wanted = TimeUnits::of(like.units, like.calendar);
  if (own && wanted && count_alike(meaning.calendar, like.calendar) && !options.stored) {
    if (own->step != wanted->step || own->epoch != wanted->epoch) {
      source = counted_from(std::move(source), *own, *wanted);
      meaning.is_rearranged = meaning.is_widened = true;
    }
    meaning.units = like.units;
    meaning.calendar = like.calendar;
  }
  source->meaning() = std::move(meaning);
  return source;
}

}  // namespace rankfold::io
