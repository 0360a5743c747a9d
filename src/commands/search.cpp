#include "algorithms/search.hpp"

#include "algorithms/galleries.hpp"
#include "commands/command.hpp"
#include "commands/lists.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const algorithms::Searched& result, bool meets_itself, bool as_distance) {
  const char* metric = algorithms::name_of(result.metric);
  summary.set("probes", result.probes);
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
    summary.say("they join the rows into {} groups", *result.groups);
  }
}

Task prepare(const Arguments& arguments) {
  const SearchOptions options{.out = arguments.output("output"),
                              .indices = arguments.output("indices"),
                              .pairs = arguments.output("pairs"),
                              .groups = arguments.output("groups"),
                              .metric = gallery_options(arguments).metric,
                              .top = arguments.integer("top"),
                              .threshold = arguments.number("threshold"),
                              .as_distance = arguments.has("as-distance"),
                              .labels = arguments.input("labels"),
                              .probe_labels = arguments.input("probe-labels")};
  const bool has_probes = arguments.operands.size() > 1;
  algorithms::check(options, has_probes);
  return [options, gallery = arguments.operand(0), probes = has_probes ? arguments.operand(1) : Input()](
             Job& job, Summary& summary) {
    summarise(summary, algorithms::search(job, gallery, probes, options), !probes, options.as_distance);
  };
}

}  // namespace

GalleryOptions gallery_options(const Arguments& arguments) {
  return {arguments.choice<Metric>("metric", {"cosine", "ip", "l2", "l2sq"})};
}

Command search_command() {
  return {.name = "search",
          .purpose = "Find each probe's exact nearest vectors, or all pairs that reach a threshold",
          .operands = {"GALLERY", "[PROBES]"},
          .options = {{"metric", "cosine|ip|l2|l2sq",
                       "by default, what the file's attribute 'distance' says, or else cosine"},
                      {"top", "K", "keep each probe's K best matches, best first"},
                      {"threshold", "T", "keep only matches that are at least as good as T"},
                      {"output", "FILE", "the matches' values: (probes, K) with --top, or else one for each pair"},
                      {"indices", "FILE", "with --top, the gallery rows of those matches"},
                      {"pairs", "FILE", "without --top, each pair's probe and gallery row"},
                      {"groups", "FILE", "with no PROBES, the least row that a chain of pairs joins each row to"},
                      {"as-distance", "", "write 1 - cosine, and take the threshold as that"},
                      {"labels", "FILE", "an integer for each gallery row; pairs with equal labels are passed over"},
                      {"probe-labels", "FILE", "the same for the probes"}},
          .example = "rankfold search gallery.npy probes.npy --top 10 -o scores.npy --indices indices.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
