#include "algorithms/points/spatial/index.hpp"

#include <numeric>

namespace rankfold::algorithms {

template <class T>
Task<T> SpatialIndex<T>::prepared(Task<T> task, void* answers, Scratch scratch) const {
  dispatch(job_.device(), [&](const auto& on) {
    if (task.ordered.points) return;
    const Scratch kept = carve(scratch, tree::queries_footprint<T>(on, task.rows.count).kept);
    task.ordered = tree::order_queries(on, task.rows, kept, scratch);
  });
  task.answers = answers;
  task.scratch = scratch;
  job_.count_work(task.rows.count);
  return task;
}

template <class T>
void SpatialIndex<T>::list(const Lister<T>& lister, const Task<T>& task, const typename Lists<T>::Placer& place,
                           typename Lister<T>::Columns columns) const {
  lister.count(task);
  job_.count_work(place(static_cast<Index*>(task.answers), task.rows.count));
  lister.list(task, columns);
}

template <class T>
std::vector<Index> SpatialIndex<T>::starts_of(const std::vector<Index>& lengths,
                                              const typename Lists<T>::Placer& place) const {
  Buffer<Index> starts(job_.device(), lengths);
  place(starts.data(), starts.size());
  return starts.download();
}

template <class T>
std::vector<Buffer<std::byte>> SpatialIndex<T>::list_packed(const Lister<T>& lister, const Task<T>& task,
                                                            std::vector<Index> lengths) const {
  const Index entries = std::reduce(lengths.begin(), lengths.end());
  std::exclusive_scan(lengths.begin(), lengths.end(), lengths.begin(), Index{0});
  Buffer<Index> starts(job_.device(), lengths);
  Buffer<std::byte> work(job_.device(), task_bytes(task.rows.count));
  std::vector<Buffer<std::byte>> packed;
  std::vector<std::byte*> columns;
  columns.reserve(lister.entry_bytes.size());
  for (const Index bytes : lister.entry_bytes)
    columns.push_back(packed.emplace_back(job_.device(), entries * bytes).data());
  if (entries > 0) lister.list(prepared(task, starts.data(), Scratch(work)), columns);
  job_.count_work(entries);
  return packed;
}

template <class T>
void SpatialIndex<T>::place_lists(const Lister<T>& lister, const std::vector<tree::PlaceLists::List>& lists,
                                  const std::vector<Buffer<std::byte>>& packed,
                                  typename Lister<T>::Columns columns) const {
  using Word = std::uint32_t;
  const Buffer<tree::PlaceLists::List> on_device(job_.device(), lists);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    take_steps(job_, on_device.size(),
               tree::PlaceLists{on_device.data(), lister.entry_bytes[i] / Index{sizeof(Word)},
                                reinterpret_cast<const Word*>(packed[i].data()), reinterpret_cast<Word*>(columns[i])});
  }
}

template class SpatialIndex<float>;
template class SpatialIndex<double>;

}  // namespace rankfold::algorithms
