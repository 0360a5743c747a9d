#include "algorithms/points/spatial/regions.hpp"

#include <algorithm>
#include <numeric>

namespace rankfold::algorithms {
namespace {

using tree::Extent;

// A region's size is then known to about 6%.
constexpr Index samples_per_region = 256;
// With more boxes than this over a typical point, searching them all would cost more than sorting.
constexpr double most_tile_depth = 2.5;
// A run that lies along a cut is all in some halo, but seldom in more.
constexpr Index most_places_per_row = 3;

Buffer<Index> empty_extents(const Device& device, Index count) {
  std::vector<Index> keys;
  const Extent empty = Extent::empty();
  for (Index i = 0; i < count; ++i) keys.insert(keys.end(), empty.keys, empty.keys + Extent::size);
  return {device, keys};
}

Extent* as_extents(Buffer<Index>& keys) { return reinterpret_cast<Extent*>(keys.data()); }

std::vector<Extent> download_extents(const Device& device, const Buffer<Index>& keys) {
  std::vector<Extent> extents(keys.size() / Extent::size);
  if (!extents.empty()) device.download(extents.data(), keys.data(), keys.bytes());
  return extents;
}

}  // namespace

Slicing by_runs_of_rows(Range all, Index run_rows, Index width) {
  const auto part = [=](Range runs) {
    return by_rows(width).part(Range{all.begin + runs.begin * run_rows, all.begin + runs.end * run_rows}.within(all));
  };
  return {width * run_rows, part, run_rows == 1};
}

Index rows_in(const Piece& piece) {
  return std::accumulate(piece.begin(), piece.end(), Index{0}, [](Index sum, Range rows) { return sum + rows.size(); });
}

template <class T>
Index Cloud<T>::stored_bytes(Index rows) const {
  return round_up(rows * layout.columns * size_of(layout.dtype), device_alignment);
}

template <class T>
Slicing Cloud<T>::slicing(Index first_row, Index run_rows) const {
  const Index columns = layout.columns, pitch = source.shape()[1], end = count();
  const auto part = [=](Range runs) {
    const Range rows = Range{first_row + runs.begin * run_rows, first_row + runs.end * run_rows}.within({0, end});
    return Rectangle{rows.begin * pitch, rows.size(), columns, pitch};
  };
  return {.elements_per_row = columns * run_rows, .part = part, .along_rows = run_rows == 1};
}

template <class T>
Survey<T>::Survey(Job& job, const Cloud<T>& cloud, Index run_rows, Index regions) {
  const Index stride = std::max<Index>(cloud.count() / (regions * samples_per_region), 1);
  const Index word_count = 4 * ceil_div(cloud.count(), stride);
  job.require_memory(2 * word_count * Index{sizeof(Index)}, "a sample of " + cloud.source.name());
  auto words = Buffer<Index>::zeros(job.device(), word_count);
  Buffer<Index> keys = empty_extents(job.device(), ceil_div(cloud.count(), run_rows));

  Pass pass{.name = "surveying", .rows = cloud.count(), .inputs = {{&cloud.source, cloud.slicing()}}};
  pass.folds = {{words, comm::Reduction::sum}, {keys, comm::Reduction::min}};
  pass.work_per_row = 0;
  pass.compute = [&](const Tile& tile) {
    const tree::Rows<T> rows = cloud.rows(tile.input(0), tile.rows.size());
    dispatch(job.device(), [&](const auto& on) {
      take_samples(on, tree::Sampling<T>{rows, tile.rows.begin, stride, words.data()});
      for (Index run = tile.rows.begin / run_rows; run * run_rows < tile.rows.end; ++run) {
        const Range part = tile.rows.within({run * run_rows, (run + 1) * run_rows});
        const Index offset = (part.begin - tile.rows.begin) * rows.columns * size_of(rows.dtype);
        extend(on, cloud.rows(tile.input<std::byte>(0) + offset, part.size()), part.begin, as_extents(keys) + run);
      }
    });
  };
  job.run(pass);

  extents = download_extents(job.device(), keys);
  samples = samples_in<T>(words);
}

template <class T>
bool Survey<T>::found_rows() const {
  return !std::ranges::all_of(extents, &Extent::is_empty);
}

template <class T>
tree::Box<T> Survey<T>::box() const {
  tree::Box<T> all = tree::Box<T>::empty();
  for (const Extent& extent : extents) all.include(extent.box<T>());
  return all;
}

template <class T>
bool Survey<T>::is_tiled() const {
  const auto most = static_cast<Index>(most_tile_depth * static_cast<double>(samples.size()));
  Index covered = 0;
  for (const Extent& extent : extents) {
    const tree::Box<T> box = extent.box<T>();
    covered += std::ranges::count_if(samples, [&](const auto& sample) { return least_squared(box, sample.at) == 0; });
    if (covered > most) return false;
  }
  return true;
}

template <class T>
SortedCloud<T>::SortedCloud(Job& job, const Cloud<T>& cloud, const tree::RegionMap<T>& map, bool with_halos,
                            Index run_rows, const ScratchPlace& place)
    : job_(job), place_(place), has_halos_(with_halos), regions_(std::ssize(map.cuts)) {
  const Buffer<tree::Cut<T>> cuts(job.device(), map.cuts);
  const Buffer<tree::Box<T>> covers(job.device(), map.covers);
  tree::Regions<T> regions{cuts.data(), covers.data(), static_cast<int>(regions_), cloud.layout.period, map.outer};
  lay_out_runs(cloud, regions, run_rows);
  values_ = array_beside(dtype_of<T>, cloud.width());
  indices_ = array_beside(DType::int64, 1);
  if (!has_halos_) regions.covers = nullptr;
  sort(cloud, regions, run_rows);
}

template <class T>
Index SortedCloud<T>::bytes_to_sort_a_row(const Cloud<T>& cloud) {
  constexpr Index sorter_bytes = 20;
  return cloud.layout.columns * size_of(cloud.layout.dtype) +
         most_places_per_row * (cloud.sorted_row_bytes() + sorter_bytes);
}

template <class T>
void SortedCloud<T>::lay_out_runs(const Cloud<T>& cloud, const tree::Regions<T>& regions, Index run_rows) {
  const Index runs = ceil_div(cloud.count(), run_rows);
  std::vector<Index> places;
  if (has_halos_) {
    auto counts = Buffer<Index>::zeros(job_.device(), runs);
    Pass pass{.name = "measuring halos", .rows = runs, .inputs = {{&cloud.source, cloud.slicing(0, run_rows)}}};
    pass.folds = {{counts, comm::Reduction::sum}};
    pass.work_per_row = 0;
    pass.preferred_tile_rows = 1;
    pass.compute = [&](const Tile& tile) {
      const Index first = tile.rows.begin * run_rows;
      const tree::Rows<T> rows = cloud.rows(tile.input(0), std::min(run_rows, cloud.count() - first));
      dispatch(job_.device(),
               [&](const auto& on) { count_places(on, regions, rows, first, counts.data() + tile.rows.begin); });
    };
    job_.run(pass);
    places = counts.download();
    has_halos_ = std::ranges::max(places) <= most_places_per_row * run_rows;
  }
  run_starts_ = {0};
  for (Index run = 0; run < runs; ++run) {
    // Every run is aligned as a tile must be, and none is empty.
    const Index rows = has_halos_ ? places[run] + 1 : std::min(run_rows, cloud.count() - run * run_rows);
    run_starts_.push_back(run_starts_.back() + round_up(rows, tile_alignment));
    longest_run_ = std::max(longest_run_, round_up(rows, tile_alignment));
  }
}

template <class T>
void SortedCloud<T>::sort(const Cloud<T>& cloud, const tree::Regions<T>& regions, Index run_rows) {
  job_.require_memory(2 * runs() * regions_ * Index{sizeof(Index)}, "a list of the regions of " + cloud.source.name());
  auto counts = Buffer<Index>::zeros(job_.device(), runs() * regions_);
  Buffer<Index> keys = empty_extents(job_.device(), regions_);
  Pass pass{.name = "sorting into regions", .rows = runs(), .inputs = {{&cloud.source, cloud.slicing(0, run_rows)}}};
  pass.outputs = {{&values_->sink(), by_runs(cloud.width())}, {&indices_->sink(), by_runs(1)}};
  pass.folds = {{counts, comm::Reduction::sum}, {keys, comm::Reduction::min}};
  pass.work_per_row = 0;
  pass.preferred_tile_rows = 1;
  pass.scratch_bytes = [&](Index) {
    return dispatch(job_.device(), [&](const auto& on) { return tree::sort_run_bytes(on, longest_run_); });
  };
  pass.compute = [&](const Tile& tile) {
    const Index run = tile.rows.begin, first = run * run_rows;
    const tree::Run<T> sorted{cloud.rows(tile.input(0), std::min(run_rows, cloud.count() - first)),
                              first,
                              tile.output<T>(0),
                              tile.output<Index>(1),
                              counts.data() + run * regions_,
                              as_extents(keys)};
    dispatch(job_.device(), [&](const auto& on) { sort_run(on, regions, sorted, longest_run_, tile.scratch); });
  };
  job_.run(pass);
  values_->seal();
  indices_->seal();

  extents_ = download_extents(job_.device(), keys);
  slice_ends_ = counts.download();
  for (auto run = slice_ends_.begin(); run != slice_ends_.end(); run += regions_)
    std::partial_sum(run, run + regions_, run);
}

template <class T>
std::vector<Piece> SortedCloud<T>::pieces(int region, Index most_rows) const {
  Piece all;
  for (Index run = 0; run < runs(); ++run) {
    const Index* ends = slice_ends_.data() + run * regions_;
    all.push_back({run_starts_[run] + (region == 0 ? 0 : ends[region - 1]), run_starts_[run] + ends[region]});
  }
  const Index rows = rows_in(all);
  if (rows == 0) return {};
  const Index piece_rows = ceil_div(rows, ceil_div(rows, most_rows));
  std::vector<Piece> cut;
  Index room = 0;
  for (Range slice : all) {
    while (!slice.empty()) {
      if (room == 0) {
        cut.emplace_back();
        room = piece_rows;
      }
      const Index taken = std::min(room, slice.size());
      cut.back().push_back({slice.begin, slice.begin + taken});
      slice.begin += taken;
      room -= taken;
    }
  }
  return cut;
}

template <class T>
Index SortedCloud<T>::filled(Index run) const {
  return slice_ends_[(run + 1) * regions_ - 1];
}

template <class T>
Slicing SortedCloud<T>::by_runs(Index width) const {
  const auto part = [this, width](Range some) {
    return by_rows(width).part({run_starts_[some.begin], run_starts_[some.end]});
  };
  return {.elements_per_row = longest_run_ * width, .part = part, .along_rows = true};
}

template <class T>
std::unique_ptr<SpillArray> SortedCloud<T>::array_beside(DType dtype, Index width) const {
  return job_.scratch().array(place_, dtype, {run_starts_.back(), width});
}

template struct Cloud<float>;
template struct Cloud<double>;
template struct Survey<float>;
template struct Survey<double>;
template class SortedCloud<float>;
template class SortedCloud<double>;

}  // namespace rankfold::algorithms
