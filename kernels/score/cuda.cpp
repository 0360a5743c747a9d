// The GPU scorer: lays out memory, and picks the kernels for each tile.

#include <algorithm>
#include <utility>

#include "kernels/score/cuda_steps.hpp"
#include "kernels/topk/cuda_lists.hpp"

namespace rankfold::score {
namespace {

/// Up to here it is faster to go pair by pair than to fill the tensor-core kernel's 128 probes with padding.
constexpr Index most_few_probes = 12;
/// A multiple of the prefilter's blocks, which the usual numbers of probes spread evenly over an H100.
constexpr Index prefilter_rows = 768;
/// A tile should keep the GPU busy for milliseconds, and its scores near a gibibyte.
constexpr Index tile_pairs = Index{1} << 26;
constexpr Index most_tile_rows = Index{1} << 20;
constexpr Index tile_bytes = 256 * mebibyte;
/// With few probes reading the file is the whole cost, and small tiles start the overlap sooner.
constexpr Index few_probes_tile_bytes = 64 * mebibyte;
/// The most places of a list that are moved for each pair of a tile, if items are short.
constexpr Index places_per_pair = 4;

bool has_few_probes(const Plan& plan) { return plan.probes.size() <= most_few_probes; }

bool has_long_lists(const Plan& plan) { return plan.top > topk::most_short_places; }

bool prunes(const Plan& plan) {
  return plan.pruning.enabled && plan.top > 0 && !has_few_probes(plan) &&
         Bands::finest(plan.layout).chunks(plan.layout) <= most_bounded_chunks;
}

topk::QuantisedCodes codes_in(Scratch& memory, const Layout& layout, Bands bands, Index count) {
  return {topk::Precision::float16, count, bands.columns(layout), memory};
}

/// Room for items in every form that the plan needs.
template <class SidePanel>
struct Forms {
  Forms(const Plan& plan, Index count, Scratch& memory)
      : values(memory.take<std::int8_t>(count * plan.layout.item_bytes())),
        weights(memory.take<double>(count * plan.layout.item_chunks())) {
    if (!has_few_probes(plan)) panels = memory.take<SidePanel>(SidePanel::count_for(plan.layout, count));
    for_codes = memory;
    if (prunes(plan)) codes_in(memory, plan.layout, Bands::finest(plan.layout), count);
  }

  topk::QuantisedCodes rescaled(const Layout& layout, Bands bands, Index count) const {
    Scratch memory = for_codes;
    return codes_in(memory, layout, bands, count);
  }

  std::int8_t* values;
  double* weights;
  SidePanel* panels = nullptr;
  Scratch for_codes;
};

struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : probes(plan, plan.probes.size(), memory),
        directions(memory.take<Direction>(prunes(plan) ? Bands::finest(plan.layout).chunks(plan.layout) : 0)),
        fault(memory.take<Index>(1)) {}

  Forms<ProbePanel> probes;
  Direction* directions;
  Index* fault;
};

struct TileMemory {
  TileMemory(const Plan& plan, Index rows, Scratch& memory) : gallery(plan, rows, memory), pitch(round_up(rows, 4)) {
    const Index probes = plan.probes.size();
    if (plan.top > 0) scores = memory.take<double>(probes * pitch);
    sorting = {probes, plan.top, rows, memory};
    if (!prunes(plan)) return;
    const Index capacity = probes * rows / plan.pruning.survivor_cost;
    const Index lines = round_up(probes, topk::QuantisedCodes::row_multiple);
    // The upper bounds are spent before the first score is written, so they borrow its table.
    survivors = {{memory.take<float>(lines), memory.take<int>(lines), memory.take<int>(probes * pitch),
                  reinterpret_cast<float*>(scores), pitch},
                 memory.take<Index>(capacity),
                 capacity,
                 memory.take<unsigned long long>(1)};
  }

  Forms<GalleryPanel> gallery;
  Index pitch;
  double* scores = nullptr;
  topk::SortingRoom sorting;
  Survivors survivors{};
};

/// About `rows`, so that the tensor-core kernel's blocks, one to a multiprocessor, leave few idle in the last round.
Index in_whole_rounds(const Gpu& gpu, const Plan& plan, Index rows) {
  const Index probe_panels = ceil_div(plan.probes.size(), panel_probes);
  const Index blocks = round_up(probe_panels * ceil_div(rows, panel_gallery_rows), gpu.info().multiprocessors);
  return blocks / probe_panels * panel_gallery_rows;
}

/// Every tile moves the lists, so it should be as large as they are: in chunks and pairs, against their places.
Index rows_to_repay_lists(const Plan& plan) {
  return plan.probes.size() * plan.top / (plan.layout.item_chunks() + plan.probes.size() * places_per_pair);
}

class GpuScorer final : public Scorer {
 public:
  GpuScorer(const Gpu& gpu, const Plan& plan)
      : gpu_(gpu),
        plan_(plan),
        block_(gpu, topk::bytes_for<Resident>(plan)),
        memory_(block_),
        resident_(plan, memory_) {}

  void add_probes(const Items& items) override {
    const Index first_chunk = (items.rows.begin - plan_.probes.begin) * plan_.layout.item_chunks();
    std::int8_t* values = resident_.probes.values + first_chunk * chunk_dims;
    pack_values(gpu_, plan_.layout, items, values, resident_.fault);
    pack_weights(gpu_, plan_.layout, items, values, resident_.probes.weights + first_chunk, resident_.fault);
  }

  void score_all(const Items& items, double* scores, Scratch scratch) override {
    const TileMemory tile(plan_, items.rows.size(), scratch);
    score_exactly(pack(items, tile), tile, scores, items.rows.size());
  }

  void keep_top(const Items& items, Lists lists, Scratch scratch) override {
    const TileMemory tile(plan_, items.rows.size(), scratch);
    const Packed gallery = pack(items, tile);
    topk::Offers offers{
        .scores = tile.scores, .pitch = tile.pitch, .count = gallery.count, .first_row = items.rows.begin};
    if (bound_is_due() && score_what_survives(items, gallery, tile, lists)) {
      offers.counts = tile.survivors.table.counts;
      offers.rows = tile.survivors.table.rows;
    } else {
      score_exactly(gallery, tile, tile.scores, tile.pitch);
    }
    keep_best(gpu_, plan_.selection(), offers, lists, tile.sorting);
    rows_seen_ += gallery.count;
  }

  PruningCounts pruning_counts() const override { return counts_; }

 private:
  Packed probes() const { return {resident_.probes.values, resident_.probes.weights, plan_.probes.size()}; }

  Packed pack(const Items& items, const TileMemory& tile) const {
    Packed packed{static_cast<const std::int8_t*>(items.values), nullptr, items.rows.size()};
    if (items.dtype != DType::int8 || !plan_.layout.matches_storage()) {
      pack_values(gpu_, plan_.layout, items, tile.gallery.values, resident_.fault);
      packed.values = tile.gallery.values;
    }
    if (items.weights.values || !has_few_probes(plan_)) {
      pack_weights(gpu_, plan_.layout, items, packed.values, tile.gallery.weights, resident_.fault);
      packed.weights = tile.gallery.weights;
    }
    return packed;
  }

  void score_exactly(Packed gallery, const TileMemory& tile, double* scores, Index pitch) {
    if (has_few_probes(plan_)) return score_few(gpu_, plan_.layout, probes(), gallery, scores, pitch);
    if (!std::exchange(probes_arranged_, true)) arrange(gpu_, plan_.layout, probes(), resident_.probes.panels);
    arrange(gpu_, plan_.layout, gallery, tile.gallery.panels);
    score_panels(gpu_, plan_.layout, {resident_.probes.panels, probes().count, tile.gallery.panels, gallery.count},
                 scores, pitch);
  }

  /// Whether to try the bound on the next tile.
  bool bound_is_due() {
    if (!prunes(plan_) || rows_seen_ / plan_.top < plan_.pruning.rows_per_place) return false;
    if (tiles_to_skip_ > 0) {
      --tiles_to_skip_;
      return false;
    }
    return true;
  }

  Index count_survivors(Packed gallery, const TileMemory& tile, Lists lists) {
    const Layout& layout = plan_.layout;
    const topk::QuantisedCodes of_probes = resident_.probes.rescaled(layout, bands_, probes().count);
    const topk::QuantisedCodes of_rows = tile.gallery.rescaled(layout, bands_, gallery.count);
    if (!std::exchange(probes_rescaled_, true)) {
      find_directions(gpu_, layout, bands_, probes(), resident_.directions);
      rescale(gpu_, layout, bands_, probes(), resident_.directions, of_probes);
    }
    rescale(gpu_, layout, bands_, gallery, resident_.directions, of_rows);
    return find_survivors(gpu_, of_probes, of_rows, plan_.min_score, lists, tile.survivors);
  }

  /// Returns false, having scored nothing, if too many pairs survive.
  bool score_what_survives(const Items& items, Packed gallery, const TileMemory& tile, Lists lists) {
    Survivors survivors = tile.survivors;
    survivors.count = count_survivors(gallery, tile, lists);
    if (const Bands finest = Bands::finest(plan_.layout);
        survivors.count > tile.survivors.count && bands_.cuts < finest.cuts) {
      bands_ = finest;
      probes_rescaled_ = false;
      survivors.count = count_survivors(gallery, tile, lists);
    }
    if (survivors.count > tile.survivors.count) {
      counts_.rows_given_up += gallery.count;
      tiles_to_skip_ = next_pause_;
      next_pause_ *= 2;
      return false;
    }
    next_pause_ = 1;
    counts_.rows += gallery.count;
    counts_.survivors += survivors.count;
    // Default weights are cheaper to work out again than to read.
    if (!items.weights.values) gallery.weights = nullptr;
    if (survivors.count > 0) score_survivors(gpu_, plan_.layout, probes(), gallery, survivors, tile.scores);
    return true;
  }

  const Gpu& gpu_;
  Plan plan_;
  Buffer<std::byte> block_;
  Scratch memory_;
  Resident resident_;
  bool probes_arranged_ = false;

  Bands bands_;
  bool probes_rescaled_ = false;
  Index rows_seen_ = 0;
  Index tiles_to_skip_ = 0;
  Index next_pause_ = 1;
  PruningCounts counts_;
};

}  // namespace

Footprint footprint(const Gpu& gpu, const Plan& plan, Index tile_rows) {
  const Index bytes = has_few_probes(plan) ? few_probes_tile_bytes : tile_bytes;
  const Index usual_rows =
      std::clamp<Index>(std::min(bytes / plan.layout.item_bytes(), tile_pairs / plan.probes.size()), 1, most_tile_rows);
  const Index rows = has_long_lists(plan) ? std::max(usual_rows, rows_to_repay_lists(plan)) : usual_rows;
  const bool panels_lead = !prunes(plan) && !has_few_probes(plan);
  return {.resident_bytes = topk::bytes_for<Resident>(plan),
          .scratch_bytes = topk::bytes_for<TileMemory>(plan, tile_rows),
          .preferred_rows = panels_lead ? in_whole_rounds(gpu, plan, rows) : round_up(rows, prefilter_rows),
          .granule = panels_lead ? panel_gallery_rows : topk::QuantisedCodes::row_multiple};
}

std::unique_ptr<Scorer> make_scorer(const Gpu& gpu, const Plan& plan) { return std::make_unique<GpuScorer>(gpu, plan); }

}  // namespace rankfold::score
