#include "kernels/search/filtered.hpp"

#include <algorithm>

namespace rankfold::search {
namespace {

constexpr Index most_run_probes = 32768;

/// Small labels are searched together, since each search has its overhead.
Index least_run_probes(const Device& device) { return device.is_gpu() ? most_run_probes : 256; }
/// One with so many probes starts a run of its own.
Index large_label_probes(const Device& device) { return device.is_gpu() ? 8192 : 256; }

Plan plan_of_run(Plan plan, Index probes) {
  plan.probes = std::min(probes, most_run_probes);
  plan.assigns = false;
  return plan;
}

topk::Footprint footprint_of(const Device& device, const Plan& plan, Index rows) {
  return dispatch(device, [&](const auto& on) { return footprint(on, plan, rows); });
}

/// The rows of a tile that are packed at a time.
Index piece_rows(const Device& device, const Plan& plan, Index tile_rows) {
  // A run of probes has about as many rows of its labels, or twice as many if the probes come in two blocks.
  if (plan.selection.same_label) tile_rows = std::min(tile_rows, most_run_probes * 9 / 4);
  return std::min(tile_rows, footprint_of(device, plan_of_run(plan, plan.probes), 1).preferred_rows);
}

class FilteredSearcher final : public Searcher {
 public:
  FilteredSearcher(const Device& device, const Plan& plan, const Vectors& probes, const Filter& of_probes,
                   Filter of_rows)
      : device_(device),
        plan_(plan),
        first_probe_(probes.rows.begin),
        probe_numbers_(device, probes.rows.size()),
        probes_(device, probes, of_probes, probe_numbers_.data()),
        of_rows_(std::move(of_rows)) {}

  void search(const Vectors& gallery, const Target& target, Scratch scratch) override {
    if (probes_.size() == 0) return;
    const bool by_label = plan_.selection.same_label;
    Members rows(device_, gallery, of_rows_, scratch.take<Index>(gallery.rows.size()));
    if (by_label) rows.sort(scratch);
    // Before the first tile there was no room for it.
    if (by_label && !std::exchange(are_probes_sorted_, true)) probes_.sort(scratch);
    const Index at_once = piece_rows(device_, plan_, gallery.rows.size());
    for (Range run; run.end < probes_.size();) {
      run = run_from(run.end);
      const Index first_label = probes_.run_at(run.begin).label, last_label = probes_.run_at(run.end - 1).label;
      const Range wanted = rows.with_labels(first_label, last_label);
      if (wanted.empty()) continue;
      Scratch memory = scratch;
      Vectors probes = probes_.packed(run, plan_.dims, memory);
      // With one label on both sides, none need be compared.
      const bool is_one_label = by_label && first_label == last_label;
      const auto searcher =
          dispatch(device_, [&](const auto& on) { return make_searcher(on, plan_of_run(plan_, run.size()), probes); });
      for (Index first = wanted.begin; first < wanted.end; first += at_once) {
        Scratch rest = memory;
        const Range places{first, std::min(first + at_once, wanted.end)};
        Vectors piece = rows.packed(places, plan_.dims, rest);
        if (is_one_label) piece.labels = {};
        const std::vector<SameLabel> runs = is_one_label ? std::vector<SameLabel>() : same_labels(run, rows, places);
        piece.runs = runs;
        search_piece(*searcher, probes, piece, target, rest);
      }
      counts_.met += run.size() * wanted.size();
    }
  }

  PrefilterCounts counts() const override { return counts_; }

 private:
  /// Whole labels, until there are enough.
  Range run_from(Index begin) const {
    const Index enough = std::min(begin + least_run_probes(device_), probes_.size());
    const auto cut = [&](Index end) { return Range{begin, std::min(end, begin + most_run_probes)}; };
    for (Index place = begin; place < enough; place += large_label_probes(device_)) {
      const Range label = probes_.run_at(place).places;
      if (label.size() >= large_label_probes(device_)) return cut(label.begin > begin ? label.begin : label.end);
    }
    const Range last = probes_.run_at(enough - 1).places;
    const bool is_too_much = last.size() >= large_label_probes(device_) || last.end > begin + most_run_probes;
    return cut(is_too_much && last.begin > begin ? last.begin : last.end);
  }

  std::vector<SameLabel> same_labels(Range run, const Members& rows, Range places) const {
    std::vector<SameLabel> found;
    for (Index next = run.begin; plan_.selection.same_label && device_.is_gpu() && next < run.end;) {
      const auto [label, all] = probes_.run_at(next);
      const Range own = all.within(run), others = rows.with_labels(label, label).within(places);
      if (!others.empty())
        found.push_back(
            {{own.begin - run.begin, own.end - run.begin}, {others.begin - places.begin, others.end - places.begin}});
      next = own.end;
    }
    return found;
  }

  void search_piece(Searcher& searcher, const Vectors& probes, const Vectors& piece, Target target,
                    Scratch scratch) const {
    if (plan_.top == 0) {
      target.pairs.probe_numbers = probes.numbers;
      target.pairs.row_numbers = piece.numbers;
      return searcher.search(piece, target, scratch);
    }
    const Index count = probes.rows.size();
    const auto own = topk::Lists::in(scratch.take<std::byte>(topk::Lists::bytes(count, plan_.top)), count, plan_.top);
    dispatch(device_, [&](const auto& on) {
      topk::clear(on, own);
      searcher.search(piece, {own}, scratch);
      for_each(on, count, UnpackLists{own, target.lists, probes.numbers, piece.numbers, first_probe_});
    });
  }

  const Device& device_;
  Plan plan_;
  Index first_probe_;
  Buffer<Index> probe_numbers_;
  Members probes_;
  bool are_probes_sorted_ = false;
  Filter of_rows_;
  PrefilterCounts counts_;
};

}  // namespace

std::unique_ptr<Searcher> make_filtered_searcher(const Device& device, const Plan& plan, const Vectors& probes,
                                                 const Filter& of_probes, Filter of_rows) {
  return std::make_unique<FilteredSearcher>(device, plan, probes, of_probes, std::move(of_rows));
}

PrefilterCounts search_some_probes(const Device& device, const Plan& plan, const Vectors& probes,
                                   const std::vector<Index>& places, const Vectors& gallery, Target target,
                                   Scratch scratch) {
  const Buffer<Index> listed(device, places);
  Buffer<Index> numbered(device, listed.size());
  const Index row_bytes = plan.dims * size_of(probes.dtype);
  Buffer<std::byte> values(device, plan.probes * row_bytes), lists(device, topk::Lists::bytes(plan.probes, plan.top));
  const Vectors packed{{0, plan.probes}, values.data(), probes.dtype,    probes.name,
                       probes.labels,    nullptr,       numbered.data(), &device};
  const auto own = topk::Lists::in(lists.data(), plan.probes, plan.top);
  target.pairs.probe_numbers = numbered.data();
  return dispatch(device, [&](const auto& on) {
    for_each(on, plan.probes, NumberPlaces{listed.data(), probes.numbers, probes.rows.begin, numbered.data()});
    pack(on, {probes.values, 0, listed.data(), plan.probes, row_bytes}, values.data());
    if (plan.top > 0) topk::clear(on, own);
    const std::unique_ptr<Searcher> searcher = make_searcher(on, plan, packed);
    searcher->search(gallery, {own, target.pairs}, scratch);
    if (plan.top > 0) for_each(on, plan.probes, UnpackLists{own, target.lists, listed.data(), nullptr, 0});
    return searcher->counts();
  });
}

topk::Footprint filtered_footprint(const Device& device, const Plan& plan, Index tile_rows, Index row_bytes) {
  const Plan run = plan_of_run(plan, plan.probes);
  const Index piece = piece_rows(device, plan, tile_rows);
  topk::Footprint all = footprint_of(device, run, piece);
  Scratch more;
  for (const Index bytes : {run.probes * row_bytes, piece * row_bytes, topk::Lists::bytes(run.probes, plan.top)})
    more.take<std::byte>(bytes);
  all.scratch_bytes += more.used();
  all.resident_bytes += plan.probes * Index{sizeof(Index)};
  if (plan.selection.same_label) {
    const Index sorted = std::max(plan.probes, tile_rows);
    all.scratch_bytes =
        std::max(all.scratch_bytes, dispatch(device, [&](const auto& on) { return label_sorting_bytes(on, sorted); }));
    // Every tile packs the probes again, so it should have as many rows.
    all.preferred_rows = std::clamp(plan.probes, all.preferred_rows, most_tile_rows);
  }
  all.scratch_bytes += round_up(tile_rows * Index{sizeof(Index)}, device_alignment);
  all.preferred_rows_in_place = std::max(all.preferred_rows_in_place, all.preferred_rows);
  return all;
}

}  // namespace rankfold::search
