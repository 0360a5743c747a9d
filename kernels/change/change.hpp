#pragma once

// M3C2: signed change along local normals. The sums are exact, so a cloud may be met in any pieces, in any order.
//
// Method: M3C2, of Lague, Brodu and Leroux. Ours: its moments are summed as integers, in any order.

#include "kernels/change/lines.hpp"

namespace rankfold::change {

/// Takes one of the steps for each of its cores.
template <class Step>
void for_each_core(const Cpu& cpu, const Step& step);
template <class Step>
void for_each_core(const Gpu& gpu, const Step& step);

/// Adds the rows to the totals, which are in the device's memory.
void report(const Cpu& cpu, const Report& job, Tally* total, NormalTally* normals);
void report(const Gpu& gpu, const Report& job, Tally* total, NormalTally* normals);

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
  /// of some core. The moments are in the order of the cores, and last until the next call.
  template <class EachTree>
  const Moments* gather_balls(double radius, const EachTree& each_tree) const {
    const double reach = tree::greatest_square_within(radius);
    on_.set_bytes(moments_, 0, cores_.count * Index{sizeof(Moments)});
    each_tree(reach, [&](const Tree& tree) {
      for_each_core(on_, GatherBalls{tree, cores_, reach, Grid::within(radius), normals_, moments_});
    });
    return moments_;
  }

  void point_normals_up() const { for_each_core(on_, PointUp{cores_, normals_}); }

  /// Call this for each radius in turn, with the earlier survey, and then with the later one for what `settle_normals`
  /// finds missing.
  template <class EachTree>
  void find_normals(double radius, const Vector* viewpoint, const EachTree& each_tree) const {
    for_each_core(on_, ImproveNormals{cores_, gather_balls(radius, each_tree), viewpoint != nullptr,
                                      viewpoint ? *viewpoint : Vector{}, normals_});
  }

  /// Keeps the normals so far, and returns whether any core has none.
  bool settle_normals() const {
    auto* missing = reinterpret_cast<Flag*>(moments_);
    on_.set_bytes(missing, 0, sizeof(Flag));
    for_each_core(on_, SettleNormals{cores_, normals_, missing});
    return on_.fetch(missing, 1).front().is_up != 0;
  }

  /// A survey that has more points than the cores can reach has `follow_lines(cores, empty)` for them.
  template <class EachTree>
  void compare(const Cylinder& cylinder, double registration_error, const EachTree& before, const EachTree& after,
               Change* changes) const {
    on_.set_bytes(heights_, 0, 2 * cores_.count * Index{sizeof(Heights)});
    Heights* later = heights_ + cores_.count;
    gather_heights(before, {normals_, heights_, cylinder});
    gather_heights(after, {normals_, later, cylinder});
    for_each_core(on_, Compare{cores_, normals_, heights_, later, cylinder.grid, registration_error, changes});
  }

 private:
  template <class EachTree>
  void gather_heights(const EachTree& survey, const EmptyCylinders& empty) const {
    survey(empty.cylinder.reach(), [&](const Tree& tree) {
      for_each_core(on_, GatherCylinders{tree, cores_, normals_, empty.cylinder, empty.heights});
      for_each_core(on_, FollowLines{tree, cores_, empty});
    });
    if constexpr (requires { survey.follow_lines(cores_, empty); }) survey.follow_lines(cores_, empty);
  }

  const On& on_;
  Cores cores_;
  Normal* normals_;
  Moments* moments_;
  Heights* heights_;
};

}  // namespace rankfold::change
