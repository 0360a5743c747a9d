#include "algorithms/score.hpp"

#include "commands/command.hpp"
#include "commands/lists.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const algorithms::Scored& result) {
  const score::Layout& layout = result.layout;
  summary.set("probes", result.probes);
  summary.set("gallery", result.gallery);
  summary.say("{} probes against {} gallery items of {} x {} dimensions, in segments of {}", result.probes,
              result.gallery, layout.members, layout.used_dims, std::min(layout.step, layout.used_dims));
  std::vector<std::string> quantised;
  for (const auto& [role, name, dtype] : result.quantised) {
    quantised.push_back(role);
    summary.say("{} was quantised from {} to int8", name, name_of(dtype));
  }
  summary.set("quantised", quantised);
  if (result.greatest_score) {
    summary.set("greatest_score", *result.greatest_score);
    summary.say("the greatest possible score is {}", *result.greatest_score);
  }
  if (result.top > 0) summarise_lists(summary, result.probes, result.top, {result.full, result.first_matches});
}

Task prepare(const Arguments& arguments) {
  const bool whole_members = arguments.text("step") == "all";
  const ScoreOptions options{.out = arguments.output("output"),
                             .indices = arguments.output("indices"),
                             .top = arguments.integer("top"),
                             .exclude_self = arguments.has("exclude-self"),
                             .min_score = arguments.number("min-score"),
                             .step = whole_members ? ScoreOptions::all : arguments.integer("step"),
                             .prefix = arguments.integer("prefix"),
                             .gallery_weights = arguments.input("gallery-weights"),
                             .probe_weights = arguments.input("probe-weights"),
                             .bound = arguments.choice<ScoreOptions::Bound>("bound", {"auto", "on", "off"})};
  algorithms::check(options);
  return [options, gallery = arguments.operand(0), probes = arguments.operand(1)](Job& job, Summary& summary) {
    summarise(summary, algorithms::score(job, gallery, probes, options));
  };
}

}  // namespace

Command score_command() {
  return {.name = "score",
          .purpose = "Compare each probe with each gallery item, by a weighted sum of prefix cosines",
          .operands = {"GALLERY", "PROBES"},
          .options = {{"output", "FILE", "the scores: (probes, gallery), or (probes, K) with --top"},
                      {"top", "K", "keep each probe's K best matches, best first"},
                      {"indices", "FILE", "with --top, the gallery rows of those matches"},
                      {"exclude-self", "", "with --top, pass over gallery row i for probe i"},
                      {"min-score", "S", "with --top, pass over scores below S"},
                      {"step", "DIMS", "dimensions in a segment, or 'all' for the plain cosine",
                       std::to_string(ScoreOptions::usual_step)},
                      {"prefix", "DIMS", "use only the first DIMS dimensions of each member"},
                      {"gallery-weights", "FILE", "floats, (items, members, segments) or (items, members)"},
                      {"probe-weights", "FILE", "the same for the probes"},
                      {"bound", "auto|on|off",
                       "with --top on a GPU, skip pairs that cannot rank; changes only the speed", "auto", false}},
          .example = "rankfold score gallery.npy probes.npy --top 10 -o scores.npy --indices indices.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
