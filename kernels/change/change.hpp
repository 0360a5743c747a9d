#pragma once

// M3C2: signed change along local normals. The sums are exact, so a cloud may be met in any pieces, in any order.

#include "kernels/change/steps.hpp"

namespace rankfold::change {

/// Takes one of the steps for each of its cores.
template <class Step>
void for_each_core(const Cpu& cpu, const Step& step);
template <class Step>
void for_each_core(const Gpu& gpu, const Step& step);

/// Adds the rows to `total`, which is in the device's memory.
void report(const Cpu& cpu, const Report& job, Tally* total);
void report(const Gpu& gpu, const Report& job, Tally* total);

/// What is known of some cores between the steps, and the order of those steps.
template <class On>
class Workspace {
 public:
  Workspace(const On& on, const Cores& cores, Scratch& memory)
      : on_(on),
        cores_(cores),
        normals_(memory.take<Normal>(cores.count)),
        moments_(memory.take<Moments>(cores.count)),
        // The moments are done with by then.
        heights_(reinterpret_cast<Heights*>(moments_)) {
    static_assert(2 * sizeof(Heights) <= sizeof(Moments));
    on.set_bytes(normals_, 0, cores.count * Index{sizeof(Normal)});
  }

  static Index bytes(Index cores) { return cores * Index{sizeof(Normal) + sizeof(Moments)} + 2 * device_alignment; }

  /// `each_tree(reach, take)` must call `take(tree)` on trees that hold, once, each point within that squared distance
  /// of some core. Call this for each radius in turn, with the earlier survey.
  template <class EachTree>
  void find_normals(double radius, const Vector* viewpoint, const EachTree& each_tree) const {
    const double reach = tree::greatest_square_within(radius);
    on_.set_bytes(moments_, 0, cores_.count * Index{sizeof(Moments)});
    each_tree(reach, [&](const Tree& tree) {
      for_each_core(on_, GatherBalls{tree, cores_, reach, Grid::within(radius), moments_});
    });
    for_each_core(on_,
                  ImproveNormals{cores_, moments_, viewpoint != nullptr, viewpoint ? *viewpoint : Vector{}, normals_});
  }

  template <class EachTree>
  void compare(const Cylinder& cylinder, double registration_error, const EachTree& before, const EachTree& after,
               Change* changes) const {
    on_.set_bytes(heights_, 0, 2 * cores_.count * Index{sizeof(Heights)});
    Heights* later = heights_ + cores_.count;
    for (const auto& [each_tree, heights] : {std::pair(&before, heights_), std::pair(&after, later)}) {
      const GatherCylinders step{{}, cores_, normals_, cylinder, heights};
      (*each_tree)(cylinder.reach(), [&](const Tree& tree) {
        GatherCylinders on_tree = step;
        on_tree.tree = tree;
        for_each_core(on_, on_tree);
      });
    }
    for_each_core(on_, Compare{cores_, normals_, heights_, later, cylinder.grid, registration_error, changes});
  }

 private:
  const On& on_;
  Cores cores_;
  Normal* normals_;
  Moments* moments_;
  Heights* heights_;
};

}  // namespace rankfold::change
