#include "algorithms/stats/slices.hpp"

#include <algorithm>
#include <numeric>

#include "algorithms/distributor.hpp"
#include "io/arrays/views.hpp"

namespace rankfold::algorithms {
namespace {

template <class T>
T* with_room(Buffer<T>& buffer, const Device& device, Index size) {
  if (buffer.size() < size) {
    buffer = {};
    buffer = {device, size};
  }
  return buffer.data();
}

stats::Strides strides_on(const std::vector<Index>& axes, const io::Box& box, const Shape& steps) {
  stats::Strides strides;
  for (const Index axis : axes) strides.add(box.extent[axis], steps[axis]);
  return strides;
}

}  // namespace

Index Slices::bytes(const Reduction& reduction, Index cells, Index places) {
  const Index width =
      size_of(reduction.data->dtype()) + (reduction.weights.source ? size_of(reduction.weights.source->dtype()) : 0);
  return 2 * cells * places * width + (cells + places * (reduction.by ? 6 : 2)) * Index{sizeof(Index)};
}

void Slices::arrange(const io::Box& places) {
  if (arranged_ && arranged_->extent == places.extent && (!reduction_.by || arranged_->start == places.start)) return;
  arranged_ = places;
  segments = {{0, 0, places.size()}};
  if (reduction_.by) {
    const std::vector<Index> labels = reduction_.read_labels(job_, {places.start[0], places.start[0] + places.size()});
    std::vector<Index> order(labels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index place) { return labels[place]; });
    segments.clear();
    for (Index i = 0; i < std::ssize(order); ++i) {
      if (i == 0 || labels[order[i]] != labels[order[i - 1]]) {
        const auto found = std::ranges::lower_bound(reduction_.labels, labels[order[i]]);
        if (found == reduction_.labels.end()) io::reject_changed_file(reduction_.by->name());
        segments.push_back({found - reduction_.labels.begin(), i, 0});
      }
      ++segments.back().count;
    }
    order_ = {job_.device(), order};
  }
  std::vector<stats::Segment> cut;
  for (const auto [label, begin, count] : segments) {
    for (Index done = 0; done < count; done += stats::most_piece_values)
      cut.push_back({label, begin + done, std::min<Index>(stats::most_piece_values, count - done)});
  }
  pieces = {job_.device(), cut};
}

stats::Lists Slices::lists_of(const io::Source& source, const std::vector<Index>& order, const io::Box& box,
                              Room& room) {
  const Device& device = job_.device();
  const Index width = size_of(source.dtype());
  const io::Box own = io::stored_box(box, order, source.shape().size());
  const bool stays = source.is_on(device);
  const Shape strides = io::strides_of(stays ? source.shape() : own.extent), steps = io::strides_along(order, strides);
  std::byte* first = stays
                         ? source.memory()->data + std::inner_product(strides.begin(), strides.end(), own.start.begin(),
                                                                      -source.memory()->held.first) *
                                                       width
                         : with_room(room.stored, device, own.size() * width);
  if (!stays) job_.read(source, own, first);

  const stats::Strides of_cells = strides_on(reduction_.kept_axes, box, steps),
                       of_places = strides_on(reduction_.reduced_axes, box, steps);
  if (!reduction_.by && of_places.is_packed() && of_cells.axes <= 1)
    return {{first, source.dtype()}, of_cells.steps[0]};
  const Index places = arranged_->size(), cells = box.size() / places;
  take_steps(job_, cells, stats::FindOffsets{of_cells, nullptr, with_room(cell_offsets_, device, cells)});
  take_steps(job_, places, stats::FindOffsets{of_places, order_.data(), with_room(place_offsets_, device, places)});
  const bool is_turned = of_cells.axes > 0 && (of_places.axes == 0 ||
                                               of_cells.steps[of_cells.axes - 1] < of_places.steps[of_places.axes - 1]);
  // Quantiles read their lists several times.
  if (reduction_.shares.empty() && !reduction_.weights.source &&
      stats::adds_in_place(device, source.dtype(), is_turned))
    return {{first, source.dtype()}, 0, cell_offsets_.data(), place_offsets_.data(), is_turned};
  const stats::Gathering job{{first, source.dtype()},
                             cell_offsets_.data(),
                             place_offsets_.data(),
                             cells,
                             places,
                             with_room(room.lists, device, box.size() * width)};
  dispatch(device, [&](const auto& on) { stats::gather(on, job); });
  return {{job.lists, source.dtype()}, places};
}

void Slices::load(const io::Box& cells, const io::Box& places) {
  arrange(places);
  const io::Box box = reduction_.joined(cells, places);
  values = {{nullptr, data_.dtype()}};
  if (box.size() == 0) return;
  std::vector<Index> as_they_are(box.extent.size());
  std::iota(as_they_are.begin(), as_they_are.end(), 0);
  values = lists_of(data_, as_they_are, box, for_values_);
  if (const Broadcast& given = reduction_.weights; given.source)
    weights = lists_of(*given.source, given.order, box, for_weights_);
}

}  // namespace rankfold::algorithms
