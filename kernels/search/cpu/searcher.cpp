// The CPU's searcher. It quantises a stretch of a tile at a time, and shares that out in turns.

#include <deque>

#include "core/cpu/parallel.hpp"
#include "kernels/search/common.hpp"
#include "kernels/search/cpu/worker.hpp"

namespace rankfold::search {
namespace {

using topk::Precision, topk::QuantisedCodes;

/// A turn's probes stay in the L2 cache, and its survivors take a mebibyte or two at most.
constexpr Index most_turn_probes = 60;
constexpr Index turn_pairs = Index{1} << 17, finishing_pairs = Index{1} << 15;
constexpr Index turn_row_values = Index{3} << 19;
constexpr Index dense_turn_values = Index{1} << 17, assigning_turn_pairs = Index{1} << 19;
/// With no lists, a longer turn would only hold more survivors.
constexpr Index narrow_turn_rows = Index{1} << 15;
/// The more rows a tile has, the fewer of them enter a list only to leave it again.
constexpr Index streamed_values = Index{1} << 23;
/// So that a job can still be stopped within a second or two.
constexpr double products_per_thread = 1e11;

Index turn_rows_for(const Plan& plan) {
  return round_up(std::clamp<Index>(turn_row_values / plan.dims, 1, turn_pairs / 64), QuantisedCodes::row_multiple);
}

Index quantised_rows_for(const Cpu& cpu, const Plan& plan) {
  return std::min(turn_rows_for(plan) * cpu.threads(), most_tile_rows);
}

/// The cheapest, by the nanoseconds that each takes on one core with AVX-512. Only their ratios matter.
CpuPath path_for(const TileWork& work) {
  const Plan& plan = work.plan;
  const Vectors& gallery = work.gallery;
  const auto probes = static_cast<double>(plan.probes), dims = static_cast<double>(plan.dims);
  const auto rows = static_cast<double>(gallery.rows.size());
  const double top = std::min<double>(static_cast<double>(plan.top), rows), passes = is_cosine(plan.measure) ? 2 : 1;
  const double insertions = top > 0 ? top * (1 + std::log(rows / top)) : 0;
  // Scattered pairs cost less the more of them share a row.
  const double apart = top * (are_bytes(plan.dims, work.probes.stored.dtype, gallery.dtype) ? 0.04 : 0.12),
               together = 0.034 * rows;
  const double refining = 30 * top + dims * apart * together / (apart + together);
  const auto turns_of = [&](Index most) { return static_cast<double>(ceil_div(plan.probes, most)); };
  const auto lanes = static_cast<double>(round_up(plan.probes, plan.probes > 16 ? 32 : 16));
  const double quantising = (probes + (gallery.kept ? 0 : rows)) * (25 + 0.33 * dims);
  const double by_codes = quantising + probes * (90 + rows * (0.25 + 0.006 * dims) + 5 * insertions + refining);
  const double estimating =
      rows * (2 + 0.1 * dims + probes * (1.6 + (fits_float(gallery.dtype) ? 0.012 : 0.028) * dims));
  const double by_estimates = estimating + probes * (5 * insertions + refining);
  const double framing = rows * turns_of(most_narrow_probes(plan)) * (passes * 8 + 0.24 * dims);
  const double narrowly = framing + rows * lanes * (0.07 + 0.012 * dims) + probes * (30 + 0.5 * dims + refining);
  const double turning = rows * turns_of(most_turn_probes) * (1 + 0.36 * dims);
  const double densely = turning + probes * (130 + 0.6 * dims + rows * (0.05 + 0.025 * dims) + 11 * insertions);
  const double by_leaders = probes * (0.5 * dims + rows * (0.03 + 0.011 * dims) + refining);
  const double costs[] = {by_codes, plan.probes > most_turn_probes || gallery.kept ? INFINITY : by_estimates,
                          can_narrow(plan, work.selection) ? narrowly : INFINITY, densely,
                          plan.assigns && plan.dims <= most_narrow_dims ? by_leaders : INFINITY};
  const std::optional<CpuPath> wanted = plan.tuning.path;
  if (wanted && (wanted == CpuPath::estimates || std::isfinite(costs[static_cast<int>(*wanted)]))) return *wanted;
  return static_cast<CpuPath>(std::ranges::min_element(costs) - costs);
}

struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : centre(memory.take<double>(plan.dims)),
        terms(memory.take<double>(plan.probes)),
        codes(Precision::int16, plan.probes, plan.dims, memory) {}

  double* centre;
  double* terms;
  QuantisedCodes codes;
};

class CpuSearcher final : public Searcher {
 public:
  CpuSearcher(const Cpu& cpu, const Plan& plan, const Vectors& probes)
      : cpu_(cpu),
        plan_(plan),
        block_(cpu, topk::bytes_for<Resident>(plan)),
        memory_(block_),
        resident_(plan, memory_),
        probes_{.stored = probes, .terms = resident_.terms} {}

  void search(const Vectors& gallery, const Target& target, Scratch scratch) override {
    TileWork work{plan_, probes_, gallery, target, selection_for(plan_, probes_.stored, gallery)};
    std::deque<Worker> workers;
    for (int thread = 0; thread < cpu_.threads(); ++thread) workers.emplace_back(work);
    switch (path_for(work)) {
      case CpuPath::leaders:
        assign(work, workers);
        break;
      case CpuPath::narrow:
        search_narrow(work, workers);
        break;
      case CpuPath::dense:
        search_densely(work, workers);
        break;
      case CpuPath::estimates:
        widen_probes();
        prefilter(work, workers, scratch);
        break;
      case CpuPath::codes:
        prepare_probes(gallery);
        prefilter(work, workers, scratch);
    }
    counts_.computed += work.computed;
  }

  PrefilterCounts counts() const override { return counts_; }

 private:
  void assign(const TileWork& work, std::deque<Worker>& workers) const {
    const FewRows rows(plan_.measure, plan_.dims, probes_.stored, work.gallery);
    const Index turn = round_up(std::min<Index>(ceil_div(assigning_turn_pairs, work.gallery.rows.size()), 1024), 256);
    parallel_for(cpu_.threads(), plan_.probes, turn,
                 [&](Range probes, int thread) { workers[thread].take_assigning_turn(probes, rows); });
  }

  void search_narrow(TileWork& work, std::deque<Worker>& workers) {
    find_frame(work.gallery);
    // Each part of the rows fills lists of its own, so there are only as many as keep the threads busy.
    const Index all = work.gallery.rows.size(), probes = most_narrow_probes(plan_);
    const Index parts = ceil_div(4 * cpu_.threads(), std::max<Index>(ceil_div(plan_.probes, probes), 1));
    const Index enough = std::max({ceil_div(all, parts), 8 * plan_.top, ceil_div(dense_turn_values, plan_.dims)});
    const Index rows = plan_.top > 0 ? enough : std::min(enough, narrow_turn_rows);
    work.shares_lists = all > rows;
    share_out(all, rows, probes,
              [&](Range some, Range part, int thread) { workers[thread].take_narrow_turn(some, part); });
  }

  void search_densely(TileWork& work, std::deque<Worker>& workers) const {
    const Index all = work.gallery.rows.size(), rows = round_up(ceil_div(dense_turn_values, plan_.dims), 64);
    work.shares_lists = all > rows;
    share_out(all, rows, most_turn_probes,
              [&](Range probes, Range part, int thread) { workers[thread].take_dense_turn(probes, part); });
  }

  void prefilter(TileWork& work, std::deque<Worker>& workers, const Scratch& scratch) {
    const Vectors& gallery = work.gallery;
    const Index rows = gallery.rows.size();
    work.shares_lists = plan_.top > 0 && rows > turn_rows_for(plan_);
    if (work.shares_lists) work.waiting.resize(plan_.probes, {-INFINITY});
    const bool quantises = !gallery.kept && probes_.wide.empty();
    const Index at_once = quantises ? quantised_rows_for(cpu_, plan_) : rows;
    for (Index first = 0; first < rows; first += at_once) {
      const Range stretch{first, std::min(first + at_once, rows)};
      QuantisedCodes codes = gallery.kept ? gallery.kept->codes : QuantisedCodes();
      if (quantises) {
        Scratch memory = scratch;
        codes = {Precision::int16, stretch.size(), plan_.dims, memory};
        quantise(cpu_, probes_.frame, Side::gallery, gallery, stretch, codes, nullptr);
      }
      take_turns(workers, stretch, codes);
    }
    // Probes that finish together may share rows, but a few with long lists must still keep the threads busy.
    const Index top = std::max<Index>(plan_.top, 1), fewest = ceil_div(most_turn_probes, top);
    const Index together = std::min({most_turn_probes, finishing_pairs / top, plan_.probes / (2 * cpu_.threads())});
    parallel_for(cpu_.threads(), std::ssize(work.waiting), std::max(together, fewest),
                 [&](Range probes, int thread) { workers[thread].finish(probes); });
    counts_.bounded[static_cast<int>(Precision::int16)] += plan_.probes * rows;
  }

  void widen_probes() {
    probes_.wide.resize(plan_.probes);
    for (Index probe = 0; probe < plan_.probes; ++probe)
      probes_.wide[probe].load(plan_.measure, plan_.dims, probes_.stored, probe);
  }

  void find_frame(const Vectors& gallery) {
    if (serves(probes_.frame, gallery)) return;
    probes_.frame = frame_for(cpu_, plan_, gallery, resident_.centre);
    has_codes_ = false;
  }

  /// Probes that have only one turn are quantised in it, so that they are read from memory once. Each thread then
  /// reuses a few rows of the codes, and the first turn's probes are checked before any row is.
  void prepare_probes(const Vectors& gallery) {
    probes_.wide.clear();
    find_frame(gallery);
    if (has_codes_) return;
    has_codes_ = gallery.rows.size() > turn_rows_for(plan_) || plan_.probes <= 4 * cpu_.threads() * most_turn_probes;
    quantise_probes({0, has_codes_ ? plan_.probes : most_turn_probes}, resident_.codes);
  }

  void quantise_probes(Range probes, const QuantisedCodes& into) const {
    quantise(cpu_, probes_.frame, Side::probes, probes_.stored, probes, into, resident_.terms + probes.begin);
  }

  void take_turns(std::deque<Worker>& workers, Range stretch, const QuantisedCodes& codes) const {
    const Index rows = turn_rows_for(plan_);
    const bool quantises = probes_.wide.empty() && !has_codes_;
    share_out(stretch.size(), rows, std::clamp<Index>(turn_pairs / rows, 1, most_turn_probes),
              [&](Range probes, Range part, int thread) {
                const Index first = quantises ? thread * most_turn_probes : probes.begin;
                const QuantisedCodes own = resident_.codes.part({first, first + probes.size()});
                if (quantises) quantise_probes(probes, own);
                workers[thread].take_turn(probes, {stretch.begin + part.begin, stretch.begin + part.end}, own,
                                          codes.values ? codes.part(part) : codes);
              });
  }

  /// Turns of so many rows and probes.
  void share_out(Index all_rows, Index rows, Index probes, const std::function<void(Range, Range, int)>& take) const {
    const Index groups = ceil_div(plan_.probes, probes);
    parallel_for(cpu_.threads(), groups * ceil_div(all_rows, rows), 1, [&](Range turns, int thread) {
      for (Index turn = turns.begin; turn < turns.end; ++turn) {
        const Index probe = turn % groups * probes, row = turn / groups * rows;
        take({probe, std::min(probe + probes, plan_.probes)}, {row, std::min(row + rows, all_rows)}, thread);
      }
    });
  }

  const Cpu& cpu_;
  Plan plan_;
  Buffer<std::byte> block_;
  Scratch memory_;
  Resident resident_;
  PreparedProbes probes_;
  bool has_codes_ = false;
  PrefilterCounts counts_;
};

}  // namespace

topk::Footprint footprint(const Cpu& cpu, const Plan& plan, Index tile_rows) {
  const Index stretch = quantised_rows_for(cpu, plan);
  const auto in_time = static_cast<Index>(products_per_thread * cpu.threads() /
                                          static_cast<double>((plan.probes + 64) * (plan.dims + 16)));
  const auto in_stretches = [&](Index rows) {
    return std::min(round_up(std::max(rows, stretch), stretch), most_tile_rows);
  };
  return {.resident_bytes = topk::bytes_for<Resident>(plan),
          .scratch_bytes = topk::bytes_for<QuantisedCodes>(Precision::int16, std::min(tile_rows, stretch), plan.dims),
          .preferred_rows = in_stretches(std::min(in_time, streamed_values / plan.dims)),
          .granule = QuantisedCodes::row_multiple,
          .preferred_rows_in_place = in_stretches(in_time)};
}

std::unique_ptr<Searcher> make_searcher(const Cpu& cpu, const Plan& plan, const Vectors& probes) {
  return std::make_unique<CpuSearcher>(cpu, plan, probes);
}

void turn(const Cpu& /*cpu*/, Measure measure, topk::Lists lists) {
  for (double& score : std::span(lists.scores, lists.probes * lists.top)) score = turned(measure, score);
}

}  // namespace rankfold::search
