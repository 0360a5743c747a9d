#include "io/las/moving.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "io/rows.hpp"

namespace rankfold::io {

LasMover::LasMover(const OutputSpec& spec, const LasHeader& model)
    : path_(spec.path),
      motion_(*spec.motion),
      height_scale_(model_of(spec.members).meaning->has_scaled_heights ? model.system.height_scale() : 1),
      scale_(model.scale),
      earlier_offset_(model.offset),
      offset_(model.offset) {
  // The offset stays unless the integers could come near their limit.
  const auto bounds = load<LasBounds>(&model.bytes[las::at_bounds]);
  const Point centre = moved(
      {std::midpoint(bounds[0], bounds[1]), std::midpoint(bounds[2], bounds[3]), std::midpoint(bounds[4], bounds[5])});
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double room = 0x1p31 * std::abs(scale_[axis]) -
                        std::hypot(bounds[0] - bounds[1], bounds[2] - bounds[3], bounds[4] - bounds[5]);
    if (std::abs(centre[axis] - offset_[axis]) > room) offset_[axis] = std::round(centre[axis]);
  }
}

LasMover::Point LasMover::moved(const Point& point) const {
  Point result{};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::array<double, 4>& row = motion_[axis];
    result[axis] = row[0] * point[0] + row[1] * point[1] + row[2] * (point[2] * height_scale_) + row[3];
  }
  result[2] /= height_scale_;
  return result;
}

void LasMover::move(std::span<char> records, Index record_size) {
  std::vector<Index> extremes(extremes_.size(), INT64_MIN);
  for (; !records.empty(); records = records.subspan(record_size)) {
    auto stored = load<std::array<std::int32_t, 3>>(records.data());
    Point point{};
    for (std::size_t axis = 0; axis < 3; ++axis) point[axis] = stored[axis] * scale_[axis] + earlier_offset_[axis];
    point = moved(point);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const double steps = std::rint((point[axis] - offset_[axis]) / scale_[axis]);
      if (!(std::abs(steps) < 0x1p31))
        throw InputError("{}: the moved points do not fit the integers of LAS at this scale; use .ply", path_);
      stored[axis] = static_cast<std::int32_t>(steps);
      extremes[2 * axis] = std::max<Index>(extremes[2 * axis], stored[axis]);
      extremes[2 * axis + 1] = std::max<Index>(extremes[2 * axis + 1], -stored[axis]);
    }
    std::memcpy(records.data(), stored.data(), sizeof stored);
  }
  const std::lock_guard lock(mutex_);
  std::ranges::transform(extremes_, extremes, extremes_.begin(), [](Index a, Index b) { return std::max(a, b); });
}

void LasMover::describe(LasOutputHeader& header, const Team& team) const {
  const std::vector<Index> all = team.join(extremes_);
  LasBounds bounds{};
  for (std::size_t side = 0; side < bounds.size(); ++side) {
    Index extreme = INT64_MIN;
    for (std::size_t at = side; at < all.size(); at += bounds.size()) extreme = std::max(extreme, all[at]);
    if (extreme != INT64_MIN)
      bounds[side] = static_cast<double>(side % 2 == 0 ? extreme : -extreme) * scale_[side / 2] + offset_[side / 2];
  }
  header.place(offset_, bounds);
}

}  // namespace rankfold::io
