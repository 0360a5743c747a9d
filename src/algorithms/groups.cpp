#include "algorithms/groups.hpp"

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

std::vector<Index> Groups::take_least_rows() {
  std::vector<Index> rows = std::exchange(parents_, {}).download();
  for (Index& parent : rows) parent = rows[parent];  // lesser rows are done
  return rows;
}

Index write_rows(Job& job, io::Sink& sink, const std::vector<Index>& rows) {
  const Range own = job.own_part(sink, {0, std::ssize(rows)});
  const Index step = std::max(job.free_memory() / 2 / Index{sizeof(Index)}, kibibyte);
  for (Index first = own.begin; first < own.end; first += step) {
    const Range some{first, std::min(first + step, own.end)};
    job.write(sink, some, Buffer(job.device(), std::vector(&rows[first], &rows[first] + some.size())).data());
  }
  Index count = 0;
  for (Index row = 0; row < std::ssize(rows); ++row) count += rows[row] == row;
  return count;
}

Index largest_group(std::vector<Index> least_rows) {
  // The place of a group's least row is its count from then on.
  Index largest = 0;
  for (Index row = 0; row < std::ssize(least_rows); ++row) {
    const Index least = std::exchange(least_rows[row], 0);
    largest = std::max(largest, ++least_rows[least]);
  }
  return largest;
}

}  // namespace rankfold::algorithms
