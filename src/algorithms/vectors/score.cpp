#include "algorithms/vectors/score.hpp"

#include <algorithm>
#include <limits>

#include "algorithms/vectors/blocks.hpp"
#include "algorithms/vectors/score_inputs.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

using Bound = ScoreOptions::Bound;

class ScoreRun {
 public:
  ScoreRun(Job& job, const Input& gallery, const Input& probes, const ScoreOptions& options)
      : job_(job),
        options_(options),
        gallery_(job, gallery, "gallery", options.gallery_weights, "gallery_weights"),
        probes_(job, probes, "probes", options.probe_weights, "probe_weights", &gallery_),
        layout_(gallery_.members(), gallery_.dims(), options.step.value_or(ScoreOptions::usual_step),
                options.prefix.value_or(no_limit)),
        top_(std::min(options.top.value_or(0), gallery_.count())),
        result_{{probes_.count(), gallery_.count(), top_}, layout_} {
    check_inputs();
    note_surprises();
    prunes_ = should_prune();
    const Shape shape{probes_.count(), top_ > 0 ? top_ : gallery_.count()};
    scores_ = job.output(options.out, {"out", DType::float64, shape, &probes_.values()});
    indices_ = job.output(options.indices, {"indices", DType::int64, shape, &probes_.values()});
  }

  Scored run() {
    describe_inputs();
    const auto footprint = [this](Index probes, Index tile_rows) {
      return dispatch(job_.device(), [&](const auto& on) {
        return score::footprint(on, plan_for({0, probes}), tile_rows);
      });
    };
    BlockDriver driver(job_, {gallery_.pass_inputs(), probes_.pass_inputs(), probes_.count(), top_, footprint});
    const ListTally tally = driver.run("scoring", [this](Range probes, const auto& load) { return meet(probes, load); },
                                       {std::vector(scores_ ? 1 : 0, scores_), indices_});
    result_.full = tally.full;
    result_.first_matches = tally.first_matches;
    result_.splits_probes = driver.splits_probes();
    return result_;
  }

 private:
  void check_inputs() const {
    if (gallery_.members() != probes_.members() || gallery_.dims() != probes_.dims()) {
      io::reject_shapes("the gallery and the probes must have the same members and dimensions", gallery_.values(),
                        probes_.values());
    }
    const std::string& name = gallery_.values().name();
    if (gallery_.count() == 0) throw InputError("{}: the gallery is empty", name);
    if (options_.prefix > layout_.dims) {
      throw InputError("{} is more than the {} dimensions of a member of {}", mention("prefix", *options_.prefix),
                       layout_.dims, name);
    }
    gallery_.check_weights(layout_);
    probes_.check_weights(layout_);
  }

  void note_surprises() {
    const io::Source& gallery = gallery_.values();
    const bool like_embeddings = gallery.shape().size() == 2 && is_float(gallery.dtype()) && !options_.gallery_weights;
    if (like_embeddings && !options_.step && layout_.segments > 1) {
      job_.notice(
          fmt::format("a score is the sum of {} cosines, of prefixes that grow by {} dimensions; for the plain "
                      "cosine, use search, which is exact, or give {}",
                      layout_.segments, layout_.step, mention("step", "all")));
    }
    if (options_.exclude_self && gallery_.count() != probes_.count()) {
      job_.notice(
          fmt::format("{} passes over gallery row i for probe i, but there are {} probes and {} gallery rows; "
                      "it is right only if both start with the same items",
                      mention_flag("exclude-self"), probes_.count(), gallery_.count()));
    }
  }

  bool should_prune() const {
    const bool fits = score::least_pruning_bytes(layout_) <= std::max(job_.free_memory() / 4, mebibyte);
    const bool worth_it = score::worth_pruning(layout_, probes_.count(), job_.share(gallery_.count()).size());
    const Bound bound = options_.bound.value_or(Bound::automatic);
    return fits && (bound == Bound::on || (bound == Bound::automatic && worth_it));
  }

  score::Plan plan_for(Range probes) const {
    const double min_score = options_.min_score.value_or(-std::numeric_limits<double>::infinity());
    return {layout_, probes, top_, min_score, options_.exclude_self, {.enabled = prunes_}};
  }

  BlockDriver::Offer meet(Range probes, const BlockDriver::Loader& load) const {
    const std::shared_ptr<score::Scorer> scorer =
        dispatch(job_.device(), [&](const auto& on) { return score::make_scorer(on, plan_for(probes)); });
    load(false, [&](const Tile& tile) { scorer->add_probes(probes_.items(tile)); });
    return [this, scorer](const Tile& tile, topk::Lists lists, double* all) {
      all ? scorer->score_all(gallery_.items(tile), all, tile.scratch)
          : scorer->keep_top(gallery_.items(tile), lists, tile.scratch);
    };
  }

  void describe_inputs() {
    for (const auto& [role, input] : {std::pair{"gallery", &gallery_}, std::pair{"probes", &probes_}}) {
      const io::Source& values = input->values();
      if (values.dtype() != DType::int8) result_.quantised.push_back({role, values.name(), values.dtype()});
    }
    if (!options_.gallery_weights) result_.greatest_score = layout_.members * layout_.segments;
    if (result_.greatest_score && options_.min_score > static_cast<double>(*result_.greatest_score)) {
      throw InputError("{} is more than the greatest score that there can be, {}",
                       mention("min-score", *options_.min_score), *result_.greatest_score);
    }
  }

  Job& job_;
  const ScoreOptions& options_;
  ScoreInput gallery_;
  ScoreInput probes_;
  score::Layout layout_;
  Index top_;
  bool prunes_ = false;
  Scored result_;
  io::Sink* scores_ = nullptr;
  io::Sink* indices_ = nullptr;
};

}  // namespace

void check(const ScoreOptions& options) {
  const Given top("top", options.top);
  const Given indices("indices", options.indices);
  require_with(top, indices);
  for (const Given& option : {indices, Given("exclude-self", options.exclude_self),
                              Given("min-score", options.min_score), Given("bound", options.bound)}) {
    require_with(option, top);
  }
  const Given gallery_weights("gallery-weights", options.gallery_weights);
  const Given probe_weights("probe-weights", options.probe_weights);
  require_with(gallery_weights, probe_weights);
  require_with(probe_weights, gallery_weights);
  require({"output", options.out});
  if (options.top) require_within("top", *options.top, 1);
  if (options.step) require_within("step", *options.step, 1);
  if (options.prefix) require_within("prefix", *options.prefix, 1);
  if (options.min_score) require_number("min-score", *options.min_score);
}

Scored score(Job& job, const Input& gallery, const Input& probes, const ScoreOptions& options) {
  check(options);
  return ScoreRun(job, gallery, probes, options).run();
}

}  // namespace rankfold::algorithms
