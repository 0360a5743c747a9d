// A thread adds a piece's increments into a batch of steps, with vectors, and then moves the batch to the tracks one
// value at a time. If the batch is a whole number of periods, all of the piece can pile up in it before that move.

#include <atomic>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/recur/cpu_philox.hpp"
#include "kernels/recur/pieces.hpp"

namespace rankfold::recur {
namespace {

constexpr Index batch_values = 1024;
constexpr Index longest_period_values = 1 << 15;
constexpr Index chunk_values = 1 << 14;
constexpr Index pieces_per_thread = 8;
constexpr Index columns_per_chunk = 512;

// Calls body(track, lane) for where each track is at `time`.
template <class Body>
void for_each_track(const Tracks& tracks, Index time, Body body) {
  const Slot* slots = tracks.slots;
  const int lanes = tracks.lanes;
  int length = 0;
  int turns = 0;
  for (int track = 0; track < lanes; ++track) {
    const Slot cycle = slots[track];
    if (cycle.cycle_length != length) {
      length = cycle.cycle_length;
      turns = static_cast<int>(time % length);
    }
    body(track, slots[cycle.after(track, turns)].lane);
  }
}

void add_supplied_increments(exact::Operand supplied, Range values, Wrapping* sums) {
  alignas(64) std::int64_t room[batch_values];
  for (Index first = values.begin; first < values.end; first += batch_values) {
    const Range batch{first, std::min(first + batch_values, values.end)};
    const std::int64_t* from = exact::elements_as(supplied, batch, room);
    vectorised([from, to = sums + (first - values.begin), count = batch.size()](auto) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) to[i] += supplied_increment(from[i]);
    });
  }
}

// One thread's means of summing pieces.
class PieceAdder {
 public:
  PieceAdder(const Tracks& tracks, const Increments& increments, const Window& window)
      : tracks_(tracks),
        increments_(increments),
        window_(window),
        periodic_(tracks.period > 0 && tracks.period * tracks.lanes <= longest_period_values),
        batch_steps_(round_up(ceil_div(batch_values, tracks.lanes), periodic_ ? tracks.period : 1)) {}

  // `chain` counts from the window's first.
  void add(Index chain, Range steps, Wrapping* track_sums) {
    batch_.resize(batch_steps_ * tracks_.lanes);
    for (Index first = steps.begin; first < steps.end; first += batch_steps_) {
      const Range batch{first, std::min(first + batch_steps_, steps.end)};
      add_to_batch(chain, batch);
      if (!periodic_) move_batch(batch, track_sums);
    }
    if (periodic_) move_batch({steps.begin, std::min(steps.begin + batch_steps_, steps.end)}, track_sums);
  }

  // For sums that other threads add to as well.
  void add_atomically(Index chain, Range steps, Wrapping* track_sums) {
    own_sums_.assign(tracks_.lanes, 0);
    add(chain, steps, own_sums_.data());
    for (const Wrapping sum : own_sums_) std::atomic_ref(*track_sums++).fetch_add(sum, std::memory_order_relaxed);
  }

 private:
  void add_to_batch(Index chain, Range steps) {
    const Range values{steps.begin * tracks_.lanes, steps.end * tracks_.lanes};
    const PerChain& supplied = increments_.supplied;
    if (supplied.data == nullptr) {
      return add_random_increments(increments_.seed, window_.chains.begin + chain, values, batch_.data());
    }
    const Index offset = chain * supplied.pitch - window_.steps.begin * tracks_.lanes;
    add_supplied_increments(supplied.operand(), {values.begin + offset, values.end + offset}, batch_.data());
  }

  // Leaves the batch zero.
  void move_batch(Range steps, Wrapping* track_sums) {
    Wrapping* step_values = batch_.data();
    for (Index step = steps.begin; step < steps.end; ++step, step_values += tracks_.lanes) {
      for_each_track(tracks_, step,
                     [=](int track, int lane) { track_sums[track] += std::exchange(step_values[lane], 0); });
    }
  }

  Tracks tracks_;
  Increments increments_;
  Window window_;
  bool periodic_;
  Index batch_steps_;
  std::vector<Wrapping> batch_;
  std::vector<Wrapping> own_sums_;
};

}  // namespace

void add_increments(const Cpu& cpu, const Tracks& tracks, const Increments& increments, const Window& window,
                    std::int64_t* sums) {
  if (window.chains.empty() || window.steps.empty()) return;
  const Index chains = window.chains.size();
  const Index pieces_per_chain = ceil_div(cpu.threads() * pieces_per_thread, chains);
  const Pieces pieces(window,
                      std::max(ceil_div(window.steps.size(), pieces_per_chain), ceil_div(chunk_values, tracks.lanes)));
  std::vector adders(cpu.threads(), PieceAdder(tracks, increments, window));
  const Index chunk = ceil_div(chunk_values, pieces.length() * tracks.lanes);
  parallel_for(cpu.threads(), pieces.count() * chains, chunk, [&](Range items, int thread) {
    for (Index item = items.begin; item < items.end; ++item) {
      const Piece piece = pieces[item / chains];
      const Index chain = item % chains;
      auto* track_sums = reinterpret_cast<Wrapping*>(sums) + (piece.row * chains + chain) * tracks.lanes;
      if (pieces.share_rows()) {
        adders[thread].add_atomically(chain, piece.steps, track_sums);
      } else {
        adders[thread].add(chain, piece.steps, track_sums);
      }
    }
  });
}

void accumulate_rows(const Cpu& cpu, Index rows, Index width, std::int64_t* sums) {
  parallel_for(cpu.threads(), width, columns_per_chunk, [=](Range columns, int) {
    vectorised([=](auto) {
      for (Index row = 1; row < rows; ++row) {
        Wrapping* current = reinterpret_cast<Wrapping*>(sums) + row * width + columns.begin;
        const Wrapping* previous = current - width;
        const Index count = columns.size();
#pragma omp simd
        for (Index i = 0; i < count; ++i) current[i] += previous[i];
      }
    });
  });
}

void write_states(const Cpu& cpu, const Tracks& tracks, const PerChain& initial, const Snapshots& snapshots,
                  const std::int64_t* sums, std::int64_t* states) {
  const Index lanes = tracks.lanes;
  parallel_for(cpu.threads(), snapshots.chains * snapshots.rows, ceil_div(chunk_values, lanes), [&](Range items, int) {
    std::vector<std::int64_t> room(lanes);
    const std::int64_t* start = room.data();
    for (Index item = items.begin; item < items.end; ++item) {
      const Index chain = item / snapshots.rows;
      const Index row = item % snapshots.rows;
      if (initial.data != nullptr && (row == 0 || item == items.begin)) {
        start =
            exact::elements_as(initial.operand(), {chain * initial.pitch, chain * initial.pitch + lanes}, room.data());
      }
      const std::int64_t* track_sums = sums + (row * snapshots.chains + chain) * lanes;
      std::int64_t* state = states + item * lanes;
      for_each_track(tracks, snapshots.first_time + row * snapshots.stride, [=](int track, int lane) {
        state[lane] = static_cast<Wrapping>(start[tracks.slots[track].lane]) + track_sums[track];
      });
    }
  });
}

}  // namespace rankfold::recur
