#include "algorithms/points/nearest/passes.hpp"

#include <algorithm>

#include "algorithms/points/nearest/one_way_search.hpp"
#include "algorithms/quantiles.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Footprint;

// The more queries are ordered together, the closer each is to the next, and the more of the tree they share.
constexpr Index query_tile_rows = Index{1} << 22;
// With no reading to overlap, tiles can be larger.
constexpr Index resident_query_tile_rows = Index{1} << 24;
// On a GPU, tiles of longer lists have fewer rows. A CPU's always do, since it pays for each new page.
constexpr Index short_list = 16;
// Each piece of the reference costs a search for every query of the block, and each block a tree of every piece.
constexpr Index reference_tile_rows = Index{1} << 25;
constexpr Index most_block_rows = Index{1} << 25;
// With a reference this many times the queries' size, sharing out the tree's construction saves more than it costs.
constexpr Index lopsided_ratio = 4;
// With more blocks than this, sorting both clouds costs less than reading the reference again for each.
constexpr Index most_blocks = 4;
// The ranks take the least of their proposals, so one that has too little memory for another split must win.
constexpr Index planned_space = -1;
// The distances whose quantiles are wanted may take this much of the memory.
constexpr double memory_share_of_sizes = 0.125;

template <class T>
class Measurer {
 public:
  using Match = nearest::Match<T>;

  explicit Measurer(const OneWaySearch<T>& one_way)
      : one_way_(one_way), job_(one_way.job), queries_(one_way.queries), reference_(one_way.reference) {}

  Measurement run() const {
    const Split proposed = proposed_split();
    const Index planned = job_.plan(proposed == Split::space ? planned_space : static_cast<Index>(proposed));
    if (planned == static_cast<Index>(Split::queries)) return {split_queries(), Split::queries};
    if (planned == planned_space) {
      if (const std::optional<DistanceStatistics> statistics = split_space(one_way_))
        return {*statistics, Split::space};
      job_.notice(
          fmt::format("neither input fits in memory, and no folder for scratch space was found, so the time "
                      "grows as the product of their sizes; give {} a folder that all hosts share",
                      mention("scratch")));
    }
    return {split_reference(), Split::reference};
  }

 private:
  Resident load(const Cloud<T>& cloud, Range rows) const {
    return job_.gather(cloud.source, cloud.slicing().part(rows));
  }

  Index whole_tree_bytes() const {
    const Footprint tree = one_way_.target_footprint(reference_.count());
    return tree.kept + tree.work + reference_.stored_bytes(reference_.count());
  }

  Split proposed_split() const {
    if (one_way_.rules.split != Split::automatic) return one_way_.rules.split;
    if (one_way_.direction.kept) return Split::queries;
    const Index count = queries_.count();
    const bool fits = reference_.count() <= nearest::most_rows / reference_.layout.corners &&
                      whole_tree_bytes() <= job_.free_memory() / 4 * 3;
    const bool queries_fit = count <= most_blocks * most_block_rows && block_fits(std::min(count, most_block_rows));
    const bool lopsided =
        job_.ranks() > 1 && count <= most_block_rows && queries_fit && reference_.count() > lopsided_ratio * count;
    return fits && !lopsided ? Split::queries : queries_fit ? Split::reference : Split::space;
  }

  nearest::Target<T> build_whole_tree(Buffer<std::byte>& kept, Resident& values) const {
    require_within_a_tree(reference_.source, reference_.layout.corners, "use " + mention("split", "space"));
    job_.require_memory(whole_tree_bytes(), fmt::format("a tree of all {} ({} needs less)", reference_.source.name(),
                                                        mention("split", "reference")));
    const Footprint footprint = one_way_.target_footprint(reference_.count());
    kept = {job_.device(), footprint.kept};
    Buffer<std::byte> work(job_.device(), footprint.work);
    values = load(reference_, {0, reference_.count()});
    const nearest::Target<T> target =
        one_way_.build(reference_.rows(values.data, reference_.count()), Scratch(kept), Scratch(work));
    if (!target.signed_rows) values = {};
    return target;
  }

  Index tile_rows() const {
    const io::Memory* memory = queries_.source.memory();
    const bool resident = job_.device().is_gpu() && memory && memory->gpu;
    return ceil_div(resident ? resident_query_tile_rows : query_tile_rows,
                    ceil_div(one_way_.direction.top, job_.device().is_gpu() ? short_list : 1));
  }

  DistanceStatistics split_queries() const {
    Buffer<std::byte> tree_memory;
    Resident values;
    const KeptCloud* kept = one_way_.direction.kept;
    const nearest::Target<T> target = kept ? kept->target<T>(job_, reference_.source, one_way_.direction.signs)
                                           : build_whole_tree(tree_memory, values);
    require_usable(reference_.source, target.tree.count);
    return one_way_.report_tiles([&](const auto&, const auto& ordered, const auto& matching,
                                     Scratch work) { one_way_.search(target, ordered, matching, work); },
                                 tile_rows());
  }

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
      const Buffer<Match> matches = match_block(block);
      const auto matcher = [&](Range rows, const Tile&, Scratch&) {
        return Matched<T>{matches.data() + (rows.begin - first) * one_way_.direction.top};
      };
      total.include(one_way_.report({"writing", block, matcher, [](Index) { return Index{0}; }}, tile_rows()));
    }
    return total;
  }

  nearest::Queries<T> order_block(Range block, Buffer<std::byte>& kept) const {
    const Footprint footprint = one_way_.queries_footprint(block.size());
    kept = {job_.device(), footprint.kept};
    Buffer<std::byte> work(job_.device(), footprint.work);
    const Resident values = load(queries_, block);
    return one_way_.order(queries_.rows(values.data, block.size()), Scratch(kept), Scratch(work));
  }

  /// A pass over the reference, with a tree for each tile, that leaves every rank with the block's matches.
  Buffer<Match> match_block(Range block) const {
    const Device& device = job_.device();
    const int top = one_way_.direction.top;
    Buffer<std::byte> query_memory;
    const nearest::Queries<T> ordered = order_block(block, query_memory);
    Buffer<Match> matches(device, block.size() * top);
    Buffer<std::byte> heaps(device, one_way_.search_bytes(block.size()));
    one_way_.clear(matches.data(), block.size());
    auto usable = Buffer<Index>::zeros(device, 1);

    Pass pass{.name = "searching", .rows = reference_.count(), .preferred_tile_rows = reference_tile_rows};
    pass.inputs = {{&reference_.source, reference_.slicing()}};
    pass.folds.emplace_back(usable, comm::Reduction::max);
    if (!block.empty()) {
      pass.folds.emplace_back(matches, [&](Match* into, const Match* from) {
        dispatch(device, [&](const auto& on) { nearest::merge(on, into, from, block.size(), top); });
      });
    }
    pass.scratch_bytes = [&](Index rows) {
      return one_way_.target_footprint(rows).kept + one_way_.target_footprint(rows).work;
    };
    pass.compute = [&](const Tile& tile) {
      Scratch work = tile.scratch;
      const Scratch kept = carve(work, one_way_.target_footprint(tile.rows.size()).kept);
      const nearest::Target<T> target = one_way_.build(reference_.rows(tile.input(0), tile.rows.size()), kept, work);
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

Measurement measure(Job& job, Direction direction, const NearestRules& rules) {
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
  Measurement measured = dtype == DType::float32 ? Measurer(OneWaySearch<float>(job, direction, rules)).run()
                                                 : Measurer(OneWaySearch<double>(job, direction, rules)).run();
  if (!sizes) return measured;
  sizes->seal();
  measured.quantiles = quantiles(job, sizes->source(), rules.quantiles);
  return measured;
}

}  // namespace rankfold::algorithms
