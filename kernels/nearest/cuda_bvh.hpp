#pragma once

// Linear BVHs, laid out as winding.hpp walks them.

#include "kernels/nearest/winding.hpp"
#include "kernels/tree/cuda_sort.hpp"

namespace rankfold::nearest {

/// Items with boxes, in groups that each get a BVH.
struct BvhItems {
  const Box<float>* boxes;
  /// Numbered from 0, with none empty; or `nowhere` for an item that is left out. Without them all are in one group.
  const Place* groups;
  Index count;
  Index group_count;
};

class BvhBuilder {
 public:
  BvhBuilder(Index most_items, Scratch& work);

  /// Takes two nodes for each item, from `first_node` on, and says which are each group's.
  void build(const Gpu& gpu, const BvhItems& items, BvhNode* nodes, Place first_node, Places* of_groups);

 private:
  tree::PairSorter sorter_;
  std::uint64_t* codes_;
  std::uint64_t* sorted_codes_;
  Box<int>* extents_;
  Places* runs_;
  Place* parents_;
  Place* visits_;
};

}  // namespace rankfold::nearest
