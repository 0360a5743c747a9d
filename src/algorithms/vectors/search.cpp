#include "algorithms/vectors/search.hpp"

#include "algorithms/vectors/copies.hpp"
#include "algorithms/vectors/duplicates.hpp"
#include "algorithms/vectors/pairs.hpp"
#include "algorithms/vectors/search_inputs.hpp"
#include "core/checks.hpp"
#include "kernels/search/filtered.hpp"

namespace rankfold::algorithms {
namespace {

/// A set that meets itself for pairs skips the rows before each block. With this many, little more than half is left.
constexpr Index triangle_blocks = 16;
constexpr Index least_triangle_block = 2048;
/// Reading so small a gallery for one more block costs a GPU less than asking the driver for memory does.
constexpr Index most_reread_values = Index{1} << 27, least_busy_probes = 4096;
/// Checkpoints hold these.
constexpr Index planned_without_copies = -2, planned_with_copies = -3;

const KeptGallery* kept_in(const Input& input) {
  const auto* gallery = std::get_if<Gallery>(&input.origin);
  return gallery ? gallery->kept.get() : nullptr;
}

bool is_new(const Output& output) { return std::holds_alternative<Allocator>(output.destination); }

void require_reachable(double threshold, search::Measure measure) {
  if (search::is_distance(measure) && threshold < 0) {
    throw InputError("{} is a distance here, so nothing can reach it; give 0 or more", mention("threshold", threshold));
  }
  if (measure == search::Measure::cosine && threshold > 1) {
    throw InputError("{} is a cosine here, so nothing can reach it; give at most 1, such as 0.95",
                     mention("threshold", threshold));
  }
}

class SearchRun {
 public:
  SearchRun(Job& job, const Input& gallery, const Input& probes, const SearchOptions& options)
      : job_(job), options_(options), kept_(kept_in(gallery)), inputs_(job, gallery, probes, options) {
    if (kept_) kept_->require_usable(job, *gallery_.vectors, options.metric);
    result_.metric = kept_ ? kept_->metric() : metric_for(options.metric, *gallery_.vectors);
    result_.gallery = gallery_.rows;
    result_.dims = inputs_.dims;
    result_.probes = probes_.rows;
    result_.top = std::min(options.top.value_or(0), result_.gallery);
    measure_ = measure_of(result_.metric, options.as_distance);
    if (options.threshold) require_reachable(*options.threshold, measure_);
  }

  Searched run() {
    options_.top ? keep_top() : find_pairs();
    return result_;
  }

 private:
  search::Plan plan_for(Index probes) const {
    const double least = options_.threshold ? turned(measure_, *options_.threshold) : -INFINITY;
    return {measure_,
            result_.dims,
            probes,
            result_.top,
            {.min_score = least,
             .exclude_self = inputs_.meets_itself,
             .exclude_earlier = is_triangle(),
             .same_label = options_.same_label},
            {},
            assigns_};
  }

  bool is_triangle() const { return inputs_.meets_itself && !options_.top; }
  bool is_filtered() const { return options_.same_label || deduplication_ || gallery_.included || probes_.included; }

  topk::Footprint footprint(Index probes, Index tile_rows) const {
    const Index probe_bytes = result_.dims * size_of(probes_.vectors->dtype());
    const Index row_bytes = std::max(probe_bytes, result_.dims * size_of(gallery_.vectors->dtype()));
    topk::Footprint footprint =
        is_filtered() ? search::filtered_footprint(job_.device(), plan_for(probes), tile_rows, row_bytes)
                      : dispatch(job_.device(),
                                 [&](const auto& on) { return search::footprint(on, plan_for(probes), tile_rows); });
    // Its codes serve only for a tile of all its rows.
    if (kept_) footprint.preferred_rows_in_place = search::most_tile_rows;
    footprint.resident_bytes += probes * probe_bytes;
    return footprint;
  }

  BlockDriver make_driver() {
    BlockDriver::Setup setup{gallery_.inputs(result_.dims), probes_.inputs(result_.dims), probes_.rows, result_.top,
                             [this](Index probes, Index tile_rows) { return footprint(probes, tile_rows); }};
    setup.block = std::exchange(planned_block_, std::nullopt);
    setup.most_block_probes = assigns_
                                  ? search::most_assigned_probes(job_.device(), result_.dims)
                                  : search::most_block_probes(job_.device(), plan_for(probes_.rows), gallery_.rows);
    if (job_.device().is_gpu() && !assigns_ && gallery_.rows * result_.dims <= most_reread_values) {
      const auto is_cached = [&](Index probes) {
        const topk::Footprint needed = footprint(probes, gallery_.rows);
        const Index lying = probes * result_.dims * size_of(probes_.vectors->dtype());
        return needed.scratch_bytes + needed.resident_bytes - lying <= most_cached_bytes / 8 * (options_.top ? 7 : 5);
      };
      setup.most_block_probes =
          std::max(largest_that_fits(std::min(setup.most_block_probes, setup.probes), is_cached), least_busy_probes);
    }
    // Each block costs a reading of the gallery, but no more pairs.
    if (options_.same_label) setup.most_block_probes = search::most_tile_rows;
    if (is_triangle()) {
      const Index blocks = options_.same_label ? 2 : triangle_blocks;
      setup.most_block_probes =
          std::clamp(setup.probes / blocks + options_.same_label, least_triangle_block, setup.most_block_probes);
      setup.shares_move = true;
    }
    // Several ranks keep the codes of only their own rows.
    setup.may_split_probes = options_.top && !(kept_ && gallery_.vectors->is_distributed());
    return {job_, setup};
  }

  search::Filter filter_of(const SearchSide& side) const {
    if (!deduplication_ && !side.included) return {};
    return [this, &side](Range rows) {
      const std::uint64_t included = side.included ? side.included->bits(rows) : ~std::uint64_t{0};
      if (!deduplication_) return included;
      return included & (&side == &probes_ ? deduplication_->open() : deduplication_->kept()).bits(rows);
    };
  }

  std::shared_ptr<search::Searcher> searcher_for(const Tile& probes, const search::Plan& plan) const {
    const search::Vectors vectors = probes_.vectors_in(probes, 0);
    if (is_filtered())
      return search::make_filtered_searcher(job_.device(), plan, vectors, filter_of(probes_), filter_of(gallery_));
    return dispatch(job_.device(), [&](const auto& on) { return search::make_searcher(on, plan, vectors); });
  }

  /// A tile of a pass whose row 0 is `first_row`.
  search::Vectors vectors_in(const Tile& tile, Index first_row) const {
    search::Vectors vectors = gallery_.vectors_in(tile, first_row);
    if (kept_) vectors.kept = kept_->codes_of(vectors);
    return vectors;
  }

  /// What ann-benchmarks reads beside its ground truth.
  io::AttributeMap file_attributes() const {
    if (measure_ != search::Measure::l2 && measure_ != search::Measure::cosine_distance) return {};
    return {{"distance", io::Attribute::of(measure_ == search::Measure::l2 ? "euclidean" : "angular")}};
  }

  void keep_top() {
    const auto plan = [&](const char* role, DType dtype) {
      return OutputPlan{.role = role,
                        .dtype = dtype,
                        .shape = {result_.probes, result_.top},
                        .rows_of = probes_.vectors->shape().size() == 2 ? probes_.vectors.get() : nullptr,
                        .file_attributes = file_attributes()};
    };
    const MatchSinks sinks = output_for_matches(job_, options_.indices, plan("indices", DType::int64), options_.out,
                                                plan("out", DType::float64), {probes_.ids, gallery_.ids});
    inputs_.leave_out_nulls(job_, options_.skip_nan);
    assigns_ = !gallery_.labels && !is_filtered() && search::should_assign(plan_for(result_.probes), result_.gallery);
    BlockDriver driver = make_driver();
    const auto meet = [&](Range probes, const BlockDriver::Loader& load) {
      std::shared_ptr<search::Searcher> searcher;
      load(true, [&](const Tile& tile) { searcher = searcher_for(tile, plan_for(probes.size())); });
      return [this, searcher](const Tile& tile, topk::Lists lists, double*) {
        searcher->search(vectors_in(tile, 0), {lists}, tile.scratch);
      };
    };
    const auto finish = [&](topk::Lists lists) {
      dispatch(job_.device(), [&](const auto& on) { search::turn(on, measure_, lists); });
    };
    const ListTally tally = driver.run(
        "searching", meet, {sinks.scores, sinks.rows, finish, is_new(options_.out) && is_new(options_.indices)});
    result_.splits_probes = driver.splits_probes();
    result_.full = tally.full;
    result_.first_matches = tally.first_matches;
  }

  /// Where pairs are only counted or joined, the search may meet fewer rows than there are.
  void leave_out_copies() {
    if (!copies_.emplace(job_, *gallery_.vectors).are_many()) return copies_.reset();
    const Index planned =
        job_.plan(copies_->bytes() <= job_.free_memory() / 2 ? planned_without_copies : planned_with_copies);
    if (planned > 0) planned_block_ = planned;  // by a release that met every copy
    if (planned != planned_without_copies) return copies_.reset();
    all_rows_ = gallery_.vectors;
    gallery_.vectors = probes_.vectors = copies_->leave_out();
    gallery_.rows = probes_.rows = gallery_.vectors->row_count();
    kept_ = nullptr;
  }

  void report_groups(io::Sink& sink, Buffer<Index> least_rows) {
    if (copies_) least_rows = {job_.device(), copies_->groups_of_all(std::exchange(least_rows, {}).download())};
    const GroupSizes sizes = write_groups(job_, sink, least_rows);
    result_.groups = sizes.count;
    result_.largest_group = sizes.largest;
  }

  /// A pass in which the probes meet some rows.
  void meet(BlockDriver& driver, const PairListing::Search& wanted, const search::Plan& plan) {
    driver.require_room_for(wanted.probes);
    std::shared_ptr<search::Searcher> searcher;
    driver.load(wanted.probes, true, [&](const Tile& tile) { searcher = searcher_for(tile, plan); });
    if (wanted.precedes_next_block) driver.prefetch_after(wanted.probes);
    Pass pass = driver.pass("searching", wanted.probes, wanted.rows);
    pass.folds = wanted.folds;
    topk::PairCollector collector = wanted.collector;
    if (copies_) collector.multiplicities = copies_->multiplicities();
    pass.preferred_tile_rows = std::min(pass.preferred_tile_rows, wanted.most_tile_rows);
    if (options_.same_label) pass.work_per_row = 0;
    pass.compute = [&](const Tile& tile) {
      const Index before = searcher->counts().met;
      searcher->search(vectors_in(tile, wanted.rows.begin), {.pairs = collector}, tile.scratch);
      if (options_.same_label) job_.count_work(searcher->counts().met - before);
      if (wanted.after_tile) wanted.after_tile();
    };
    job_.run(pass);
  }

  void drop_duplicates(io::Sink* sink) {
    deduplication_.emplace(job_, gallery_.rows, options_.same_label ? gallery_.labels.get() : nullptr);
    BlockDriver driver = make_driver();
    const auto among = [&](Range probes, Range rows, const topk::PairCollector& collector, const Fold& fold) {
      search::Plan plan = plan_for(probes.size());
      plan.selection.exclude_self = rows.end > probes.begin;
      plan.selection.exclude_earlier = false;
      meet(driver, {probes, rows, collector, {fold}}, plan);
    };
    const auto within = [&](Range rows, const topk::PairCollector& collector) {
      driver.require_room_for(rows);
      driver.load(rows, true, [&](const Tile& tile) {
        Buffer<std::byte> scratch(job_.device(), footprint(rows.size(), rows.size()).scratch_bytes);
        searcher_for(tile, plan_for(rows.size()))->search(vectors_in(tile, 0), {.pairs = collector}, Scratch(scratch));
      });
    };
    deduplication_->run(driver.blocks(), {among, within});
    result_.kept = deduplication_->write(*sink);
    deduplication_.reset();
  }

  void find_pairs() {
    const auto output = [&](const Output& wanted, const char* role, RowResult result) {
      return output_for_rows(job_, wanted, {role, DType::int64, {result_.gallery}, gallery_.vectors.get()}, result,
                             gallery_.ids);
    };
    io::Sink* groups = output(options_.groups, "groups", RowResult::group);
    io::Sink* duplicates = output(options_.duplicates, "duplicates", RowResult::kept_row);
    const PairOutputs outputs(job_, options_.pairs, options_.out);
    if (groups) Groups::require_room(job_, result_.gallery);
    inputs_.leave_out_nulls(job_, options_.skip_nan);
    if (duplicates) drop_duplicates(duplicates);
    if (duplicates && !groups && !outputs.are_wanted()) return;

    if (inputs_.meets_itself && !outputs.are_wanted() && !gallery_.labels && !is_filtered()) leave_out_copies();
    Groups forest(job_, groups ? gallery_.rows : 0);
    BlockDriver driver = make_driver();
    const auto finder = [&](PairListing::Search wanted) {
      wanted.rows = wanted.rows.within({is_triangle() ? wanted.probes.begin : 0, gallery_.rows});
      meet(driver, wanted, plan_for(wanted.probes.size()));
    };
    PairListing listing(job_, driver.blocks(), gallery_.rows, finder, outputs.are_wanted(), groups ? &forest : nullptr);
    result_.pairs = listing.count();
    if (groups) report_groups(*groups, forest.take_least_rows());
    listing.write(outputs, {probes_.ids, gallery_.ids});
  }

  Job& job_;
  const SearchOptions& options_;
  const KeptGallery* kept_;
  SearchInputs inputs_;
  SearchSide& gallery_ = inputs_.gallery;
  SearchSide& probes_ = inputs_.probes;
  search::Measure measure_{};
  bool assigns_ = false;
  /// If copies are left out, the gallery is the rest of these.
  std::shared_ptr<const io::Source> all_rows_;
  std::optional<Copies> copies_;
  std::optional<Deduplication> deduplication_;
  std::optional<Index> planned_block_;
  Searched result_;
};

}  // namespace

void check(const SearchOptions& options, bool has_probes) {
  const Given top("top", options.top), threshold("threshold", options.threshold);
  if (!top.is_set && !threshold.is_set) {
    throw InputError("say which matches to keep, with {}, {} or both", mention("top"), mention("threshold"));
  }
  if (options.top) require_within("top", *options.top, 1);
  if (options.threshold) require_number("threshold", *options.threshold);
  if (options.metric) measure_of(*options.metric, options.as_distance);
  require_with({"indices", options.indices}, top);
  const Given groups("groups", options.groups), duplicates("duplicates", options.duplicates);
  for (const Given& option : {Given("pairs", options.pairs), groups, duplicates}) forbid_together(option, top);
  const Given labels("labels", options.labels), probe_labels("probe-labels", options.probe_labels);
  require_with(probe_labels, labels);
  if (has_probes) require_with(labels, probe_labels);
  require_with({"same-label", options.same_label}, labels);
  for (const Given& option : {groups, duplicates}) {
    if (has_probes && option.is_set)
      throw InputError("{} is for a gallery that meets itself; give no probes", mention(option.name));
  }
  for (const Given& option : {probe_labels, Given("probe-ids", options.probe_ids)}) {
    if (has_probes || !option.is_set) continue;
    throw InputError("{} needs probes; {} alone serves a gallery that meets itself", mention(option.name),
                     mention(option.name.substr(option.name.find('-') + 1)));
  }
  require_table(options.ids, "ids", {options.indices, options.pairs, options.groups, options.duplicates});
  require_table(options.probe_ids, "probe-ids", {options.indices, options.pairs});
}

Searched search(Job& job, const Input& gallery, const Input& probes, const SearchOptions& options) {
  check(options, static_cast<bool>(probes));
  return SearchRun(job, gallery, probes, options).run();
}

}  // namespace rankfold::algorithms
