#include "algorithms/vectors/search.hpp"

#include "algorithms/vectors/galleries.hpp"
#include "commands/lists.hpp"
#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const algorithms::Searched& result, bool meets_itself, bool as_distance) {
  const std::string metric = name_of(result.metric);
  summary.set("probes", result.probes);
  summary.set("split", result.splits_probes ? "probes" : "gallery");
  summary.set("gallery", result.gallery);
  summary.set("metric", metric);
  const std::string sides = meets_itself
                                ? fmt::format("{} rows against each other", result.gallery)
                                : fmt::format("{} probes against {} gallery rows", result.probes, result.gallery);
  summary.say("{}, in {} dimensions, by {}{}", sides, result.dims,
              as_distance && result.metric == Metric::cosine ? "1 - " : "", metric);
  if (result.top > 0) summarise_lists(summary, result.probes, result.top, {result.full, result.first_matches});
  if (result.pairs) {
    summary.set("pairs", *result.pairs);
    summary.say("{} pairs reach the threshold", *result.pairs);
  }
  if (result.groups) {
    summary.set("groups", *result.groups);
    summary.set("largest_group", *result.largest_group);
    summary.say("they join the rows into {} groups, of up to {} rows", *result.groups, *result.largest_group);
  }
  if (result.kept) {
    summary.set("kept", *result.kept);
    summary.say("{} rows are kept, and {} are duplicates of those", *result.kept, result.gallery - *result.kept);
  }
}

const OptionTable<SearchOptions> search_table{
    {&SearchOptions::metric,
     {"metric", one_of<Metric>(), "by default, what the file's attribute 'distance' says, or else cosine"}},
    {&SearchOptions::top, {"top", "K", "keep each probe's K best matches, best first"}},
    {&SearchOptions::threshold, {"threshold", "T", "keep only matches that are at least as good as T"}},
    {&SearchOptions::out, {"output", "FILE", "the matches' values: (probes, K) with --top, or else one for each pair"}},
    {&SearchOptions::indices, {"indices", "FILE", "with --top, the gallery rows of those matches"}},
    {&SearchOptions::pairs, {"pairs", "FILE", "without --top, each pair's probe and gallery row"}},
    {&SearchOptions::groups,
     {"groups", "FILE", "with no PROBES, the least row that a chain of pairs joins each row to"}},
    {&SearchOptions::duplicates,
     {"duplicates", "FILE", "with no PROBES, the first kept row that matches each row, or itself if it is kept"}},
    {&SearchOptions::as_distance, {"as-distance", "", "write 1 - cosine, and take the threshold as that"}},
    {&SearchOptions::labels,
     {"labels", "FILE", "an integer or text for each row; pairs with equal labels are passed over"}},
    {&SearchOptions::probe_labels, {"probe-labels", "FILE", "the same for the probes"}},
    {&SearchOptions::same_label, {"same-label", "", "keep only the pairs with equal labels instead"}},
    {&SearchOptions::mask, {"mask", "FILE", "true for the gallery rows to keep"}},
    {&SearchOptions::ids, {"ids", "COLUMN", "names the gallery's rows in Parquet and text outputs; or FILE:COLUMN"}},
    {&SearchOptions::probe_ids, {"probe-ids", "COLUMN", "the same for the probes"}},
    {&SearchOptions::skip_nan, {"skip-nan", "", "pass over a row that is all NaN, as over a null vector"}}};

Task prepare_search(const Arguments& arguments) {
  const SearchOptions options = search_table.read(arguments);
  const bool has_probes = arguments.operands.size() > 1;
  algorithms::check(options, has_probes);
  return [options, gallery = arguments.operand(0), probes = has_probes ? arguments.operand(1) : Input()](
             Job& job, Summary& summary) {
    summarise(summary, algorithms::search(job, gallery, probes, options), !probes, options.as_distance);
  };
}

}  // namespace

GalleryOptions gallery_options(const Arguments& arguments) { return {search_table.read(arguments).metric}; }

Command search_command() {
  return {.name = "search",
          .purpose = "Find each probe's exact nearest vectors, or all pairs that reach a threshold",
          .operands = {"GALLERY", "[PROBES]"},
          .options = search_table.options(),
          .example = "rankfold search gallery.npy probes.npy --top 10 -o scores.npy --indices indices.npy",
          .prepare = prepare_search};
}

}  // namespace rankfold::commands
