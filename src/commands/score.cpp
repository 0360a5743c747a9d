#include "algorithms/vectors/score.hpp"

#include "commands/lists.hpp"
#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const algorithms::Scored& result) {
  const score::Layout& layout = result.layout;
  summary.set("probes", result.probes);
  summary.set("split", result.splits_probes ? "probes" : "gallery");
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

void read_step(Value value, ScoreOptions& options) {
  options.step = value.text() == "all" ? ScoreOptions::all : value.parsed<Index>(value.text());
}

const OptionTable<ScoreOptions> score_table{
    {&ScoreOptions::out, {"output", "FILE", "the scores: (probes, gallery), or (probes, K) with --top"}},
    {&ScoreOptions::top, {"top", "K", "keep each probe's K best matches, best first"}},
    {&ScoreOptions::indices, {"indices", "FILE", "with --top, the gallery rows of those matches"}},
    {&ScoreOptions::exclude_self, {"exclude-self", "", "with --top, pass over gallery row i for probe i"}},
    {&ScoreOptions::min_score, {"min-score", "S", "with --top, pass over scores below S"}},
    {read_step,
     {"step", "DIMS", "dimensions in a segment, or 'all' for the plain cosine",
      std::to_string(ScoreOptions::usual_step)}},
    {&ScoreOptions::prefix, {"prefix", "DIMS", "use only the first DIMS dimensions of each member"}},
    {&ScoreOptions::gallery_weights,
     {"gallery-weights", "FILE", "floats, (items, members, segments) or (items, members)"}},
    {&ScoreOptions::probe_weights, {"probe-weights", "FILE", "the same for the probes"}},
    {&ScoreOptions::bound,
     {"bound", one_of<ScoreOptions::Bound>(),
      "with --top on a GPU, skip pairs that cannot rank; changes only the speed", "auto", false}}};

Task prepare_score(const Arguments& arguments) {
  const ScoreOptions options = score_table.read(arguments);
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
          .options = score_table.options(),
          .example = "rankfold score gallery.npy probes.npy --top 10 -o scores.npy --indices indices.npy",
          .prepare = prepare_score};
}

}  // namespace rankfold::commands
