// The CPU's searcher. A thread's turn prefilters some probes against some rows, and computes the survivors.

#include <atomic>
#include <mutex>
#include <numeric>

#include "core/parallel.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu_steps.hpp"
#include "kernels/topk/cpu_prefilter.hpp"

namespace rankfold::search {
namespace {

using topk::Match, topk::Precision, topk::PrefilteredProbe, topk::QuantisedCodes, topk::Survivor;

constexpr int lanes = WideRows::lanes;
/// A turn's probes stay in the L2 cache, and its survivors take a mebibyte at most.
constexpr Index most_turn_probes = 60;
constexpr Index turn_pairs = Index{1} << 17;
constexpr Index turn_row_values = Index{3} << 19;
/// With this many survivors for each row, it is faster to widen every row once than each for its own probe.
constexpr Index dense_survivors = 6;
/// Every turn moves its lists, so long ones get more rows.
constexpr Index places_per_row = 4;

Index turn_rows_for(const Plan& plan) {
  const Index usual = std::clamp<Index>(turn_row_values / plan.dims, 1, turn_pairs / 64);
  return round_up(std::max(usual, plan.top / places_per_row), QuantisedCodes::row_multiple);
}

Index quantised_rows_for(const Cpu& cpu, const Plan& plan) {
  return std::min(turn_rows_for(plan) * cpu.threads(), most_tile_rows);
}

struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : centre(memory.take<double>(plan.dims)),
        units(memory.take<double>(plan.probes)),
        terms(memory.take<double>(plan.probes)),
        codes(Precision::int16, plan.probes, plan.dims, memory) {}

  double* centre;
  double* units;
  double* terms;
  QuantisedCodes codes;
};

/// Some rows of a tile, quantised.
struct Stretch {
  Stretch(const Plan& plan, Range within_tile, Scratch& memory)
      : rows(within_tile),
        codes(Precision::int16, rows.size(), plan.dims, memory),
        units(memory.take<double>(rows.size())) {}
  explicit Stretch(const KeptCodes& kept) : rows{0, kept.rows}, codes(kept.codes), units(kept.units) {}

  Range rows;
  QuantisedCodes codes;
  double* units;
};

/// What all turns on a tile share.
struct Shared {
  const Plan& plan;
  const Frame& frame;
  const Vectors& probes;
  const Resident& resident;
  const Vectors& gallery;
  const Target& target;
  topk::Selection selection;
  /// Several turns may have the same probes.
  std::array<std::mutex, 64> list_locks;
  std::atomic<Index> computed = 0;
};

/// One thread's work, with the room that it reuses.
class Worker {
 public:
  explicit Worker(Shared& shared) : shared_(shared), plan_(shared.plan), wide_rows_(plan_.measure, plan_.dims) {}

  /// `rows` count within the stretch.
  void take_turn(Range probes, const Stretch& stretch, Range rows) {
    first_probe_ = probes.begin;
    first_row_ = stretch.rows.begin + rows.begin;
    units_ = is_scaled(plan_.measure, shared_.gallery.dtype) ? stretch.units + rows.begin : nullptr;
    lines_.resize(probes.size());
    wide_probes_.resize(probes.size());
    matches_.resize(probes.size());
    for (Index line = 0; line < probes.size(); ++line) lines_[line].pruning_threshold = pruning_threshold_of(line);
    topk::prefilter(shared_.resident.codes, probes.begin, lines_, stretch.codes.part(rows), rows.size(), plan_.dims);

    Index left = 0;
    for (Index line = 0; line < probes.size(); ++line) left += narrow_down(line);
    if (left >= dense_survivors * rows.size()) compute_row_by_row(rows.size());
    for (Index line = 0; line < probes.size(); ++line) {
      compute(line, lines_[line].survivors);
      lines_[line].survivors.clear();
      deliver(line);
    }
  }

 private:
  std::mutex& lock_of(Index probe) { return shared_.list_locks[probe % shared_.list_locks.size()]; }
  Index in_gallery(int row) const { return shared_.gallery.rows.begin + first_row_ + row; }

  float pruning_threshold_of(Index line) {
    const Index probe = first_probe_ + line;
    const std::scoped_lock lock(lock_of(probe));
    const double last = plan_.top > 0 ? shared_.target.lists.of(probe).last().score : -INFINITY;
    return shared_.frame.pruning_threshold_for(std::max(last, shared_.selection.min_score),
                                               shared_.resident.terms[probe]);
  }

  /// Computes the most promising survivors first, since they raise the pruning threshold. Returns how many others are
  /// left.
  Index narrow_down(Index line) {
    const Index probe = first_probe_ + line;
    std::vector<Survivor>& survivors = lines_[line].survivors;
    std::erase_if(survivors, [&](Survivor pair) { return shared_.selection.passes_over(probe, in_gallery(pair.row)); });
    if (survivors.empty()) return 0;
    wide_probes_[line].load(shared_.probes, plan_.dims, probe, shared_.resident.units[probe]);
    const Index first = round_up(plan_.top, lanes);
    if (plan_.top == 0 || std::ssize(survivors) < 2 * first) return std::ssize(survivors);

    std::ranges::nth_element(survivors, survivors.end() - first, {}, &Survivor::upper);
    compute(line, std::span(survivors).last(first));
    deliver(line);
    survivors.resize(survivors.size() - first);
    std::erase_if(survivors, [pruning_threshold = pruning_threshold_of(line)](Survivor pair) {
      return pair.upper < pruning_threshold;
    });
    return std::ssize(survivors);
  }

  void compute(Index line, std::span<const Survivor> survivors) {
    for (std::size_t start = 0; start < survivors.size(); start += lanes) {
      const std::size_t count = std::min<std::size_t>(lanes, survivors.size() - start);
      int rows[lanes];
      for (std::size_t lane = 0; lane < count; ++lane) rows[lane] = survivors[start + lane].row;
      wide_rows_.load(shared_.gallery, first_row_, units_, {rows, count});
      const WideRows::Keys keys = wide_rows_.keys(wide_probes_[line]);
      for (std::size_t lane = 0; lane < count; ++lane) matches_[line].push_back({keys[lane], in_gallery(rows[lane])});
    }
  }

  /// Takes all lines' survivors.
  void compute_row_by_row(Index rows) {
    const Index runs = ceil_div(rows, lanes);
    wanted_.assign(lines_.size() * runs, 0);
    for (std::size_t line = 0; line < lines_.size(); ++line) {
      for (const Survivor pair : lines_[line].survivors)
        wanted_[line * runs + pair.row / lanes] |= 1U << pair.row % lanes;
      lines_[line].survivors.clear();
    }
    for (Index run = 0; run < runs; ++run) {
      int own[lanes];
      std::iota(own, own + lanes, static_cast<int>(run * lanes));
      wide_rows_.load(shared_.gallery, first_row_, units_, std::span(own, std::min<Index>(lanes, rows - run * lanes)));
      for (std::size_t line = 0; line < lines_.size(); ++line) {
        const unsigned wanted = wanted_[line * runs + run];
        if (wanted == 0) continue;
        const WideRows::Keys keys = wide_rows_.keys(wide_probes_[line]);
        for (int lane = 0; lane < lanes; ++lane) {
          if (wanted >> lane & 1) matches_[line].push_back({keys[lane], in_gallery(own[lane])});
        }
      }
    }
  }

  void deliver(Index line) {
    std::vector<Match>& matches = matches_[line];
    if (matches.empty()) return;
    const Index probe = first_probe_ + line;
    shared_.computed += std::ssize(matches);
    if (const auto bad = std::ranges::find(matches, overflowed, &Match::score); bad != matches.end()) {
      reject_overflow(shared_.probes, probe, shared_.gallery, bad->index - shared_.gallery.rows.begin);
    }
    std::erase_if(matches, [&](Match match) { return match.score < shared_.selection.min_score; });
    if (plan_.top > 0) {
      const std::scoped_lock lock(lock_of(probe));
      keep_best(shared_.target.lists.of(probe), matches);
    } else {
      const topk::PairCollector& pairs = shared_.target.pairs;
      Index slot = pairs.reserve(probe, std::ssize(matches));
      for (const Match match : matches) pairs.put(slot++, probe, match.index, turned(plan_.measure, match.score));
    }
    matches.clear();
  }

  Shared& shared_;
  const Plan& plan_;
  Index first_probe_ = 0;
  /// Within the tile.
  Index first_row_ = 0;
  const double* units_ = nullptr;
  std::vector<PrefilteredProbe> lines_;
  std::vector<WideProbe> wide_probes_;
  std::vector<std::vector<Match>> matches_;
  WideRows wide_rows_;
  std::vector<unsigned> wanted_;
};

class CpuSearcher final : public Searcher {
 public:
  CpuSearcher(const Cpu& cpu, const Plan& plan, const Vectors& probes)
      : cpu_(cpu),
        plan_(plan),
        probes_(probes),
        block_(cpu, topk::bytes_for<Resident>(plan)),
        memory_(block_),
        resident_(plan, memory_) {}

  void search(const Vectors& gallery, const Target& target, Scratch scratch) override {
    if (!serves(frame_, gallery)) {
      frame_ = frame_for(cpu_, plan_, gallery, resident_.centre);
      quantise(cpu_, frame_, Side::probes, probes_, {0, plan_.probes}, resident_.codes, resident_.units,
               resident_.terms);
    }
    Shared shared{plan_, frame_, probes_, resident_, gallery, target, selection_for(plan_, probes_, gallery)};
    std::vector<Worker> workers(cpu_.threads(), Worker(shared));
    if (gallery.kept) take_turns(workers, Stretch(*gallery.kept));
    const Index rows = gallery.rows.size();
    const Index at_once = quantised_rows_for(cpu_, plan_);
    for (Index first = 0; !gallery.kept && first < rows; first += at_once) {
      Scratch memory = scratch;
      const Stretch stretch(plan_, {first, std::min(first + at_once, rows)}, memory);
      quantise(cpu_, frame_, Side::gallery, gallery, stretch.rows, stretch.codes, stretch.units, nullptr);
      take_turns(workers, stretch);
    }
    counts_.bounded[static_cast<int>(Precision::int16)] += plan_.probes * rows;
    counts_.computed += shared.computed;
  }

  PrefilterCounts counts() const override { return counts_; }

 private:
  void take_turns(std::vector<Worker>& workers, const Stretch& stretch) const {
    const Index rows = turn_rows_for(plan_);
    const Index probes = std::clamp<Index>(turn_pairs / rows, 1, most_turn_probes);
    const Index groups = ceil_div(plan_.probes, probes);
    parallel_for(cpu_.threads(), groups * ceil_div(stretch.rows.size(), rows), 1, [&](Range turns, int thread) {
      for (Index turn = turns.begin; turn < turns.end; ++turn) {
        const Index probe = turn % groups * probes, row = turn / groups * rows;
        workers[thread].take_turn({probe, std::min(probe + probes, plan_.probes)}, stretch,
                                  {row, std::min(row + rows, stretch.rows.size())});
      }
    });
  }

  const Cpu& cpu_;
  Plan plan_;
  Vectors probes_;
  Buffer<std::byte> block_;
  Scratch memory_;
  Resident resident_;
  Frame frame_;
  PrefilterCounts counts_;
};

}  // namespace

topk::Footprint footprint(const Cpu& cpu, const Plan& plan, Index tile_rows) {
  const Index rows = quantised_rows_for(cpu, plan);
  return {topk::bytes_for<Resident>(plan), topk::bytes_for<Stretch>(plan, Range{0, std::min(tile_rows, rows)}), rows,
          QuantisedCodes::row_multiple};
}

std::unique_ptr<Searcher> make_searcher(const Cpu& cpu, const Plan& plan, const Vectors& probes) {
  return std::make_unique<CpuSearcher>(cpu, plan, probes);
}

void turn(const Cpu& /*cpu*/, Measure measure, topk::Lists lists) {
  for (double& score : std::span(lists.scores, lists.probes * lists.top)) score = turned(measure, score);
}

}  // namespace rankfold::search
