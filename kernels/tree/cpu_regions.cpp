#include <algorithm>
#include <atomic>
#include <span>

#include "core/parallel.hpp"
#include "kernels/tree/regions.hpp"

namespace rankfold::tree {
namespace {

constexpr Index least_chunk_rows = 1 << 14;

template <class T>
T& side_of(Vector<T>& corner, int axis) {
  return axis == 0 ? corner.x : axis == 1 ? corner.y : corner.z;
}

/// Cuts `cell` into the regions [first, last), and leaves each one's cell as its cover.
template <class T>
void cut_up(RegionMap<T>& map, std::span<Sample<T>> samples, int first, int last, const Box<T>& cell) {
  if (last - first == 1) {
    map.covers[first] = cell;
    return;
  }
  Box<T> box = Box<T>::empty();
  for (const Sample<T>& sample : samples) box.include(sample.at);
  const Vector<T> sides = box.half_sides();
  const int axis = sides.x == sides.largest() ? 0 : sides.y == sides.largest() ? 1 : 2;
  const int middle = (first + last) / 2;
  const Index below = std::ssize(samples) * (middle - first) / (last - first);
  std::nth_element(samples.begin(), samples.begin() + below, samples.end(), [axis](const auto& a, const auto& b) {
    return std::pair(a.at.along(axis), a.index) < std::pair(b.at.along(axis), b.index);
  });
  const T value = samples[below].at.along(axis);
  map.cuts[middle] = {value, samples[below].index, axis};
  Box<T> lower = cell, upper = cell;
  side_of(lower.high, axis) = side_of(upper.low, axis) = value;
  cut_up(map, samples.first(below), first, middle, lower);
  cut_up(map, samples.subspan(below), middle, last, upper);
}

/// Widens a cell until it surrounds `count` samples.
template <class T>
void widen(Box<T>& cell, const std::vector<Sample<T>>& samples, Index count) {
  std::vector<T> gaps;
  gaps.reserve(samples.size());
  for (const Sample<T>& sample : samples) {
    gaps.push_back(std::max({T{0}, (cell.low - sample.at).largest(), (sample.at - cell.high).largest()}));
  }
  const auto last = gaps.begin() + std::min(count, std::ssize(gaps) - 1);
  std::nth_element(gaps.begin(), last, gaps.end());
  const Vector<T> halo{*last, *last, *last};
  cell = {cell.low - halo, cell.high + halo};
}

/// Widens a cell until it surrounds all that could seem to be within `distance` of it, however that rounds.
template <class T>
void grow(Box<T>& cell, T distance) {
  const T halo = distance * (1 + 16 * epsilon<T>);
  for (int axis = 0; axis < 3; ++axis) {
    side_of(cell.low, axis) = std::nextafter(cell.low.along(axis) - halo, -infinity<T>);
    side_of(cell.high, axis) = std::nextafter(cell.high.along(axis) + halo, infinity<T>);
  }
}

/// Tells the cuts among [first, last) how far the covers on their sides reach, and returns the box of those covers.
template <class T>
Box<T> note_reaches(RegionMap<T>& map, int first, int last) {
  if (last - first == 1) return map.covers[first];
  const int middle = (first + last) / 2;
  Box<T> lower = note_reaches(map, first, middle);
  const Box<T> upper = note_reaches(map, middle, last);
  Cut<T>& cut = map.cuts[middle];
  cut.lower_side_ends = lower.high.along(cut.axis);
  cut.upper_side_begins = upper.low.along(cut.axis);
  lower.include(upper);
  return lower;
}

void include(Extent& extent, const Extent& other) {
  for (int key = 0; key < Extent::size; ++key) extent.keys[key] = std::min(extent.keys[key], other.keys[key]);
}

}  // namespace

template <class T>
RegionMap<T> map_regions(std::vector<Sample<T>> samples, int count, const Halo& halo, int threads) {
  count = static_cast<int>(std::clamp<Index>(std::ssize(samples), 1, count));
  RegionMap<T> map{std::vector<Cut<T>>(count), std::vector<Box<T>>(count)};
  cut_up<T>(map, samples, 0, count, Box<T>::everything());
  if (count > 1 && halo.share > 0) {
    const auto covered = static_cast<Index>((1 + halo.share) * static_cast<double>(samples.size()) / count);
    parallel_for(threads, count, 1, [&](Range region, int) { widen(map.covers[region.begin], samples, covered); });
  }
  for (Box<T>& cover : map.covers) {
    if (halo.distance > 0) grow(cover, static_cast<T>(halo.distance));
  }
  note_reaches(map, 0, count);
  return map;
}

template <class T>
void take_samples(const Cpu&, const Sampling<T>& sampling) {
  for (Index sample = 0; sample < sampling.count(); ++sample) sampling.take(sampling.first() + sample);
}

template <class T>
void extend(const Cpu& cpu, const Rows<T>& rows, Index first_index, Extent* extent) {
  std::vector by_thread(cpu.threads(), Extent::empty());
  parallel_for(cpu.threads(), rows.count, least_chunk_rows, [&](Range part, int thread) {
    Box<T> box = Box<T>::empty();
    Index least_index = INT64_MAX;
    for (Index row = part.begin; row < part.end; ++row) {
      if (!rows.centre(row).finite()) continue;
      box.include(rows.box(row));
      least_index = std::min(least_index, first_index + row);
    }
    include(by_thread[thread], Extent::of(box, least_index));
  });
  for (const Extent& part : by_thread) include(*extent, part);
}

template <class T>
void count_places(const Cpu& cpu, const Regions<T>& regions, const Rows<T>& rows, Index first_index, Index* total) {
  parallel_for(cpu.threads(), rows.count, least_chunk_rows, [&](Range part, int) {
    Index places = 0;
    for (Index row = part.begin; row < part.end; ++row) {
      regions.for_each_holder(rows.centre(row), first_index + row, [&](int) { ++places; });
    }
    std::atomic_ref(*total) += places;
  });
}

void unsort(const Cpu& cpu, const Unsorting& job) {
  const Index bytes = job.width * Index{sizeof(Index)};
  parallel_for(cpu.threads(), job.count, least_chunk_rows, [&](Range part, int) {
    for (Index row = part.begin; row < part.end; ++row) {
      std::copy_n(job.sorted + row * bytes, bytes, job.in_order + (job.indices[row] - job.first_index) * bytes);
    }
  });
}

Index sort_run_bytes(const Cpu&, Index places) { return round_up(places * Index{sizeof(Place)}, device_alignment); }

/// A counting sort, in which each thread has one chunk of the rows.
template <class T>
void sort_run(const Cpu& cpu, const Regions<T>& regions, const Run<T>& run, Index places, Scratch work) {
  const Index chunk = std::max(least_chunk_rows, ceil_div(run.rows.count, cpu.threads()));
  std::vector next(ceil_div(run.rows.count, chunk), std::vector<Index>(regions.count));
  const auto each_place = [&](const auto& take) {
    parallel_for(cpu.threads(), run.rows.count, chunk, [&](Range part, int) {
      Index* by_region = next[part.begin / chunk].data();
      for (Index row = part.begin; row < part.end; ++row) {
        regions.for_each_holder(run.rows.centre(row), run.first_index + row,
                                [&](int region) { take(by_region[region]++, row); });
      }
    });
  };
  each_place([](Index, Index) {});
  std::vector<Index> starts{0};
  for (int region = 0; region < regions.count; ++region) {
    Index end = starts.back();
    for (std::vector<Index>& by_region : next) end += std::exchange(by_region[region], end);
    run.counts[region] = end - starts.back();
    starts.push_back(end);
  }
  if (starts.back() > places) throw std::logic_error("a run took more places than were counted");
  auto* order = work.take<Place>(places);
  each_place([&](Index place, Index row) { order[place] = static_cast<Place>(row); });

  parallel_for(cpu.threads(), regions.count, 1, [&](Range task, int) {
    const Range slice{starts[task.begin], starts[task.end]};
    if (slice.empty()) return;
    Box<T> box = Box<T>::empty();
    for (Index place = slice.begin; place < slice.end; ++place) {
      run.put(place, order[place]);
      box.include(run.rows.box(order[place]));
    }
    include(run.extents[task.begin], Extent::of(box, run.indices[slice.begin]));
  });
}

template RegionMap<float> map_regions(std::vector<Sample<float>>, int, const Halo&, int);
template RegionMap<double> map_regions(std::vector<Sample<double>>, int, const Halo&, int);
template void take_samples(const Cpu&, const Sampling<float>&);
template void take_samples(const Cpu&, const Sampling<double>&);
template void extend(const Cpu&, const Rows<float>&, Index, Extent*);
template void extend(const Cpu&, const Rows<double>&, Index, Extent*);
template void count_places(const Cpu&, const Regions<float>&, const Rows<float>&, Index, Index*);
template void count_places(const Cpu&, const Regions<double>&, const Rows<double>&, Index, Index*);
template void sort_run(const Cpu&, const Regions<float>&, const Run<float>&, Index, Scratch);
template void sort_run(const Cpu&, const Regions<double>&, const Run<double>&, Index, Scratch);

}  // namespace rankfold::tree
