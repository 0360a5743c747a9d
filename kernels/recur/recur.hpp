#pragma once

// The recurrence y[j] = x[j] + |r(t, j)|, x[i] = y[permutation[i]], as three steps that are each parallel in time:
// sum the increments along each track, accumulate those sums, and put the tracks back in their lanes.
//
// `sums` is always a table of (rows, chains, tracks) in the device's memory. All arithmetic wraps, so parts of a table
// from different calls or ranks merge by addition.
//
// Method: a parallel scan over pieces of time. Ours: increments are summed along the tracks that the permutation makes.

#include <cstdint>

#include "core/device.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/recur/tracks.hpp"

namespace rankfold::recur {

/// Integers of any type in the device's memory, read as int64. A pitch of 0 gives every chain the same ones.
struct PerChain {
  const void* data = nullptr;
  DType dtype = DType::int64;
  Index pitch = 0;

  constexpr exact::Operand operand() const { return {data, dtype == DType::uint64 ? DType::int64 : dtype}; }
};

struct Increments {
  /// (chains, steps, lanes), from the window's first chain and step. With no data, Philox supplies them.
  PerChain supplied;
  std::uint64_t seed = 0;
};

/// Some steps of some chains. Step t belongs to row t / stride, and the table starts at the first step's row.
struct Window {
  Range chains;
  Range steps;
  Index stride;
};

/// Adds the window's increments to the rows and tracks that they belong to.
void add_increments(const Cpu& cpu, const Tracks& tracks, const Increments& increments, const Window& window,
                    std::int64_t* sums);
void add_increments(const Gpu& gpu, const Tracks& tracks, const Increments& increments, const Window& window,
                    std::int64_t* sums);

/// Adds to each row all the rows before it. `width` is chains times lanes.
void accumulate_rows(const Cpu& cpu, Index rows, Index width, std::int64_t* sums);
void accumulate_rows(const Gpu& gpu, Index rows, Index width, std::int64_t* sums);

/// Row r of a table holds the sums of all steps before first_time + r * stride.
struct Snapshots {
  Index chains;
  Index rows;
  Index first_time;
  Index stride;
};

/// Writes the (chains, rows, lanes) states that the sums lead to from `initial`, or from zero if it has no data.
void write_states(const Cpu& cpu, const Tracks& tracks, const PerChain& initial, const Snapshots& snapshots,
                  const std::int64_t* sums, std::int64_t* states);
void write_states(const Gpu& gpu, const Tracks& tracks, const PerChain& initial, const Snapshots& snapshots,
                  const std::int64_t* sums, std::int64_t* states);

}  // namespace rankfold::recur
