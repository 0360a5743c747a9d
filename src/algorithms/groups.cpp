#include "algorithms/groups.hpp"

#include "algorithms/stretches.hpp"

namespace rankfold::algorithms {

Groups::Groups(Job& job, Index rows) : job_(job), parents_(job.device(), rows) {
  if (rows > 0) dispatch(job.device(), [&](const auto& on) { topk::clear(on, forest(), rows); });
}

// A merge needs the forest twice.
void Groups::require_room(const Job& job, Index rows) {
  job.require_memory(2 * rows * Index{sizeof(Index)}, mention("groups"));
}

Fold Groups::fold() {
  return {parents_, [this](Index* into, const Index* from) {
            dispatch(job_.device(),
                     [&](const auto& on) { topk::merge(on, {into}, {const_cast<Index*>(from)}, parents_.size()); });
          }};
}

Buffer<Index> Groups::take_least_rows() {
  Buffer<Index> rows(job_.device(), parents_.size());
  take_steps(job_, rows.size(), topk::FindRoots{forest(), rows.data()});
  parents_ = {};
  return rows;
}

GroupSizes write_groups(Job& job, io::Sink& sink, const Buffer<Index>& least_rows) {
  const Range rows{0, least_rows.size()}, own = job.own_part(sink, rows);
  if (!own.empty()) job.write(sink, own, least_rows.data() + own.begin);
  auto followers = Buffer<Index>::zeros(job.device(), rows.size());
  take_steps(job, rows.size(), topk::CountFollowers{least_rows.data(), followers.data()});
  const sums::Total all = Stretches(job, followers.data(), rows).all;
  return {rows.size() - all.sum, rows.empty() ? 0 : all.greatest + 1};
}

}  // namespace rankfold::algorithms
