// The CPU scorer: packs a tile into panels, scores them against a few probes at a time, and keeps the lists.

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/score/checks.hpp"
#include "kernels/score/cpu_panel.hpp"

namespace rankfold::score {
namespace {

/// Probes that meet every panel before the next ones start, so that they stay in the cache.
constexpr Index sweep_probes = 64;
/// Pairs of chunks in a thread's turn, and in its part of a tile: microseconds, and under a second.
constexpr Index turn_work = Index{1} << 16;
constexpr Index tile_work = Index{1} << 29;
/// A thread's part of a packed tile, and the rows in it: few enough for the panels and a sweep's scores to stay cached.
constexpr Index tile_bytes = 2 * mebibyte;
constexpr Index tile_rows_per_thread = 2048;
/// Every tile moves the lists. Long ones get larger tiles, so that a pair pays for this many places, and one a chunk.
constexpr Index places_per_pair = 4;

/// Brings one member at a time into the layout.
class MemberPacker {
 public:
  MemberPacker(const Layout& layout, const Items& items)
      : layout_(layout), items_(items), values_(layout.chunks * chunk_dims), weights_(layout.chunks) {}

  /// Calls `take(chunk, values, weight)` for each chunk of the row.
  template <class Take>
  void pack_row(Index row, Take take) {
    for (Index member = 0; member < layout_.members; ++member) {
      spread(quantised(row * layout_.members + member));
      weigh(row * layout_.members + member);
      for (int chunk = 0; chunk < layout_.chunks; ++chunk) {
        take(member * layout_.chunks + chunk, &values_[chunk * chunk_dims], weights_[chunk]);
      }
    }
  }

 private:
  const std::int8_t* quantised(Index member) {
    const int dims = layout_.dims;
    if (items_.dtype == DType::int8) return static_cast<const std::int8_t*>(items_.values) + member * dims;
    wide_.resize(dims);
    narrow_.resize(dims);
    double* wide = wide_.data();
    std::int8_t* narrow = narrow_.data();
    visit(items_.dtype, [&]<class T>(T) {
      const T* stored = static_cast<const T*>(items_.values) + member * dims;
      for (int dim = 0; dim < dims; ++dim) wide[dim] = static_cast<double>(stored[dim]);
    });
    vectorised([&, dims, wide, narrow](auto) {
      const double peak = greatest_magnitude(wide, dims);
      if (!std::isfinite(peak)) reject_values(items_, member / layout_.members);
      std::transform(wide, wide + dims, narrow, [peak](double value) { return quantise(value, peak); });
    });
    return narrow;
  }

  /// The padding is never written, and so stays zero.
  void spread(const std::int8_t* vector) {
    const int run = layout_.step % chunk_dims == 0 ? layout_.used_dims : layout_.step;
    std::int16_t* into = values_.data();
    for (int dim = 0; dim < layout_.used_dims; dim += run, into += layout_.segment_chunks * chunk_dims) {
      std::copy_n(vector + dim, std::min(run, layout_.used_dims - dim), into);
    }
  }

  void weigh(Index member) {
    const Weights& stored = items_.weights;
    for (int segment = 0; stored.values && segment < stored_weights(stored, layout_); ++segment) {
      if (!is_valid_weight(supplied_weight(stored, layout_, member, segment))) {
        reject_weights(items_, member / layout_.members);
      }
    }
    int squares = 0;
    for (int chunk = 0; chunk < layout_.chunks; ++chunk) {
      for (const std::int16_t value : std::span(&values_[chunk * chunk_dims], chunk_dims)) squares += value * value;
      const int segment = layout_.segment_ending_at(chunk);
      if (segment < 0) continue;
      weights_[chunk] = stored.values ? supplied_weight(stored, layout_, member, segment) : default_weight(squares);
    }
  }

  const Layout& layout_;
  const Items& items_;
  std::vector<double> wide_;
  std::vector<std::int8_t> narrow_;
  std::vector<std::int16_t> values_;
  std::vector<double> weights_;
};

struct TileMemory {
  TileMemory(const Plan& plan, Index rows, Scratch& memory)
      : panels(memory.take<PanelChunk>(ceil_div(rows, panel_rows) * plan.layout.item_chunks())),
        scores(memory.take<double>(plan.top > 0 ? std::min(sweep_probes, plan.probes.size()) * rows : 0)) {}

  PanelChunk* panels;
  double* scores;
};

class CpuScorer final : public Scorer {
 public:
  CpuScorer(const Cpu& cpu, const Plan& plan)
      : cpu_(cpu),
        plan_(plan),
        item_chunks_(plan.layout.item_chunks()),
        probes_(cpu, plan.probes.size() * item_chunks_) {}

  void add_probes(const Items& items) override {
    ProbeChunk* first = probes_.data() + (items.rows.begin - plan_.probes.begin) * item_chunks_;
    parallel_for(cpu_.threads(), items.rows.size(), items_per_turn(panel_rows), [&](Range rows, int) {
      MemberPacker packer(plan_.layout, items);
      for (Index row = rows.begin; row < rows.end; ++row) {
        packer.pack_row(row, [&](Index chunk, const std::int16_t* values, double weight) {
          ProbeChunk& into = first[row * item_chunks_ + chunk];
          std::copy_n(values, chunk_dims, into.values);
          into.weight = weight;
        });
      }
    });
  }

  void score_all(const Items& items, double* scores, Scratch scratch) override {
    const Index rows = items.rows.size();
    const TileMemory tile(plan_, rows, scratch);
    pack(items, tile.panels);
    for (Index probe = 0; probe < plan_.probes.size(); probe += sweep_probes) {
      sweep(probe, tile.panels, rows, scores + probe * rows);
    }
  }

  void keep_top(const Items& items, Lists lists, Scratch scratch) override {
    const Index rows = items.rows.size();
    const TileMemory tile(plan_, rows, scratch);
    pack(items, tile.panels);
    for (Index first = 0; first < plan_.probes.size(); first += sweep_probes) {
      const Index count = sweep(first, tile.panels, rows, tile.scores);
      parallel_for(cpu_.threads(), count, turn_work / 4 / rows, [&](Range part, int) {
        for (Index i = part.begin; i < part.end; ++i) offer(first + i, tile.scores + i * rows, items.rows, lists);
      });
    }
  }

 private:
  Index items_per_turn(Index work_per_chunk) const { return turn_work / (work_per_chunk * item_chunks_); }

  void pack(const Items& items, PanelChunk* panels) const {
    const Index rows = items.rows.size();
    parallel_for(cpu_.threads(), ceil_div(rows, panel_rows), items_per_turn(panel_rows * panel_rows),
                 [&](Range part, int) {
                   MemberPacker packer(plan_.layout, items);
                   if (part.end * panel_rows > rows)
                     std::fill_n(panels + (part.end - 1) * item_chunks_, item_chunks_, PanelChunk{});
                   for (Index row = part.begin * panel_rows; row < std::min(part.end * panel_rows, rows); ++row) {
                     PanelChunk* panel = panels + row / panel_rows * item_chunks_;
                     const Index lane = row % panel_rows;
                     packer.pack_row(row, [=](Index chunk, const std::int16_t* values, double weight) {
                       for (int pair = 0; pair < chunk_dims / 2; ++pair) {
                         std::memcpy(panel[chunk].values[pair][lane], values + 2 * pair, 2 * sizeof(*values));
                       }
                       panel[chunk].weights[lane] = weight;
                     });
                   }
                 });
  }

  /// Writes the table of scores for the probes from `first` on, and returns how many it took.
  Index sweep(Index first, const PanelChunk* panels, Index rows, double* scores) const {
    const Index count = std::min(sweep_probes, plan_.probes.size() - first);
    parallel_for(cpu_.threads(), ceil_div(rows, panel_rows), items_per_turn(panel_rows * count), [&](Range part, int) {
      for (Index panel = part.begin; panel < part.end; ++panel) {
        const Index row = panel * panel_rows;
        score_panel(plan_.layout, probes_.data() + first * item_chunks_, count, panels + panel * item_chunks_,
                    static_cast<int>(std::min<Index>(panel_rows, rows - row)), scores + row, rows);
      }
    });
    return count;
  }

  void offer(Index probe, const double* scores, Range rows, Lists lists) const {
    const topk::Selection selection = plan_.selection();
    const Lists list = lists.of(probe);
    const Match last = list.last();
    std::vector<Match> fresh;
    for (Index i = 0; i < rows.size(); ++i) {
      const Match match{scores[i], rows.begin + i};
      if (selection.admits(probe, match, last)) fresh.push_back(match);
    }
    keep_best(list, fresh);
  }

  const Cpu& cpu_;
  Plan plan_;
  Index item_chunks_;
  Buffer<ProbeChunk> probes_;
};

}  // namespace

Footprint footprint(const Cpu& cpu, const Plan& plan, Index tile_rows) {
  const Index row_bytes = plan.layout.item_chunks() * Index{sizeof(ProbeChunk)};
  const Index row_work = plan.layout.item_chunks() * plan.probes.size();
  const Index rows_per_thread = std::min({tile_bytes / row_bytes, tile_work / row_work, tile_rows_per_thread});
  const Index usual_rows = std::max<Index>(rows_per_thread / panel_rows, 1) * panel_rows * cpu.threads();
  const Index rows_to_repay_lists = plan.top / (places_per_pair + plan.layout.item_chunks());
  return {plan.probes.size() * row_bytes, topk::bytes_for<TileMemory>(plan, tile_rows),
          std::max(usual_rows, round_up(rows_to_repay_lists, panel_rows)), panel_rows};
}

std::unique_ptr<Scorer> make_scorer(const Cpu& cpu, const Plan& plan) { return std::make_unique<CpuScorer>(cpu, plan); }

}  // namespace rankfold::score
