#include "algorithms/points/nearest/neighbourhoods.hpp"

#include "algorithms/groups.hpp"
#include "algorithms/vectors/pairs.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {

void Neighbourhoods::check(const NearestOptions& options, bool has_reference) {
  const Given pair_counts("pair-counts", options.pair_counts), bins("bins", options.bins),
      edges("bin-edges", options.bin_edges);
  for (const Given& option :
       {Given("pairs", options.pairs), Given("counts", options.counts), Given("groups", options.groups), pair_counts}) {
    require_with(option, {"max-distance", options.max_distance});
    for (const Given& other :
         {Given("surface", options.surface), Given("signed", options.signed_distances), Given("batch", options.batch)})
      forbid_together(option, other);
  }
  if (options.groups && has_reference)
    throw InputError("{} is for a cloud that meets itself; give only one", mention("groups"));
  forbid_together({"groups", options.groups}, {"samples", options.samples});
  for (const Given& option : {bins, edges}) require_with(option, pair_counts);
  forbid_together(bins, edges);
  if (options.bins) require_within("bins", *options.bins, 1, histogram::most_bins);
  if (options.pair_counts && !options.bin_edges && !(*options.max_distance > 0 && std::isfinite(*options.max_distance)))
    throw InputError("{} needs a finite {} above 0, or {}", mention("pair-counts"), mention("max-distance"),
                     mention("bin-edges"));
}

Neighbourhoods::Neighbourhoods(Job& job, const NearestOptions& options) : job_(job), options_(options) {
  if (!options.pair_counts) return;
  rule_ = {.bins = options.bins, .listed = options.bin_edges};
  if (!options.bin_edges) rule_.range = {0, *options.max_distance};
  bins_ = rule_.open(job);
}

Edges Neighbourhoods::edges() const {
  Edges edges = rule_.edges(job_);
  const double last = edges.limits().second;
  if (last <= *options_.max_distance) return edges;
  throw InputError("{} reach {}, beyond {}, where nothing is counted; raise that", mention("bin-edges"), last,
                   mention("max-distance", *options_.max_distance));
}

void Neighbourhoods::declare(const io::Source* queries, Index count) {
  if (!options_.max_distance) return;
  const Output unwanted;
  const PairOutputs expected(job_, options_.pairs, options_.pairs ? options_.out : unwanted);
  counts_ = job_.output(options_.counts, {"counts", DType::int64, {count}, queries});
  groups_ = job_.output(options_.groups, {"groups", DType::int64, {count}, queries});
  pair_counts_ = job_.output(options_.pair_counts, {"pair_counts", DType::int64, {bins_}});
  if (groups_) Groups::require_room(job_, count);
}

void Neighbourhoods::find(const Direction& direction, const NearestRules& rules, NearestResult& result) {
  if (!are_wanted()) return;
  PairUses uses = options_.pairs ? PairUses{options_.pairs, options_.out, options_.offsets} : PairUses{};
  std::optional<Groups> groups;
  std::optional<Bins> bins;
  uses.counts = counts_;
  if (groups_) uses.groups = &groups.emplace(job_, direction.queries.row_count());
  if (pair_counts_) uses.bins = &bins.emplace(job_.device(), edges());
  result.pairs = find_pairs(job_, direction, rules, uses);
  if (bins) job_.write_merged(pair_counts_, {0, pair_counts_->size()}, bins->limbs.data());
  if (!groups) return;
  const GroupSizes sizes = write_groups(job_, *groups_, groups->take_least_rows());
  result.groups = sizes.count;
  result.largest_group = sizes.largest;
}

}  // namespace rankfold::algorithms
