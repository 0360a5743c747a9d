// No value ever moves between threads: each sums increments in registers, and adds them to their tracks at its end.

#include "core/gpu/cuda_for_each.cuh"
#include "core/math/philox.hpp"
#include "kernels/exact/cuda_operand.hpp"
#include "kernels/recur/pieces.hpp"

namespace rankfold::recur {
namespace {

constexpr Index threads_per_multiprocessor = 16384;  // more than fit at once, so that none is left to finish alone
// Finding its place costs a thread about as much as ten turns of its loop.
constexpr Index least_turns = 64;
constexpr Index least_periods = 4;
constexpr Index run_rows = 32;

// One thread's work: a column of a piece of a chain, which counts from the window's first.
struct Share {
  Index chain;
  Range steps;
  Index column;
  std::int64_t* track_sums;

  __device__ void add(int track, Wrapping sum) const {
    atomicAdd(reinterpret_cast<unsigned long long*>(track_sums + track), static_cast<unsigned long long>(sum));
  }
};

// Gives each piece of each chain to `columns` threads, whose loops turn once in `steps_per_turn`.
template <class Body>
void for_each_share(const Gpu& gpu, const Window& window, Index lanes, Index columns, Index steps_per_turn,
                    std::int64_t* sums, Body body) {
  const Index chains = window.chains.size();
  const Index pieces_per_chain = ceil_div(gpu.info().multiprocessors * threads_per_multiprocessor, chains * columns);
  const Pieces pieces(window, std::max(ceil_div(window.steps.size(), pieces_per_chain), least_turns * steps_per_turn));
  for_each(gpu, pieces.count() * chains * columns, [=] __device__(Index i) {
    const Index item = i / columns;
    const Piece piece = pieces[item / chains];
    const Index chain = item % chains;
    if (!piece.steps.empty()) body(Share{chain, piece.steps, i % columns, sums + (piece.row * chains + chain) * lanes});
  });
}

// Random increments, where the permutation repeats many times. A Philox block's four words go to the same tracks as
// those of the block one period on, so a column is one block of each period, and no word is wasted.
struct SumBlocks {
  Tracks tracks;
  std::uint64_t seed;
  Index first_chain;
  Index blocks_per_period;

  __device__ void operator()(const Share& share) const {
    const Range values{share.steps.begin * tracks.lanes, share.steps.end * tracks.lanes};
    const Index first_block = values.begin / philox_words + share.column;
    const Index whole_end = values.end / philox_words;
    const Index chain = first_chain + share.chain;
    Wrapping sums[philox_words] = {};
    Index block = first_block;
    // The piece may start or end inside a block.
    const auto add_part_of_block = [&] {
      const auto words = philox(block, chain, seed);
      for (int w = 0; w < philox_words; ++w) {
        const Index value = block * philox_words + w;
        if (value >= values.begin && value < values.end) sums[w] += random_increment(words[w]);
      }
      block += blocks_per_period;
    };
    if (block * philox_words < values.begin) add_part_of_block();
    for (; block + blocks_per_period < whole_end; block += 2 * blocks_per_period) {
      const auto words = philox(block, chain, seed);
      const auto next = philox(block + blocks_per_period, chain, seed);
      // Two increments fit in 32 bits.
      for (int w = 0; w < philox_words; ++w) sums[w] += random_increment(words[w]) + random_increment(next[w]);
    }
    while (block * philox_words < values.end) add_part_of_block();
    for (int w = 0; w < philox_words; ++w) {
      const Index value = first_block * philox_words + w;
      share.add(tracks.track_in_lane(static_cast<int>(value % tracks.lanes), value / tracks.lanes), sums[w]);
    }
  }
};

// Any increments and any permutation. A column is a track, which its thread follows from lane to lane.
struct FollowTrack {
  Tracks tracks;
  Increments increments;
  Window window;

  __device__ void operator()(const Share& share) const {
    const PerChain& supplied = increments.supplied;
    if (supplied.data != nullptr) {
      const Index offset = share.chain * supplied.pitch - window.steps.begin * tracks.lanes;
      follow(share, [&](Index value) {
        return supplied_increment(exact::element_as<std::int64_t>(supplied.operand(), offset + value));
      });
    } else {
      follow(share, [&](std::uint64_t value) {
        const auto words = philox(value / philox_words, window.chains.begin + share.chain, increments.seed);
        const bool odd = (value & 1) != 0;
        return random_increment((value & 2) != 0 ? (odd ? words[3] : words[2]) : (odd ? words[1] : words[0]));
      });
    }
  }

  template <class Increment>
  __device__ void follow(const Share& share, Increment increment) const {
    const auto track = static_cast<int>(share.column);
    const Slot cycle = tracks.slots[track];
    int slot = tracks.slot_of_track(track, share.steps.begin);
    Wrapping sum = 0;
    const Index end = share.steps.end * tracks.lanes;
    for (Index step_start = share.steps.begin * tracks.lanes; step_start < end; step_start += tracks.lanes) {
      sum += increment(step_start + __ldg(&tracks.slots[slot].lane));
      slot = cycle.after(slot, 1);
    }
    share.add(track, sum);
  }
};

// Accumulates within runs of rows, then across the runs' last rows, and hands those totals on to the other rows.
void accumulate_spaced_rows(const Gpu& gpu, Index rows, Index width, Index pitch, Wrapping* sums) {
  if (rows <= 1) return;
  for_each(gpu, ceil_div(rows, run_rows) * width, [=] __device__(Index i) {
    const Index first = i / width * run_rows;
    Wrapping* column = sums + i % width;
    Wrapping total = 0;
    for (Index row = first; row < first + run_rows && row < rows; ++row)
      column[row * pitch] = total += column[row * pitch];
  });
  if (rows <= run_rows) return;
  accumulate_spaced_rows(gpu, rows / run_rows, width, pitch * run_rows, sums + (run_rows - 1) * pitch);
  for_each(gpu, (rows - run_rows) * width, [=] __device__(Index i) {
    const Index row = run_rows + i / width;
    Wrapping* column = sums + i % width;
    if (row % run_rows != run_rows - 1) column[row * pitch] += column[(row - row % run_rows - 1) * pitch];
  });
}

}  // namespace

void add_increments(const Gpu& gpu, const Tracks& tracks, const Increments& increments, const Window& window,
                    std::int64_t* sums) {
  if (window.chains.empty() || window.steps.empty()) return;
  const bool repeats = tracks.period > 0 && Pieces::row_length(window) >= least_periods * tracks.period;
  if (repeats && increments.supplied.data == nullptr) {
    const Index blocks_per_period = tracks.period * tracks.lanes / philox_words;
    for_each_share(gpu, window, tracks.lanes, blocks_per_period, tracks.period, sums,
                   SumBlocks{tracks, increments.seed, window.chains.begin, blocks_per_period});
  } else {
    for_each_share(gpu, window, tracks.lanes, tracks.lanes, 1, sums, FollowTrack{tracks, increments, window});
  }
}

void accumulate_rows(const Gpu& gpu, Index rows, Index width, std::int64_t* sums) {
  accumulate_spaced_rows(gpu, rows, width, width, reinterpret_cast<Wrapping*>(sums));
}

void write_states(const Gpu& gpu, const Tracks& tracks, const PerChain& initial, const Snapshots& snapshots,
                  const std::int64_t* sums, std::int64_t* states) {
  for_each(gpu, snapshots.rows * snapshots.chains * tracks.lanes, [=] __device__(Index i) {
    const Index item = i / tracks.lanes;
    const auto track = static_cast<int>(i % tracks.lanes);
    const Index row = item / snapshots.chains;
    const Index chain = item % snapshots.chains;
    Wrapping state = sums[i];
    if (initial.data != nullptr) {
      state += exact::element_as<std::int64_t>(initial.operand(), chain * initial.pitch + tracks.slots[track].lane);
    }
    const int slot = tracks.slot_of_track(track, snapshots.first_time + row * snapshots.stride);
    states[(chain * snapshots.rows + row) * tracks.lanes + tracks.slots[slot].lane] = static_cast<std::int64_t>(state);
  });
}

}  // namespace rankfold::recur
