#include "algorithms/vectors/blocks.hpp"

#include <algorithm>

#include "kernels/topk/full_lists.hpp"
#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold::algorithms {
namespace {

/// In the place of the size of a block. Checkpoints hold it.
constexpr Index planned_split_of_probes = -1;

void add_to_tally(Buffer<Index>& tally, const Device& device, topk::Lists lists, Index first_probe) {
  dispatch(device, [&](const auto& on) {
    for_each(on, lists.probes, topk::TallyLists{lists, first_probe, tally.data()});
  });
}

Index bytes_of(const std::vector<PassInput>& inputs, Range rows) {
  Index bytes = 0;
  for (const auto& [source, slicing] : inputs) bytes += slicing.part(rows).size() * size_of(source->dtype());
  return bytes;
}

/// The same inputs, for a pass whose row 0 is this row of theirs.
std::vector<PassInput> from_row(std::vector<PassInput> inputs, Index first_row) {
  for (PassInput& input : inputs) input.slicing = by_rows(input.slicing.elements_per_row, first_row);
  return inputs;
}

}  // namespace

BlockDriver::BlockDriver(Job& job, Setup setup) : job_(job), setup_(std::move(setup)) {
  if (setup_.probes == 0) return;
  const Index block =
      setup_.block ? *setup_.block : job.plan(should_split_probes() ? planned_split_of_probes : probes_that_fit());
  if (block == planned_split_of_probes) {
    // A job that resumes in less memory reads it for each tile instead.
    const bool fits =
        !job.anywhere(bytes_of(setup_.gallery_inputs, {0, gallery().row_count()}) > job.free_memory() / 2);
    if (fits) replicate_gallery();
    return;
  }
  for (Index first = 0; first < setup_.probes; first += block)
    blocks_.push_back({first, std::min(first + block, setup_.probes)});
  if (blocks_.size() > 1) hold_gallery_if_it_fits();
}

/// By what a rank receives: the whole gallery, against all the probes and its share of every rank's lists.
bool BlockDriver::should_split_probes() const {
  if (job_.ranks() == 1 || !setup_.may_split_probes) return false;
  const Index rows = gallery().row_count(), bytes = bytes_of(setup_.gallery_inputs, {0, rows});
  if (setup_.probes < job_.ranks() ||
      bytes > bytes_of(setup_.probe_inputs, {0, setup_.probes}) + topk::Lists::bytes(setup_.probes, setup_.top))
    return false;
  // A table of all the scores is made in whole rows.
  const Index scratch = setup_.top > 0 ? 0
                                       : setup_.footprint(1, rows).scratch_bytes +
                                             rows * Index{sizeof(double)} * setup_.footprint(1, 1).granule;
  return !job_.anywhere(bytes + scratch > job_.free_memory() / 3);
}

void BlockDriver::replicate_gallery() {
  const io::Source* values = &gallery();
  for (PassInput& input : setup_.gallery_inputs)
    input.source = held_.emplace_back(hold_everywhere(job_, *input.source)).get();
  if (setup_.probe_inputs.front().source == values && !splits_probes()) setup_.probe_inputs = setup_.gallery_inputs;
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
  const bool replicates = setup_.shares_move && job_.ranks() > 1;
  if (!replicates && (gallery().is_distributed() || lies_on(job_.device(), gallery()))) return;
  const Index block = blocks_.front().size();
  const Index tile_rows = std::min(setup_.footprint(block, 1).preferred_rows, gallery().row_count());
  const Index room = job_.free_memory() / 2 - bytes_held(block) - setup_.footprint(block, tile_rows).scratch_bytes;
  const Range rows = setup_.shares_move ? Range{0, gallery().row_count()} : job_.share(gallery().row_count());
  const bool fits = !rows.empty() && bytes_of(setup_.gallery_inputs, rows) <= room;
  if (replicates) {
    if (!job_.anywhere(!fits)) replicate_gallery();
  } else if (fits) {
    const io::Source* values = &gallery();
    setup_.gallery_inputs.front().source =
        held_.emplace_back(hold(job_, {std::shared_ptr<void>(), values}, rows)).get();
    // Ranks must gather from the same kind of source, and each chooses for itself whether to hold its rows.
    if (job_.ranks() == 1 && setup_.probe_inputs.front().source == values)
      setup_.probe_inputs.front().source = &gallery();
  }
}

void BlockDriver::require_room_for(Range block) {
  loaded_.clear();
  job_.require_memory(bytes_held(block.size()),
                      setup_.top > 0 ? fmt::format("the probes and their {} lists", mention("top")) : "the probes");
}

void BlockDriver::load(Range block, bool whole, const std::function<void(const Tile&)>& take) {
  if (whole) {
    Tile tile{.rows = block};
    for (const auto& [source, slicing] : setup_.probe_inputs)
      tile.inputs.push_back(loaded_.emplace_back(job_.gather(*source, slicing.part(block))).data);
    return take(tile);
  }
  const auto from_zero = [&](Tile tile) {
    tile.rows = {block.begin + tile.rows.begin, block.begin + tile.rows.end};
    take(tile);
  };
  job_.run_everywhere({.name = "reading probes",
                       .rows = block.size(),
                       .inputs = from_row(setup_.probe_inputs, block.begin),
                       .compute = from_zero});
}

void BlockDriver::prefetch_after(Range block) {
  const Range next = Range{block.end, block.end + block.size()}.within({0, setup_.probes});
  if (job_.ranks() == 1 || next.empty() || job_.anywhere(bytes_of(setup_.probe_inputs, next) > job_.free_memory() / 4))
    return;
  const auto& [source, slicing] = setup_.probe_inputs.front();
  job_.prefetch(*source, slicing.part(next));
}

Index BlockDriver::preferred_tile_rows(Index probes) const {
  const topk::Footprint footprint = setup_.footprint(probes, 1);
  const bool in_place = lies_on(job_.device(), gallery()) && footprint.preferred_rows_in_place > 0;
  return in_place ? footprint.preferred_rows_in_place : footprint.preferred_rows;
}

Pass BlockDriver::pass(const std::string& activity, Range block, Range rows) const {
  return {.name = block.size() == setup_.probes
                      ? activity
                      : fmt::format("{} probes {} to {}", activity, block.begin, block.end - 1),
          .rows = rows.size(),
          .inputs = from_row(setup_.gallery_inputs, rows.begin),
          .scratch_bytes = [this,
                            block](Index tile_rows) { return setup_.footprint(block.size(), tile_rows).scratch_bytes; },
          .preferred_tile_rows = preferred_tile_rows(block.size()),
          .granule = setup_.footprint(block.size(), 1).granule,
          .work_per_row = block.size()};
}

ListTally BlockDriver::run(const std::string& activity, const Meeting& meet, const ListOutputs& outputs) {
  auto on_device = Buffer<Index>::zeros(job_.device(), topk::TallyLists::words);
  if (splits_probes()) stream_probes(activity, meet, outputs, on_device);
  for (const Range block : blocks_) {
    require_room_for(block);
    const Offer offer = meet(block, [&](bool whole, const auto& take) { load(block, whole, take); });
    prefetch_after(block);
    stream_gallery(activity, block, offer, outputs, on_device);
  }
  if (setup_.top == 0) return {};
  std::vector<Index> words = on_device.download();
  if (!splits_probes()) words = job_.world().sum(std::move(words));
  ListTally tally{words[0]};
  for (Index probe = 0; probe < std::min(setup_.probes, topk::TallyLists::shown_probes); ++probe)
    tally.first_matches.push_back({bits_as<double>(words[1 + 2 * probe]), words[2 + 2 * probe]});
  return tally;
}

std::optional<topk::Lists> BlockDriver::lists_in(const ListOutputs& outputs, Range block) const {
  if (!outputs.are_new || job_.reads_folds() || outputs.scores.size() != 1 || !outputs.indices) return {};
  auto* scores = reinterpret_cast<double*>(job_.memory_of(*outputs.scores[0]));
  auto* indices = reinterpret_cast<Index*>(job_.memory_of(*outputs.indices));
  if (!scores || !indices) return {};
  return topk::Lists{scores + block.begin * setup_.top, indices + block.begin * setup_.top, block.size(), setup_.top};
}

void BlockDriver::stream_gallery(const std::string& activity, Range block, const Offer& offer,
                                 const ListOutputs& outputs, Buffer<Index>& tally) {
  const Device& device = job_.device();
  const Index top = setup_.top;
  Pass streaming = pass(activity, block, {0, gallery().row_count()});
  if (top == 0) {
    streaming.outputs = {{outputs.scores.at(0), by_columns(block, gallery().row_count())}};
    streaming.compute = [&](const Tile& tile) { offer(tile, {}, tile.output<double>(0)); };
    return job_.run(streaming);
  }

  const std::optional<topk::Lists> in_outputs = lists_in(outputs, block);
  Buffer<std::byte> state(device, in_outputs ? 0 : topk::Lists::bytes(block.size(), top));
  const topk::Lists lists = in_outputs ? *in_outputs : topk::Lists::in(state.data(), block.size(), top);
  dispatch(device, [&](const auto& on) { topk::clear(on, lists); });
  const std::vector<Range> owners = balanced_parts(block.size(), job_.ranks());
  const std::vector<Index> row_bytes{top * Index{sizeof(double)}, top * Index{sizeof(Index)}};
  const auto merge = [&](std::byte* into, const std::byte* from, Index probes) {
    dispatch(device, [&](const auto& on) {
      topk::merge(on, topk::Lists::in(into, probes, top), topk::Lists::in(const_cast<std::byte*>(from), probes, top));
    });
  };
  if (!in_outputs) streaming.folds.emplace_back(state, row_bytes, owners, merge);
  streaming.compute = [&](const Tile& tile) { offer(tile, lists, nullptr); };
  job_.run(streaming);

  topk::Lists own = lists.of(owners[job_.rank()].begin);
  own.probes = owners[job_.rank()].size();
  if (outputs.finish && own.probes > 0) outputs.finish(own);
  if (!in_outputs) {
    for (io::Sink* sink : outputs.scores) job_.write_scattered(sink, top, block.begin, owners, own.scores);
    job_.write_scattered(outputs.indices, top, block.begin, owners, own.indices);
  }
  add_to_tally(tally, device, own, block.begin + owners[job_.rank()].begin);
}

void BlockDriver::stream_probes(const std::string& activity, const Meeting& meet, const ListOutputs& outputs,
                                Buffer<Index>& tally) const {
  const Device& device = job_.device();
  const Index top = setup_.top, rows = gallery().row_count();
  const Index block = std::min(probes_that_fit(), ceil_div(setup_.probes, job_.ranks()));
  const auto tile_bytes = [&](Index probes, Index tile_rows) {
    return setup_.footprint(probes, tile_rows).scratch_bytes;
  };
  const auto fits = [&](Index some) {
    return tile_bytes(block, some) + bytes_of(setup_.gallery_inputs, {0, held_.empty() ? some : 0}) <=
           job_.free_memory() / 4;
  };
  Index tile_rows = top == 0 ? rows : largest_that_fits(std::min(rows, preferred_tile_rows(block)), fits);
  if (const Index granule = setup_.footprint(block, 1).granule; tile_rows < rows && tile_rows > granule)
    tile_rows -= tile_rows % granule;

  Pass streaming{
      .name = activity, .rows = setup_.probes, .inputs = setup_.probe_inputs, .folds = {{tally, comm::Reduction::sum}}};
  for (io::Sink* sink : outputs.scores) streaming.outputs.push_back({sink, by_rows(top > 0 ? top : rows)});
  if (outputs.indices) streaming.outputs.push_back({outputs.indices, by_rows(top)});
  streaming.scratch_bytes = [&](Index probes) { return tile_bytes(probes, tile_rows); };
  streaming.reserved_bytes = bytes_held(block);
  streaming.preferred_tile_rows = block;
  streaming.work_per_row = rows;
  streaming.compute = [&](const Tile& probes) {
    const Offer offer = meet(probes.rows, [&](bool, const auto& take) { take(probes); });
    Buffer<std::byte> state(device, topk::Lists::bytes(probes.rows.size(), top));
    const topk::Lists lists = topk::Lists::in(state.data(), probes.rows.size(), top);
    if (top > 0) dispatch(device, [&](const auto& on) { topk::clear(on, lists); });
    for (Index first = 0; first < rows; first += tile_rows) {
      Tile tile{.rows = {first, std::min(first + tile_rows, rows)}, .scratch = probes.scratch};
      std::vector<Resident> loaded;
      for (const auto& [source, slicing] : setup_.gallery_inputs)
        tile.inputs.push_back(loaded.emplace_back(job_.load(*source, slicing.part(tile.rows))).data);
      offer(tile, lists, top > 0 ? nullptr : probes.output<double>(0));
    }
    if (top == 0) return;
    if (outputs.finish) outputs.finish(lists);
    for (std::size_t i = 0; i < outputs.scores.size(); ++i)
      device.copy(probes.outputs[i], lists.scores, state.bytes() / 2);
    if (outputs.indices) device.copy(probes.outputs.back(), lists.indices, state.bytes() / 2);
    add_to_tally(tally, device, lists, probes.rows.begin);
  };
  job_.run(streaming);
}

}  // namespace rankfold::algorithms
