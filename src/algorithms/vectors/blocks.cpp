#include "algorithms/vectors/blocks.hpp"

#include <algorithm>

#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index shown_probes = 5;

Index count_full(const Device& device, topk::Lists lists) {
  constexpr Index width = sizeof(Index);
  const Index* lasts = lists.indices + lists.top - 1;
  std::vector<Index> places(lists.probes);
  if (device.is_gpu()) {
    static_cast<const Gpu&>(device).copy_runs(places.data(), width, lasts, lists.top * width, width, lists.probes);
    device.synchronize();
  } else {
    for (Index probe = 0; probe < lists.probes; ++probe) places[probe] = lasts[probe * lists.top];
  }
  return std::ranges::count_if(places, [](Index index) { return index >= 0; });
}

topk::Match best_of(const Device& device, topk::Lists list) {
  topk::Match best{};
  device.download(&best.score, list.scores, sizeof(best.score));
  device.download(&best.index, list.indices, sizeof(best.index));
  return best;
}

}  // namespace

BlockDriver::BlockDriver(Job& job, Setup setup) : job_(job), setup_(std::move(setup)) {
  const Index block = setup_.probes > 0 ? job.plan(probes_that_fit()) : 1;
  for (Index first = 0; first < setup_.probes; first += block) {
    blocks_.push_back({first, std::min(first + block, setup_.probes)});
  }
  if (blocks_.size() > 1) hold_gallery_if_it_fits();
}

/// The probes and their lists, which a merge needs twice.
Index BlockDriver::bytes_held(Index probes) const {
  return setup_.footprint(probes, 1).resident_bytes + 2 * topk::Lists::bytes(probes, setup_.top);
}

/// Equal blocks that leave half the memory to the tiles, and are small enough for tiles of a useful size. What even one
/// probe needs does not count, since smaller blocks would not save it.
Index BlockDriver::probes_that_fit() const {
  const Index free = job_.free_memory();
  const Index most = largest_that_fits(std::min(setup_.probes, setup_.most_block_probes), [&](Index block) {
    const Index rows = std::min(setup_.footprint(block, 1).granule, gallery().row_count());
    const topk::Footprint least = setup_.footprint(1, rows);
    const Index scratch = setup_.footprint(block, rows).scratch_bytes - least.scratch_bytes;
    return bytes_held(block) - least.resident_bytes <= free / 2 && scratch <= free / 4;
  });
  return ceil_div(setup_.probes, ceil_div(setup_.probes, most));
}

void BlockDriver::hold_gallery_if_it_fits() {
  if (gallery().is_distributed() || lies_on(job_.device(), gallery())) return;
  const Index block = blocks_.front().size();
  const Index tile_rows = std::min(setup_.footprint(block, 1).preferred_rows, gallery().row_count());
  const Index room = job_.free_memory() / 2 - bytes_held(block) - setup_.footprint(block, tile_rows).scratch_bytes;
  const Range rows = setup_.shares_move ? Range{0, gallery().row_count()} : job_.share(gallery().row_count());
  if (rows.empty() || gallery().elements_of(rows).size() * size_of(gallery().dtype()) > room) return;
  setup_.gallery = hold(job_, setup_.gallery, rows);
}

void BlockDriver::require_room(Range block) const {
  job_.require_memory(bytes_held(block.size()),
                      setup_.top > 0 ? fmt::format("the probes and their {} lists", mention("top")) : "the probes");
}

Pass BlockDriver::pass(const std::string& activity, Range block, Range rows) const {
  const topk::Footprint footprint = setup_.footprint(block.size(), 1);
  const bool in_place = lies_on(job_.device(), gallery()) && footprint.preferred_rows_in_place > 0;
  return {.name = block.size() == setup_.probes
                      ? activity
                      : fmt::format("{} probes {} to {}", activity, block.begin, block.end - 1),
          .rows = rows.size(),
          .inputs = {{&gallery(), by_rows(gallery().elements_of({0, 1}).size(), rows.begin)}},
          .scratch_bytes = [this,
                            block](Index tile_rows) { return setup_.footprint(block.size(), tile_rows).scratch_bytes; },
          .preferred_tile_rows = in_place ? footprint.preferred_rows_in_place : footprint.preferred_rows,
          .granule = footprint.granule};
}

void BlockDriver::keep_top(Range block, Pass pass, const std::function<void(const Tile&, topk::Lists)>& offer,
                           const ListOutputs& outputs, ListTally& tally) const {
  const Device& device = job_.device();
  const auto lists_in = [&](const std::byte* state) {
    return topk::Lists::in(const_cast<std::byte*>(state), block.size(), setup_.top);
  };
  Buffer<std::byte> state(device, topk::Lists::bytes(block.size(), setup_.top));
  const topk::Lists lists = lists_in(state.data());
  dispatch(device, [&](const auto& on) { topk::clear(on, lists); });
  pass.folds.emplace_back(state, [&](std::byte* into, const std::byte* from) {
    dispatch(device, [&](const auto& on) { topk::merge(on, lists_in(into), lists_in(from)); });
  });
  pass.compute = [&](const Tile& tile) { offer(tile, lists); };
  job_.run(pass);

  if (outputs.finish) outputs.finish(lists);
  const Range places{block.begin * setup_.top, block.end * setup_.top};
  job_.write_merged(outputs.scores, places, lists.scores);
  job_.write_merged(outputs.indices, places, lists.indices);
  tally.full += count_full(device, lists);
  for (Index probe = block.begin; probe < std::min(block.end, shown_probes); ++probe) {
    tally.first_matches.push_back(best_of(device, lists.of(probe - block.begin)));
  }
}

}  // namespace rankfold::algorithms
