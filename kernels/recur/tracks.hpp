#pragma once

// A permutation only moves values between lanes. Follow one value, its track, and the recurrence is a plain sum of
// the increments that it meets, which can be taken in any order.
//
// The lanes are laid out in slots, cycle by cycle, so that each step moves every value one slot on within its cycle.
// Track k is the value that starts in slot k.

#include <vector>

#include "core/buffer.hpp"

namespace rankfold::recur {

inline constexpr int lane_limit = 65536;

struct Slot {
  int lane;
  int cycle_start;
  int cycle_length;

  /// The slot `turns` after `slot`, which is in this cycle, for `turns` up to the cycle's length.
  RANKFOLD_HD int after(int slot, int turns) const {
    return slot + turns - (slot + turns >= cycle_start + cycle_length ? cycle_length : 0);
  }
};

/// A permutation, in a device's memory.
struct Tracks {
  const Slot* slots;
  const int* slot_of_lane;
  int lanes;
  /// A number of steps that brings every value back to its lane and uses whole Philox blocks; 0 if the least is huge.
  Index period;

  RANKFOLD_HD int slot_of_track(int track, Index time) const {
    const Slot cycle = slots[track];
    return cycle.after(track, static_cast<int>(time % cycle.cycle_length));
  }

  RANKFOLD_HD int track_in_lane(int lane, Index time) const {
    const int slot = slot_of_lane[lane];
    const Slot cycle = slots[slot];
    return cycle.after(slot, cycle.cycle_length - static_cast<int>(time % cycle.cycle_length));
  }
};

/// Owns the tables of Tracks. Lane i of the next state takes lane permutation[i].
class TrackTables {
 public:
  TrackTables(const Device& device, const std::vector<int>& permutation);

  static Index bytes(Index lanes) { return lanes * Index{sizeof(Slot) + sizeof(int)}; }
  Tracks tracks() const { return {slots_.data(), slot_of_lane_.data(), static_cast<int>(slots_.size()), period_}; }

 private:
  Buffer<Slot> slots_;
  Buffer<int> slot_of_lane_;
  Index period_;
};

/// The perfect shuffle of an even number of lanes.
std::vector<int> perfect_shuffle(int lanes);

}  // namespace rankfold::recur
