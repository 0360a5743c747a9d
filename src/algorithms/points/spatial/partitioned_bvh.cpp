#include "algorithms/points/spatial/partitioned_bvh.hpp"

#include <algorithm>

namespace rankfold::algorithms {
namespace {

// A halo adds about a quarter, and a region's sample may be unlucky.
constexpr double piece_share_of_a_region = 0.625;
constexpr Index most_run_rows = 1 << 24;
constexpr Index least_run_bytes = 128 * kibibyte;

template <class T>
Index value_bytes(const Cloud<T>& cloud, Index rows) {
  return std::max(cloud.stored_bytes(rows), round_up(rows * cloud.width() * Index{sizeof(T)}, device_alignment));
}

template <class T>
tree::Footprint footprint_of(const Device& device, const Cloud<T>& cloud, Index rows) {
  return dispatch(device, [&](const auto& on) { return nearest::target_footprint<T>(on, rows, cloud.layout.corners); });
}

}  // namespace

Index rows_within(Index budget, Range choices, const std::function<Index(Index)>& bytes) {
  while (choices.size() > 1) {
    const Index rows = choices.begin + choices.size() / 2;
    (bytes(rows) <= budget ? choices.begin : choices.end) = rows;
  }
  return choices.begin;
}

Index plan_regions(Job& job, Index rows, Index piece_rows) {
  const auto region_rows = static_cast<Index>(std::ceil(piece_share_of_a_region * static_cast<double>(piece_rows)));
  return job.plan(round_up(ceil_div(std::max<Index>(rows, 1), region_rows), job.ranks()));
}

template <class T>
Index plan_run_rows(Job& job, const Cloud<T>& cloud, Index budget, Index more_row_bytes) {
  const Index row_bytes = SortedCloud<T>::bytes_to_sort_a_row(cloud) + more_row_bytes;
  const Index most = std::clamp<Index>(std::max(budget, least_run_bytes) / row_bytes, 1, most_run_rows);
  // Every rank gets as many.
  const Index runs = round_up(ceil_div(cloud.count() + 1, most), job.ranks());
  return job.plan(std::max<Index>(ceil_div(cloud.count(), runs), 2));
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>* sorted, Index piece_rows)
    : job_(job), cloud_(cloud), sorted_(sorted) {
  const Index needed = bytes(job.device(), cloud, piece_rows);
  job.require_memory(needed, "a tree of " + cloud.source.name());
  memory_ = {job.device(), needed};
  room_ = Scratch(memory_);
  values_ = room_.take<std::byte>(value_bytes(cloud, piece_rows));
  indices_ = room_.take<Index>(piece_rows);
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud)
    : PartitionedBvh(job, cloud, nullptr, cloud.count()) {
  const Range all{0, cloud.count()};
  build(cloud.rows(job.gather(cloud.source, cloud.slicing().part(all)).data, all.size()));
  regions_.push_back(
      {target_.tree.count > 0 ? tree::Extent::of(tree::Box<T>::everything(), 0) : tree::Extent::empty(), {{all}}});
  built_ = regions_.front().pieces.data();
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const Survey<T>& survey, Index piece_rows)
    : PartitionedBvh(job, cloud, nullptr, piece_rows) {
  for (Index run = 0; run < std::ssize(survey.extents); ++run) {
    const Range rows = Range{run * piece_rows, (run + 1) * piece_rows}.within({0, cloud.count()});
    regions_.push_back({survey.extents[run], {{rows}}});
  }
}

template <class T>
PartitionedBvh<T>::PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>& sorted,
                                  const tree::RegionMap<T>& map, Index piece_rows)
    : PartitionedBvh(job, cloud, &sorted, piece_rows) {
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
Index PartitionedBvh<T>::plan_piece_rows(Job& job, const Cloud<T>& cloud, Index budget) {
  const auto needed = [&](Index rows) { return bytes(job.device(), cloud, rows); };
  return job.plan(
      std::clamp<Index>(cloud.count(), 1, rows_within(budget, {least_piece_rows, most_piece_rows}, needed)));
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
}

template <class T>
void PartitionedBvh<T>::visit(int region, const tree::Window<T>& window, const Visitor& visitor) {
  for (const Piece& piece : regions_[region].pieces) {
    if (built_ != &piece) {
      if (is_distributed()) job_.anywhere(true);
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
void PartitionedBvh<T>::serve_others() {
  while (is_distributed() && job_.anywhere(false)) load({});
}

template <class T>
SortedQueries<T>::SortedQueries(Job& job, const Cloud<T>& cloud, const tree::RegionMap<T>& map, Index run_rows,
                                Index answer_bytes, const ScratchPlace& place)
    : job_(job),
      cloud_(cloud),
      regions_(static_cast<int>(map.covers.size())),
      run_rows_(run_rows),
      answer_words_(answer_bytes / Index{sizeof(Index)}),
      sorted_(job, cloud, map, false, run_rows, place),
      answers_(sorted_.array_beside(DType::int64, answer_words_)) {}

template <class T>
void SortedQueries<T>::answer_all(Index most_rows, Index scratch_bytes,
                                  const std::function<const void*(const Task&)>& answer) {
  std::vector<std::pair<std::optional<int>, Piece>> tasks;
  for (int region = 0; region < regions_; ++region) {
    for (Piece& piece : sorted_.pieces(region, most_rows)) tasks.emplace_back(region, std::move(piece));
  }
  // Ranks that serve each other must take equally many turns.
  if (answers_->is_collective()) tasks.resize(round_up(std::ssize(tasks), job_.ranks()));

  Pass pass{.name = "searching regions", .rows = std::ssize(tasks), .preferred_tile_rows = 1};
  // The tasks write it themselves. As an output it is synced before they are saved as done.
  if (!answers_->source().memory()) pass.outputs = {{&answers_->sink(), by_rows(0)}};
  pass.scratch_bytes = [&](Index) { return task_bytes(cloud_, most_rows) + scratch_bytes; };
  pass.compute = [&](const Tile& tile) {
    const auto& [home, piece] = tasks[tile.rows.begin];
    const Index count = rows_in(piece);
    Scratch scratch = tile.scratch;
    T* values = scratch.take<T>(3 * count);
    auto* indices = scratch.take<Index>(count);
    sorted_.values().read(piece, values);
    sorted_.indices().read(piece, indices);
    const tree::Box<T> extent = sorted_.extent(home.value_or(0)).template box<T>();
    answers_->write(piece, answer({home, extent, cloud_.sorted_rows(values, count), indices, scratch}));
  };
  job_.run(pass);
  answers_->seal();
}

template <class T>
std::vector<PassInput> SortedQueries<T>::inputs() const {
  return {{&answers_->source(), sorted_.by_runs(answer_words_)}, {&sorted_.indices().source(), sorted_.by_runs(1)}};
}

template <class T>
void SortedQueries<T>::unsort(const Tile& tile, void* answers) const {
  const Index run = tile.rows.begin;
  const tree::Unsorting job{tile.input<std::byte>(0), tile.input<Index>(1),
                            sorted_.filled(run),      answer_words_,
                            run * run_rows_,          static_cast<std::byte*>(answers)};
  dispatch(job_.device(), [&](const auto& on) { tree::unsort(on, job); });
}

template Index plan_run_rows(Job&, const Cloud<float>&, Index, Index);
template Index plan_run_rows(Job&, const Cloud<double>&, Index, Index);
template class PartitionedBvh<float>;
template class PartitionedBvh<double>;
template class SortedQueries<float>;
template class SortedQueries<double>;

}  // namespace rankfold::algorithms
