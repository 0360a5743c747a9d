#pragma once

// A thread's turn prefilters some probes against some rows. The survivors' lower bounds raise the pruning thresholds,
// so most can wait, and only those that are left at the end of the tile are computed.

#include <atomic>
#include <mutex>

#include "kernels/search/cpu/dense.hpp"
#include "kernels/search/cpu/popular.hpp"

namespace rankfold::search {

/// The probes as a prefilter takes them: in a frame or, if they are few, in float64.
struct PreparedProbes {
  Vectors stored;
  Frame frame;
  const double* terms = nullptr;
  std::vector<WideRow> wide;
};

/// What all turns on a tile share.
struct TileWork {
  const Plan& plan;
  const PreparedProbes& probes;
  const Vectors& gallery;
  const Target& target;
  topk::Selection selection;
  /// For each probe, with rows of the tile. Empty if none are to wait.
  std::vector<topk::PrefilteredProbe> waiting;
  /// Whether several turns may have the same lists.
  bool shares_lists = false;
  std::array<std::mutex, 64> locks;
  std::atomic<Index> computed = 0;
};

/// One thread's work, with the room that it reuses.
class Worker {
 public:
  explicit Worker(TileWork& work)
      : work_(work), plan_(work.plan), popular_(work.plan, work.probes.stored, work.gallery) {}

  /// `rows` count within the tile. The codes begin with the turn's own, unless there are none.
  void take_turn(Range probes, Range rows, const topk::QuantisedCodes& probe_codes,
                 const topk::QuantisedCodes& row_codes);
  /// The same with no prefilter.
  void take_dense_turn(Range probes, Range rows);
  /// The same with the float32 prefilter.
  void take_narrow_turn(Range probes, Range rows);
  /// Assigns each probe to the best of all the rows.
  void take_assigning_turn(Range probes, const FewRows& rows);
  /// Computes the survivors that have waited.
  void finish(Range probes);

 private:
  std::unique_lock<std::mutex> lock(Index probe);
  topk::Match bar_of(Index probe) const;
  double least_key(Index probe) const { return bar_of(probe).score; }
  float pruning_threshold_for(Index probe, double key) const;
  bool has_too_many(const topk::PrefilteredProbe& line) const;
  void thin(topk::PrefilteredProbe& line);
  void drop_passed_over(Index probe, Range rows, topk::PrefilteredProbe& line) const;
  void compute_best(Index probe, Range rows, topk::PrefilteredProbe& line);
  void wait_or_list(Index probe, Range rows, topk::PrefilteredProbe& line);
  void list(Index probe, Index first_row, std::span<const topk::Survivor> survivors);
  void end_turn(Range probes, Range rows);
  void compute_listed();
  void compute_dense(Range rows);
  void deliver(Index probe, std::vector<topk::Match>& matches);

  TileWork& work_;
  const Plan& plan_;
  topk::CpuPrefilter prefilter_;
  std::vector<topk::PrefilteredProbe> lines_;
  std::vector<double> least_keys_;
  std::vector<ScatteredPair> listed_;
  PopularRows popular_;
  std::vector<ScatteredPair*> scattered_;
  std::vector<topk::Match> matches_;
  /// The probes whose pairs with the turn's rows are all to be computed.
  std::vector<Index> dense_;
  std::optional<DensePairs> dense_pairs_;
  int dense_turns_left_ = 0;
};

}  // namespace rankfold::search
