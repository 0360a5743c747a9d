#pragma once

// Trees that stay in the ranks' memory: of a whole cloud, or of each rank's part of space.

#include <memory>

#include "algorithms/distributor.hpp"
#include "algorithms/points/spatial/decomposition.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::algorithms {

/// What is `lasting` outlives the job, and any thread may use it.
enum class Lifetime { job, lasting };

/// The trees may take this much of the free memory. The rest is for the queries.
inline Index memory_for_trees(const Job& job) { return job.free_memory() / 4 * 3; }

template <class T>
struct Shard {
  nearest::Target<T> target;
  nearest::Numbering numbering;
  /// Over the shards of all the ranks, if the cloud is distributed.
  std::vector<tree::TopNode<T>> top_tree;
  std::vector<std::shared_ptr<const void>> memory;

  /// A box around all of the cloud.
  tree::Box<T> extent(const Device& device) const {
    if (!top_tree.empty()) return top_tree.front().box;
    if (target.tree.root < 0) return tree::Box<T>::everything();
    return device.fetch(target.tree.nodes + target.tree.root, 1).front().extent();
  }
};

template <class T>
struct Shards {
  /// None if each rank has the whole of each cloud.
  std::optional<Decomposition<T>> decomposition;
  /// This rank's of each cloud.
  std::vector<Shard<T>> of_clouds;
  /// Whether their halos hold all that any query reaches.
  bool serve_pairs = false;

  /// On any rank.
  bool has_usable_rows(std::size_t cloud) const {
    return decomposition ? !of_clouds[cloud].top_tree.empty() : of_clouds[cloud].target.tree.count > 0;
  }
};

/// What building a tree of so many rows takes, and what it keeps.
template <class T>
tree::Footprint footprint_of(const Device& device, const Cloud<T>& cloud, Index rows) {
  return dispatch(device, [&](const auto& on) { return nearest::target_footprint<T>(on, rows, cloud.layout.corners); });
}

/// Whether a rank could build trees of so large a part of each cloud.
template <class T>
bool trees_fit(const Job& job, const std::vector<const Cloud<T>*>& clouds, double part = 1);

/// Collective, unless they are `lasting`.
template <class T>
Shards<T> replicate(Job& job, const std::vector<const Cloud<T>*>& clouds, Lifetime lifetime);

/// Collective. With a radius each shard has a halo that wide. Nothing if they do not fit, unless they are `lasting`.
template <class T>
std::optional<Shards<T>> distribute(Job& job, const std::vector<const Cloud<T>*>& clouds, const Cloud<T>* queries,
                                    const Reach& reach, Lifetime lifetime);

/// A Decomposition in the device's memory.
template <class T>
class Owners {
 public:
  Owners(const Job& job, const Decomposition<T>& decomposition);

  tree::ToOwners<T> to_homes(const tree::Rows<T>& rows, Index first_index) const { return {rows, first_index, homes_}; }
  /// To their halos too.
  tree::ToOwners<T> to_holders(const tree::Rows<T>& rows, Index first_index) const {
    return {rows, first_index, homes_, {covers_.data(), static_cast<int>(covers_.size())}};
  }

 private:
  Buffer<tree::Cut<T>> cuts_;
  Buffer<tree::TopNode<T>> domains_, covers_;
  tree::Homes<T> homes_;
};

/// Rows that have come from all the ranks. If each sent consecutive ones, their indices ascend.
template <class T>
struct Arrivals {
  /// Collective.
  Arrivals(Job& job, const Distributor& distributor, const Cloud<T>& cloud, const tree::Rows<T>& sent,
           Index first_index);

  Buffer<T> values;
  Buffer<Index> indices;
  tree::Rows<T> rows;
};

}  // namespace rankfold::algorithms
