#include <algorithm>
#include <limits>

#include "commands/command.hpp"
#include "commands/score_inputs.hpp"

namespace rankfold::commands {
namespace {

/// More probes in a pass would leave too few gallery rows in a tile, and save nothing worth having on reading.
constexpr Index most_block_probes = 32768;
/// Indices brought to the host at a time, to count the full lists.
constexpr Index counting_batch = Index{1} << 16;
constexpr Index shown_probes = 5;

enum class Bound { automatic, on, off };

struct Settings {
  std::string gallery;
  std::string probes;
  std::string output;
  std::optional<std::string> indices;
  std::optional<std::string> gallery_weights;
  std::optional<std::string> probe_weights;
  Index top = 0;
  Index step = no_limit;
  Index prefix = no_limit;
  double min_score = -std::numeric_limits<double>::infinity();
  bool exclude_self = false;
  Bound bound = Bound::automatic;
};

Settings read_settings(const Arguments& arguments) {
  arguments.require_with("top", "indices");
  for (const char* name : {"indices", "exclude-self", "min-score", "bound"}) arguments.require_with(name, "top");
  arguments.require_with("gallery-weights", "probe-weights");
  arguments.require_with("probe-weights", "gallery-weights");
  Settings settings{.gallery = arguments.operands[0],
                    .probes = arguments.operands[1],
                    .output = arguments.text("output"),
                    .indices = arguments.text_if_given("indices"),
                    .gallery_weights = arguments.text_if_given("gallery-weights"),
                    .probe_weights = arguments.text_if_given("probe-weights"),
                    .exclude_self = arguments.has("exclude-self"),
                    .bound = static_cast<Bound>(arguments.choice("bound", {"auto", "on", "off"}))};
  if (arguments.has("top")) settings.top = arguments.integer("top", 1);
  if (arguments.text("step") != "all") settings.step = arguments.integer("step", 1);
  if (arguments.has("prefix")) settings.prefix = arguments.integer("prefix", 1);
  if (arguments.has("min-score")) settings.min_score = arguments.number("min-score");
  return settings;
}

class ScoreRun {
 public:
  ScoreRun(Job& job, const Settings& settings)
      : job_(job),
        settings_(settings),
        gallery_(job, settings.gallery, settings.gallery_weights),
        probes_(job, settings.probes, settings.probe_weights),
        layout_(gallery_.members(), gallery_.dims(), settings.step, settings.prefix),
        top_(std::min(settings.top, gallery_.count())) {
    check_inputs();
    const Shape shape{probes_.count(), top_ > 0 ? top_ : gallery_.count()};
    scores_ = job.output({settings.output, DType::float64, shape});
    if (settings.indices) indices_ = job.output({*settings.indices, DType::int64, shape});
  }

  void run() {
    describe_inputs();
    const Index block = probes_.count() > 0 ? job_.plan(probes_that_fit()) : 1;
    for (Index first = 0; first < probes_.count(); first += block) {
      score_block(plan_for({first, std::min(first + block, probes_.count())}));
    }
    if (top_ == 0) return;
    job_.summary().set("top", top_);
    job_.summary().set("full", full_);
    job_.summary().say("{} of {} probes filled all {} places", full_, probes_.count(), top_);
  }

 private:
  void check_inputs() const {
    if (gallery_.members() != probes_.members() || gallery_.dims() != probes_.dims()) {
      io::reject_shapes("the gallery and the probes must have the same members and dimensions", gallery_.values(),
                        probes_.values());
    }
    if (gallery_.count() == 0) throw InputError("{}: the gallery is empty", settings_.gallery);
    if (settings_.prefix != no_limit && settings_.prefix > layout_.dims) {
      throw InputError("--prefix {} is more than the {} dimensions of a member of {}", settings_.prefix, layout_.dims,
                       settings_.gallery);
    }
    gallery_.check_weights(layout_);
    probes_.check_weights(layout_);
  }

  score::Plan plan_for(Range probes) const {
    const bool worth_it = score::worth_pruning(layout_, probes_.count(), job_.share(gallery_.count()).size());
    const bool pruned = settings_.bound == Bound::on || (settings_.bound == Bound::automatic && worth_it);
    return {layout_, probes, top_, settings_.min_score, settings_.exclude_self, {.enabled = pruned}};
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
    job_.require_memory(bytes_held(plan), top_ > 0 ? "the probes and their --top lists" : "the probes");
    const auto scorer = dispatch(job_.device(), [&](const auto& on) { return score::make_scorer(on, plan); });
    job_.run_here({.name = "reading probes",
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
    dispatch(device, [&](const auto& on) { score::clear(on, lists); });
    pass.folds.emplace_back(state, [&](std::byte* into, const std::byte* from) {
      dispatch(device, [&](const auto& on) { score::merge(on, lists_in(into), lists_in(from)); });
    });
    pass.compute = [&](const Tile& tile) { scorer.keep_top(gallery_.items(tile, 0), lists, tile.scratch); };
    job_.run(pass);
    if (!job_.leads()) return;
    const Rectangle part = Rectangle::of({probes.begin * top_, probes.end * top_});
    job_.write(scores_, part, lists.scores);
    job_.write(indices_, part, lists.indices);
    count_full(lists);
    show_best(probes, lists);
  }

  void count_full(score::Lists lists) {
    const Index batch = ceil_div(counting_batch, top_);
    std::vector<Index> places;
    for (Index first = 0; first < lists.probes; first += batch) {
      // From the first list's last place to the last list's.
      places.resize((std::min(batch, lists.probes - first) - 1) * top_ + 1);
      job_.device().download(places.data(), lists.of(first).indices + top_ - 1,
                             std::ssize(places) * Index{sizeof(Index)});
      for (std::size_t place = 0; place < places.size(); place += top_) full_ += places[place] >= 0;
    }
  }

  void show_best(Range probes, score::Lists lists) const {
    for (Index probe = probes.begin; probe < std::min(probes.end, shown_probes); ++probe) {
      const score::Lists list = lists.of(probe - probes.begin);
      score::Match best{};
      job_.device().download(&best.score, list.scores, sizeof(best.score));
      job_.device().download(&best.index, list.indices, sizeof(best.index));
      job_.summary().say(
          "  probe {}: {}", probe,
          best.index < 0 ? "no match" : fmt::format("best match {}, score {:.6g}", best.index, best.score));
    }
  }

  void describe_inputs() const {
    Summary& summary = job_.summary();
    summary.set("probes", probes_.count());
    summary.set("gallery", gallery_.count());
    summary.say("{} probes against {} gallery items of {} x {} dimensions, in segments of {}", probes_.count(),
                gallery_.count(), layout_.members, layout_.used_dims, std::min(layout_.step, layout_.used_dims));
    std::vector<std::string> quantised;
    for (const auto& [side, input] : {std::pair{"gallery", &gallery_}, std::pair{"probes", &probes_}}) {
      if (input->values().dtype() == DType::int8) continue;
      quantised.emplace_back(side);
      summary.say("{} was quantised from {} to int8", input->values().name(), name_of(input->values().dtype()));
    }
    summary.set("quantised", quantised);
    if (settings_.gallery_weights) return;
    summary.set("greatest_score", layout_.members * layout_.segments);
    summary.say("the greatest possible score is {}", layout_.members * layout_.segments);
  }

  Job& job_;
  const Settings& settings_;
  ScoreInput gallery_;
  ScoreInput probes_;
  score::Layout layout_;
  Index top_;
  Output* scores_ = nullptr;
  Output* indices_ = nullptr;
  Index full_ = 0;
};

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
                      {"step", "DIMS", "dimensions in a segment, or 'all' for the plain cosine", "16"},
                      {"prefix", "DIMS", "use only the first DIMS dimensions of each member"},
                      {"gallery-weights", "FILE", "floats, (items, members, segments) or (items, members)"},
                      {"probe-weights", "FILE", "the same for the probes"},
                      {"bound", "auto|on|off",
                       "with --top on a GPU, skip pairs that cannot rank; changes only the speed", "auto", false}},
          .example = "rankfold score gallery.npy probes.npy --top 10 -o scores.npy --indices indices.npy",
          .prepare = [](const Arguments& arguments) -> Task {
            return [settings = read_settings(arguments)](Job& job) { ScoreRun(job, settings).run(); };
          }};
}

}  // namespace rankfold::commands
