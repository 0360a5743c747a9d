#include "algorithms/stats/reduction.hpp"

#include <algorithm>
#include <map>

#include "algorithms/labels.hpp"
#include "io/sets/file_set.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index labels_per_read = 16 * kibibyte;

Shape picked(const Shape& extents, const std::vector<Index>& axes) {
  Shape some(axes.size());
  std::ranges::transform(axes, some.begin(), [&](Index axis) { return extents[axis]; });
  return some;
}

/// Files join along an axis of time whose coordinates go on from each to the next, and otherwise along their first. On
/// the other axes their coordinates must agree.
std::size_t joint_of(const io::SourceFiles& files) {
  std::vector<const io::Member*> filled;
  for (const io::Member& member : files.members) {
    if (member.row_count() > 0) filled.push_back(&member);
  }
  if (filled.size() < 2 || files.options.ignore_metadata) return 0;
  const std::vector<io::Axis>&first = filled[0]->meaning->axes, &second = filled[1]->meaning->axes;
  std::size_t joint = 0;
  for (std::size_t axis = std::min(first.size(), second.size()); axis-- > 0;) {
    const bool is_time = first[axis].timeliness != io::Axis::Timeliness::none;
    if (is_time && first[axis].has_coordinates() && second[axis].first > first[axis].last) joint = axis;
  }
  for (const io::Member* member : filled) {
    if (const auto difference = io::compare_coordinates(*filled[0]->meaning, *member->meaning, joint))
      difference->reject(filled[0]->path, member->path);
  }
  return joint;
}

}  // namespace

Reduction::Reduction(Job& job, const Input& input, const StatsOptions& options)
    : shares(options.weights ? std::vector<double>() : options.quantiles) {
  io::ReadOptions reading{.coordinates = static_cast<bool>(options.weights)};
  if (!options.axis.empty()) reading.choose_joint = joint_of;
  data = job.operand(input, "data", reading);
  const Shape& shape = data->shape();
  std::vector<bool> is_reduced(shape.size(), options.axis.empty());
  for (const AxisKey& key : options.axis) {
    const std::size_t axis = find_axis(key, shape, data->meaning(), data->name());
    if (is_reduced[axis]) throw InputError("{} has axis {} twice", mention("axis"), axis);
    is_reduced[axis] = true;
  }
  for (Index axis = 0; axis < std::ssize(shape); ++axis) (is_reduced[axis] ? reduced_axes : kept_axes).push_back(axis);
  weights = Broadcast::open(job, options.weights, "weights", *data);
  by = job.whole(job.input(options.by, "by", {.booleans = true}));
  if ((!is_one_result() || weights.source) && shape.size() > stats::Strides::most_axes)
    throw InputError("{} has {} axes, and only all of so many can be reduced, with no weights", data->name(),
                     shape.size());
  sizes = {places()};
  if (!by) return;
  if (reduced_axes.size() != 1)
    throw InputError("{} labels the places on one axis; give that as {}", mention("by"), mention("axis"));
  if (by->size() != places() || (!by->shape().empty() && std::ranges::count(by->shape(), by->size()) == 0))
    io::reject_shapes(fmt::format("there must be a label for each place on axis {}", reduced_axes.front()), *data, *by);
  find_labels(job);
}

std::vector<Index> Reduction::read_labels(Job& job, Range some) const {
  std::vector<Index> whole = fetch_labels(job.device(), job.load(*by, Rectangle::of(some)).data, some.size(), *by);
  if (is_unsigned(by->dtype()) && std::ranges::any_of(whole, [](Index label) { return label < 0; }))
    throw InputError("{}: holds a label of 2^63 or more; number the groups from 0", by->name());
  return whole;
}

void Reduction::find_labels(Job& job) {
  std::map<Index, Index> counts;
  for (Index first = 0; first < by->size(); first += labels_per_read) {
    for (const Index label : read_labels(job, {first, std::min(first + labels_per_read, by->size())})) ++counts[label];
  }
  sizes.clear();
  for (const auto& [label, count] : counts) {
    labels.push_back(label);
    sizes.push_back(count);
  }
}

Shape Reduction::of_cells(const Shape& extents) const { return picked(extents, kept_axes); }
Shape Reduction::of_places(const Shape& extents) const { return picked(extents, reduced_axes); }

io::Box Reduction::joined(const io::Box& cells, const io::Box& places) const {
  io::Box box{data->shape(), data->shape()};
  for (const auto& [axes, part] : {std::pair(&kept_axes, &cells), {&reduced_axes, &places}}) {
    for (std::size_t i = 0; i < axes->size(); ++i) {
      box.start[(*axes)[i]] = part->start[i];
      box.extent[(*axes)[i]] = part->extent[i];
    }
  }
  return box;
}

Shape Reduction::result_shape() const {
  Shape shape = of_cells(data->shape());
  if (by) shape.insert(shape.begin(), std::ssize(labels));
  return shape;
}

}  // namespace rankfold::algorithms
