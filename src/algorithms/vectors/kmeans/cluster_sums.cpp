#include "algorithms/vectors/kmeans/cluster_sums.hpp"

#include "algorithms/distributor.hpp"
#include "kernels/search/rows.hpp"
#include "kernels/sums/moves.hpp"

namespace rankfold::algorithms {

ClusterSums::ClusterSums(const Job& job, const sums::Rows& rows, bool on_sphere)
    : job_(job), rows_(rows), weights_(job.device(), on_sphere ? 2 * rows.count : 0) {
  take_steps(job, weights_.size() / 2,
             search::WeighRows{{rows.values.data, rows.values.dtype, rows.count, rows.columns}, weights_.data()});
  rows_.weights = weights_.data();
}

sums::Rows ClusterSums::rows_at(const void* values, const Index* labels) const {
  sums::Rows rows = rows_;
  rows.values.data = values;
  rows.labels = labels;
  return rows;
}

void ClusterSums::add(const void* values, const Index* labels, const sums::Table& into) const {
  dispatch(job_.device(), [&](const auto& on) {
    Buffer<std::byte> scratch(job_.device(), sums::adding_bytes(on, rows_.count, into.labels));
    sums::add(on, rows_at(values, labels), into, Scratch(scratch));
  });
}

void ClusterSums::add_again(const void* values, const Index* labels, const sums::Table& into) {
  const Device& device = job_.device();
  const bool is_first = words_.size() == 0;
  if (is_first) {
    labels_ = {device, rows_.count};
    words_ = Buffer<Index>::zeros(device, sums::Table::word_count(into.labels, into.columns));
  }
  sums::Table own = into;
  own.words = words_.data();
  if (is_first) add(values, labels, own);
  if (!is_first)
    take_steps(job_, rows_.count * sums::MoveRows::steps, sums::MoveRows{rows_at(values, labels), labels_.data(), own});
  device.copy(labels_.data(), labels, labels_.bytes());
  take_steps(job_, words_.size(), sums::AddWords{own.words, into.words});
}

Index ClusterSums::kept_bytes(Index rows, const sums::Table& table) {
  return (3 * rows + sums::Table::word_count(table.labels, table.columns)) * Index{sizeof(Index)};
}

}  // namespace rankfold::algorithms
