#include "algorithms/points/nearest/passes.hpp"

#include <algorithm>

#include "algorithms/points/nearest/one_way_search.hpp"
#include "algorithms/quantiles.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Footprint;

// Each piece of the reference costs a search for every query of the block, and each block a tree of every piece.
constexpr Index reference_tile_rows = Index{1} << 25;
constexpr Index most_block_rows = Index{1} << 25;
// With more blocks than this, sorting both clouds costs less than reading the reference again for each.
constexpr Index most_blocks = 4;
// The distances whose quantiles are wanted may take this much of the memory.
constexpr double memory_share_of_sizes = 0.125;

template <class T>
class Measurer {
 public:
  using Match = nearest::Match<T>;

  explicit Measurer(const OneWaySearch<T>& one_way)
      : one_way_(one_way), job_(one_way.job), queries_(one_way.queries), reference_(one_way.reference) {}

  Measurement run(AnyShards* built) const {
    SpatialProblem<T> problem = one_way_.problem();
    const Index count = queries_.count();
    // Asking how much memory is free takes time, which a kept tree is meant to save.
    problem.queries_fit =
        problem.kept || (count <= most_blocks * most_block_rows && block_fits(std::min(count, most_block_rows)));
    if (built) problem.of_pairs = {one_way_.rules.max_distance, true};
    const std::unique_ptr<SpatialIndex<T>> index = plan_index(job_, problem);
    if (!index) return {split_reference(), Split::reference};
    if (built) *built = index->trees_for_pairs();
    nearest::Listing<T> room;
    nearest::Listing<T>* listing = index->whole_trees() && one_way_.direction.top > 1 ? &room : nullptr;
    const Solver<T> matcher = matcher_for(one_way_, *index, listing);
    return {one_way_.report(index->answers(matcher), listing), index->split()};
  }

 private:
  /// The most that a block of queries holds at once: its matches twice over for the merge, or what ordering needs.
  Index block_bytes(Index rows) const {
    const Footprint footprint = one_way_.queries_footprint(rows);
    return footprint.kept + std::max(2 * one_way_.list_bytes(rows) + one_way_.search_bytes(rows),
                                     footprint.work + queries_.stored_bytes(rows));
  }
  bool block_fits(Index rows) const { return block_bytes(rows) <= job_.free_memory() / 2; }

  DistanceStatistics split_reference() const {
    const Index block_rows = job_.plan(
        largest_that_fits(std::min(queries_.count(), most_block_rows), [&](Index rows) { return block_fits(rows); }));
    job_.require_memory(block_bytes(block_rows), "a block of queries");

    DistanceStatistics total;
    // Even with no queries there is one block, to learn whether the reference is usable.
    for (Index first = 0; first == 0 || first < queries_.count(); first += block_rows) {
      const Range block{first, std::min(first + block_rows, queries_.count())};
      const std::vector<Range> owners = owners_in(block);
      const Buffer<Match> matches = match_block(block, owners);
      const auto find = [&](Range rows, const Tile&, void* answers, Scratch) {
        const Index top = one_way_.direction.top;
        job_.device().copy(answers, matches.data() + (rows.begin - first) * top,
                           rows.size() * top * Index{sizeof(Match)});
        return nearest::Queries<T>{};
      };
      total.include(one_way_.report(
          {.rows = block,
           .find = find,
           .pass = {.name = "writing", .preferred_tile_rows = one_way_.tile_rows(), .shares = owners}}));
    }
    return total;
  }

  /// The rows that each rank reports, counted within the block.
  std::vector<Range> owners_in(Range block) const {
    std::vector<Range> owners;
    for (int rank = 0; rank < job_.ranks(); ++rank) {
      const auto place = [&](Index row) { return std::clamp(row, block.begin, block.end) - block.begin; };
      const std::vector<Range>& shares = queries_.source.shares();
      owners.push_back(shares.empty() ? balanced_part(block.size(), job_.ranks(), rank)
                                      : Range{place(shares[rank].begin), place(shares[rank].end)});
    }
    return owners;
  }

  /// A pass over the reference, with a tree for each tile, that leaves the block's matches with their owners.
  Buffer<Match> match_block(Range block, const std::vector<Range>& owners) const {
    const Device& device = job_.device();
    const int top = one_way_.direction.top;
    Buffer<std::byte> query_memory;
    const nearest::Queries<T> ordered = one_way_.order(
        queries_.rows(job_.gather(queries_.source, queries_.slicing().part(block)).data, block.size()), query_memory);
    Buffer<Match> matches(device, block.size() * top);
    Buffer<std::byte> heaps(device, one_way_.search_bytes(block.size()));
    one_way_.clear(matches.data(), block.size());
    auto usable = Buffer<Index>::zeros(device, 1);

    Pass pass{.name = "searching", .rows = reference_.count(), .preferred_tile_rows = reference_tile_rows};
    pass.inputs = {{&reference_.source, reference_.slicing()}};
    pass.work_per_row = 0;
    pass.folds.emplace_back(usable, comm::Reduction::max);
    if (!block.empty()) {
      pass.folds.emplace_back(matches, std::vector{top * Index{sizeof(Match)}}, owners,
                              [&](Match* into, const Match* from, Index rows) {
                                dispatch(device, [&](const auto& on) { nearest::merge(on, into, from, rows, top); });
                              });
    }
    pass.scratch_bytes = [&](Index rows) {
      const Footprint tree = footprint_of(device, reference_, rows);
      return tree.kept + tree.work;
    };
    pass.compute = [&](const Tile& tile) {
      Scratch work = tile.scratch;
      const Scratch kept = carve(work, footprint_of(device, reference_, tile.rows.size()).kept);
      const nearest::Target<T> target = dispatch(device, [&](const auto& on) {
        return nearest::build_target(on, reference_.rows(tile.input(0), tile.rows.size()), kept, work);
      });
      job_.count_work(tile.rows.size() + block.size());
      if (target.tree.count == 0) return;
      device.upload(usable.data(), &target.tree.count, sizeof(Index));
      nearest::Matching<T> matching = one_way_.matching(matches.data(), {block.begin});
      matching.reference = {tile.rows.begin};
      matching.improves = true;
      one_way_.search(target, ordered, matching, Scratch(heaps));
    };
    job_.run(pass);
    require_usable(reference_.source, usable.download().front());
    return matches;
  }

  const OneWaySearch<T>& one_way_;
  Job& job_;
  const Cloud<T>& queries_;
  const Cloud<T>& reference_;
};

}  // namespace

Measurement measure(Job& job, Direction direction, const NearestRules& rules, AnyShards* built) {
  const DType dtype = working_type(direction.queries, direction.reference);
  std::unique_ptr<SpillArray> sizes;
  if (!rules.quantiles.empty()) {
    ScratchNeeds needs = rules.scratch;
    needs.bytes = direction.queries.row_count() * size_of(dtype) / job.ranks();
    needs.memory_share = memory_share_of_sizes;
    sizes = job.scratch().array(job.scratch().place(needs), dtype, {direction.queries.row_count()},
                                direction.queries.shares());
    direction.outputs.sizes = &sizes->sink();
  }
  Measurement measured = dtype == DType::float32 ? Measurer(OneWaySearch<float>(job, direction, rules)).run(built)
                                                 : Measurer(OneWaySearch<double>(job, direction, rules)).run(built);
  if (!sizes) return measured;
  sizes->seal();
  measured.quantiles = quantiles(job, sizes->source(), rules.quantiles);
  return measured;
}

}  // namespace rankfold::algorithms
