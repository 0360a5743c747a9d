#include "algorithms/score.hpp"

#include <algorithm>
#include <limits>

#include "algorithms/score_inputs.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

/// More probes in a pass would leave too few gallery rows in a tile, and save nothing worth having on reading.
constexpr Index most_block_probes = 32768;
/// Indices brought to the host at a time, to count the full lists.
constexpr Index counting_batch = Index{1} << 16;
constexpr Index shown_probes = 5;

using Bound = ScoreOptions::Bound;

class ScoreRun {
 public:
  ScoreRun(Job& job, const Input& gallery, const Input& probes, const ScoreOptions& options)
      : job_(job),
        options_(options),
        gallery_(job, gallery, "gallery", options.gallery_weights, "gallery_weights"),
        probes_(job, probes, "probes", options.probe_weights, "probe_weights"),
        layout_(gallery_.members(), gallery_.dims(), options.step, options.prefix.value_or(no_limit)),
        top_(std::min(options.top.value_or(0), gallery_.count())),
        result_{{probes_.count(), gallery_.count(), top_}, layout_} {
    check_inputs();
    note_surprises();
    const Shape shape{probes_.count(), top_ > 0 ? top_ : gallery_.count()};
    scores_ = job.output(options.out, {"out", DType::float64, shape, &probes_.values()});
    indices_ = job.output(options.indices, {"indices", DType::int64, shape, &probes_.values()});
  }

  Scored run() {
    describe_inputs();
    const Index block = probes_.count() > 0 ? job_.plan(probes_that_fit()) : 1;
    for (Index first = 0; first < probes_.count(); first += block) {
      score_block(plan_for({first, std::min(first + block, probes_.count())}));
    }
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
    if (like_embeddings && options_.step == ScoreOptions{}.step && layout_.segments > 1) {
      job_.notice(
          fmt::format("a score is the sum of {} cosines, of prefixes that grow by {} dimensions; for the plain "
                      "cosine, give {}",
                      layout_.segments, options_.step, mention("step", "all")));
    }
    if (options_.exclude_self && gallery_.count() != probes_.count()) {
      job_.notice(
          fmt::format("{} passes over gallery row i for probe i, but there are {} probes and {} gallery rows; "
                      "it is right only if both start with the same items",
                      mention_flag("exclude-self"), probes_.count(), gallery_.count()));
    }
  }

  score::Plan plan_for(Range probes) const {
    const bool worth_it = score::worth_pruning(layout_, probes_.count(), job_.share(gallery_.count()).size());
    const Bound bound = options_.bound.value_or(Bound::automatic);
    const bool pruned = bound == Bound::on || (bound == Bound::automatic && worth_it);
    const double min_score = options_.min_score.value_or(-std::numeric_limits<double>::infinity());
    return {layout_, probes, top_, min_score, options_.exclude_self, {.enabled = pruned}};
  }

  score::Footprint footprint(const score::Plan& plan, Index tile_rows) const {
    return dispatch(job_.device(), [&](const auto& on) { return score::footprint(on, plan, tile_rows); });
  }

  /// The probes and their lists, which a merge needs twice.
  Index bytes_held(const score::Plan& plan) const {
    return footprint(plan, 1).resident_bytes + 2 * score::Lists::bytes(plan.probes.size(), top_);
  }

  /// Equal blocks that leave half the memory to the tiles, and are small enough for tiles of a useful size.
  Index probes_that_fit() const {
    Index block = ceil_div(probes_.count(), ceil_div(probes_.count(), most_block_probes));
    for (; block > 1; block = ceil_div(block, 2)) {
      const score::Plan plan = plan_for({0, block});
      const Index tile_scores = block * footprint(plan, 1).granule * Index{sizeof(double)};
      if (bytes_held(plan) <= job_.free_memory() / 2 && tile_scores <= job_.free_memory() / 4) break;
    }
    return block;
  }

  void score_block(const score::Plan& plan) {
    const Index count = plan.probes.size();
    job_.require_memory(bytes_held(plan),
                        top_ > 0 ? fmt::format("the probes and their {} lists", mention("top")) : "the probes");
    const auto scorer = dispatch(job_.device(), [&](const auto& on) { return score::make_scorer(on, plan); });
    job_.run_everywhere(
        {.name = "reading probes",
         .rows = count,
         .inputs = probes_.pass_inputs(plan.probes.begin),
         .compute = [&](const Tile& tile) { scorer->add_probes(probes_.items(tile, plan.probes.begin)); }});
    Pass pass{.name = count == probes_.count()
                          ? "scoring"
                          : fmt::format("scoring probes {} to {}", plan.probes.begin, plan.probes.end - 1),
              .rows = gallery_.count(),
              .inputs = gallery_.pass_inputs(0),
              .scratch_bytes = [&](Index rows) { return footprint(plan, rows).scratch_bytes; },
              .preferred_tile_rows = footprint(plan, 1).preferred_rows,
              .granule = footprint(plan, 1).granule};
    if (top_ > 0) return keep_top(plan.probes, *scorer, pass);
    pass.outputs = {{scores_, by_columns(plan.probes, gallery_.count())}};
    pass.compute = [&](const Tile& tile) {
      scorer->score_all(gallery_.items(tile, 0), tile.output<double>(0), tile.scratch);
    };
    job_.run(pass);
  }

  void keep_top(Range probes, score::Scorer& scorer, Pass& pass) {
    const Device& device = job_.device();
    const auto lists_in = [&](const std::byte* block) {
      return score::Lists::in(const_cast<std::byte*>(block), probes.size(), top_);
    };
    Buffer<std::byte> state(device, score::Lists::bytes(probes.size(), top_));
    const score::Lists lists = lists_in(state.data());
    dispatch(device, [&](const auto& on) { select::clear(on, lists); });
    pass.folds.emplace_back(state, [&](std::byte* into, const std::byte* from) {
      dispatch(device, [&](const auto& on) { select::merge(on, lists_in(into), lists_in(from)); });
    });
    pass.compute = [&](const Tile& tile) { scorer.keep_top(gallery_.items(tile, 0), lists, tile.scratch); };
    job_.run(pass);
    const Range places{probes.begin * top_, probes.end * top_};
    job_.write_merged(scores_, places, lists.scores);
    job_.write_merged(indices_, places, lists.indices);
    count_full(lists);
    note_best(probes, lists);
  }

  void count_full(score::Lists lists) {
    const Index batch = ceil_div(counting_batch, top_);
    std::vector<Index> places;
    for (Index first = 0; first < lists.probes; first += batch) {
      // From the first list's last place to the last list's.
      places.resize((std::min(batch, lists.probes - first) - 1) * top_ + 1);
      job_.device().download(places.data(), lists.of(first).indices + top_ - 1,
                             std::ssize(places) * Index{sizeof(Index)});
      for (std::size_t place = 0; place < places.size(); place += top_) result_.full += places[place] >= 0;
    }
  }

  void note_best(Range probes, score::Lists lists) {
    for (Index probe = probes.begin; probe < std::min(probes.end, shown_probes); ++probe) {
      const score::Lists list = lists.of(probe - probes.begin);
      score::Match best{};
      job_.device().download(&best.score, list.scores, sizeof(best.score));
      job_.device().download(&best.index, list.indices, sizeof(best.index));
      result_.first_matches.push_back(best);
    }
  }

  void describe_inputs() {
    for (const auto& [role, input] : {std::pair{"gallery", &gallery_}, std::pair{"probes", &probes_}}) {
      const io::Source& values = input->values();
      if (values.dtype() != DType::int8) result_.quantised.push_back({role, values.name(), values.dtype()});
    }
    if (!options_.gallery_weights) result_.greatest_score = layout_.members * layout_.segments;
  }

  Job& job_;
  const ScoreOptions& options_;
  ScoreInput gallery_;
  ScoreInput probes_;
  score::Layout layout_;
  Index top_;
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
  require_within("step", options.step, 1);
  if (options.prefix) require_within("prefix", *options.prefix, 1);
  if (options.min_score) require_number("min-score", *options.min_score);
}

Scored score(Job& job, const Input& gallery, const Input& probes, const ScoreOptions& options) {
  check(options);
  return ScoreRun(job, gallery, probes, options).run();
}

}  // namespace rankfold::algorithms
