#include "algorithms/points/spatial/partitioned_bvh.hpp"

#include <algorithm>

#include "algorithms/points/spatial/shards.hpp"

namespace rankfold::algorithms {
namespace {

template <class T>
Index value_bytes(const Cloud<T>& cloud, Index rows) {
  return std::max(cloud.stored_bytes(rows), round_up(rows * cloud.width() * Index{sizeof(T)}, device_alignment));
}

}  // namespace

Index rows_within(Index budget, Range choices, const std::function<Index(Index)>& bytes) {
  return choices.begin - 1 +
         largest_that_fits(choices.size(), [&](Index place) { return bytes(choices.begin - 1 + place) <= budget; });
}

template <class T>
void PartitionedBvh<T>::make_room(Index piece_rows) {
  const Index needed = bytes(job_.device(), cloud_, piece_rows);
  job_.require_memory(needed, "a tree of " + cloud_.source.name());
  memory_ = {job_.device(), needed};
  room_ = Scratch(memory_);
  values_ = room_.take<std::byte>(value_bytes(cloud_, piece_rows));
  indices_ = room_.take<Index>(piece_rows);
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const nearest::Target<T>& target,
                                  const nearest::Numbering& numbering)
    : job_(job), cloud_(cloud), numbering_(numbering), target_(target) {}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const Survey<T>* survey, Index piece_rows)
    : job_(job), cloud_(cloud) {
  make_room(piece_rows);
  for (Index run = 0; run * piece_rows < cloud.count(); ++run) {
    const Range rows = Range{run * piece_rows, (run + 1) * piece_rows}.within({0, cloud.count()});
    regions_.push_back(
        {survey ? survey->extents[run] : tree::Extent::of(tree::Box<T>::everything(), rows.begin), {{rows}}});
  }
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>& sorted,
                                  const tree::RegionMap<T>& map, Index piece_rows)
    : job_(job), cloud_(cloud), sorted_(&sorted) {
  make_room(piece_rows);
  for (int region = 0; region < std::ssize(map.covers); ++region) {
    regions_.push_back({sorted.extent(region), sorted.pieces(region, piece_rows),
                        sorted.has_halos() ? map.covers[region] : tree::Box<T>::empty()});
  }
}

template <class T>
Index PartitionedBvh<T>::bytes(const Device& device, const Cloud<T>& cloud, Index piece_rows) {
  const tree::Footprint target = footprint_of(device, cloud, piece_rows);
  return value_bytes(cloud, piece_rows) + round_up(piece_rows * Index{sizeof(Index)}, device_alignment) + target.kept +
         target.work;
}

template <class T>
Index PartitionedBvh<T>::most_piece_rows_within(const Job& job, const Cloud<T>& cloud, Index budget) {
  const auto needed = [&](Index rows) { return bytes(job.device(), cloud, rows); };
  return std::clamp<Index>(cloud.count(), 1, rows_within(budget, {least_piece_rows, most_piece_rows}, needed));
}

template <class T>
tree::Rows<T> PartitionedBvh<T>::load(const Piece& piece) {
  if (!sorted_) {
    job_.read(cloud_.source, cloud_.slicing().part(piece.front()), values_);
    return cloud_.rows(values_, rows_in(piece));
  }
  sorted_->values().read(piece, values_);
  sorted_->indices().read(piece, indices_);
  return cloud_.sorted_rows(reinterpret_cast<const T*>(values_), rows_in(piece));
}

template <class T>
void PartitionedBvh<T>::build(const tree::Rows<T>& rows) {
  Scratch work = room_;
  const Scratch kept = carve(work, footprint_of(job_.device(), cloud_, rows.count).kept);
  target_ = dispatch(job_.device(), [&](const auto& on) { return nearest::build_target(on, rows, kept, work); });
  job_.count_work(rows.count);
}

template <class T>
void PartitionedBvh<T>::visit(int region, const tree::Window<T>& window, const Visitor& visitor) {
  if (is_one_tree()) return visitor(target_, *numbering_);
  for (const Piece& piece : regions_[region].pieces) {
    if (built_ != &piece) {
      tree::Rows<T> rows = load(piece);
      rows.window = window;
      build(rows);
      built_ = window.reach < tree::infinity<T> ? nullptr : &piece;
    }
    visitor(target_, sorted_ ? nearest::Numbering{regions_[region].extent.least_index(), indices_}
                             : nearest::Numbering{piece.front().begin});
  }
}

template <class T>
void PartitionedBvh<T>::visit_all(std::optional<int> home, const tree::Window<T>& window, const Visitor& visitor) {
  if (has_halos()) return visit(*home, {}, visitor);
  for (int region = 0; region < std::ssize(regions_); ++region) {
    const tree::Extent& extent = regions_[region].extent;
    if (!extent.is_empty() && cloud_.layout.period.least_squared(extent.box<T>(), window.box) <= window.reach)
      visit(region, window, visitor);
  }
}

template class PartitionedBvh<float>;
template class PartitionedBvh<double>;

}  // namespace rankfold::algorithms
