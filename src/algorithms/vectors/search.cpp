#include "algorithms/vectors/search.hpp"

#include "algorithms/vectors/copies.hpp"
#include "algorithms/vectors/galleries.hpp"
#include "algorithms/vectors/pairs.hpp"
#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

/// A set that meets itself for pairs skips the rows before each block. With this many, little more than half is left.
constexpr Index triangle_blocks = 16;
constexpr Index least_triangle_block = 2048;
/// Checkpoints hold these.
constexpr Index planned_without_copies = -2, planned_with_copies = -3;

const KeptGallery* kept_in(const Input& input) {
  const auto* gallery = std::get_if<Gallery>(&input.origin);
  return gallery ? gallery->kept.get() : nullptr;
}

void require_reachable(double threshold, search::Measure measure) {
  if (search::is_distance(measure) && threshold < 0) {
    throw InputError("{} is a distance here, so nothing can reach it; give 0 or more", mention("threshold", threshold));
  }
  if (measure == search::Measure::cosine && threshold > 1) {
    throw InputError("{} is a cosine here, so nothing can reach it; give at most 1, such as 0.95",
                     mention("threshold", threshold));
  }
}

void check_labels(const io::Source* labels, const io::Source& vectors, Index count) {
  if (!labels || (count == 0 && labels->size() == 0)) return;
  if (is_float(labels->dtype()))
    throw InputError("{}: labels must be integers, not {}", labels->name(), name_of(labels->dtype()));
  if (labels->shape() != Shape{count} && labels->shape() != Shape{count, 1}) {
    io::reject_shapes("there must be one label for each row", vectors, *labels);
  }
}

class SearchRun {
 public:
  SearchRun(Job& job, const Input& gallery, const Input& probes, const SearchOptions& options)
      : job_(job),
        options_(options),
        kept_(kept_in(gallery)),
        meets_itself_(!probes),
        gallery_(open_gallery(job, gallery)),
        probes_(probes ? job.operand(probes, "probes",
                                     {.vectors = true, .like = std::make_shared<io::Meaning>(gallery_->meaning())})
                       : gallery_),
        labels_(job.input(options.labels, "labels")),
        probe_labels_(probes ? job.input(options.probe_labels, "probe_labels") : labels_) {
    if (kept_) kept_->require_usable(job, *gallery_, options.metric);
    result_.metric = kept_ ? kept_->metric() : metric_for(options.metric, *gallery_);
    result_.gallery = gallery_->row_count();
    result_.dims = gallery_->shape()[1];
    result_.probes = count_probes();
    result_.top = std::min(options.top.value_or(0), result_.gallery);
    measure_ = measure_of(result_.metric, options.as_distance);
    if (options.threshold) require_reachable(*options.threshold, measure_);
    assigns_ = !labels_ && search::should_assign(plan_for(result_.probes), result_.gallery);
    check_labels(labels_.get(), *gallery_, result_.gallery);
    check_labels(probe_labels_.get(), *probes_, result_.probes);
  }

  Searched run() {
    options_.top ? keep_top() : find_pairs();
    return result_;
  }

 private:
  Index count_probes() const {
    const Shape& shape = probes_->shape();
    if (shape == Shape{result_.dims}) return 1;
    if (shape == Shape{0} || shape == Shape{0, 0}) return 0;
    if (shape.size() == 2 && shape[1] == result_.dims) return shape[0];
    io::reject_shapes("the probes must be (items, dims) or (dims), with the gallery's dims", *gallery_, *probes_);
  }

  search::Plan plan_for(Index probes) const {
    const double least = options_.threshold ? turned(measure_, *options_.threshold) : -INFINITY;
    return {measure_,
            result_.dims,
            probes,
            result_.top,
            {.min_score = least, .exclude_self = meets_itself_, .exclude_earlier = is_triangle()},
            {},
            assigns_};
  }

  bool is_triangle() const { return meets_itself_ && !options_.top; }

  std::vector<PassInput> inputs_of(const io::Source& vectors, const io::Source* labels) const {
    std::vector<PassInput> inputs{{&vectors, by_rows(result_.dims)}};
    if (labels) inputs.push_back({labels, by_rows(1)});
    return inputs;
  }

  BlockDriver make_driver() const {
    BlockDriver::Setup setup{inputs_of(*gallery_, labels_.get()), inputs_of(*probes_, probe_labels_.get()),
                             result_.probes, result_.top, [this](Index probes, Index tile_rows) {
                               topk::Footprint footprint = dispatch(job_.device(), [&](const auto& on) {
                                 return search::footprint(on, plan_for(probes), tile_rows);
                               });
                               // Its codes serve only for a tile of all its rows.
                               if (kept_) footprint.preferred_rows_in_place = search::most_tile_rows;
                               footprint.resident_bytes += probes * result_.dims * size_of(probes_->dtype());
                               return footprint;
                             }};
    setup.block = planned_block_;
    if (assigns_) setup.most_block_probes = search::most_assigned_probes(job_.device(), result_.dims);
    if (is_triangle()) {
      setup.probes = gallery_->row_count();
      setup.most_block_probes =
          std::clamp(setup.probes / triangle_blocks, least_triangle_block, setup.most_block_probes);
      setup.shares_move = true;
    }
    // Several ranks keep the codes of only their own rows.
    setup.may_split_probes = options_.top && !(kept_ && gallery_->is_distributed());
    return {job_, setup};
  }

  std::shared_ptr<search::Searcher> searcher_for(Range probes, const BlockDriver::Loader& load) const {
    std::shared_ptr<search::Searcher> searcher;
    load(true, [&](const Tile& tile) {
      search::Vectors vectors{probes, tile.input(0), probes_->dtype(), probes_->name()};
      if (probe_labels_) vectors.labels = {tile.input(1), probe_labels_->dtype(), probes.begin};
      searcher = dispatch(job_.device(),
                          [&](const auto& on) { return search::make_searcher(on, plan_for(probes.size()), vectors); });
    });
    return searcher;
  }

  /// A tile of a pass whose row 0 is `first_row`.
  search::Vectors vectors_in(const Tile& tile, Index first_row) const {
    search::Vectors vectors{
        {first_row + tile.rows.begin, first_row + tile.rows.end}, tile.input(0), gallery_->dtype(), gallery_->name()};
    if (labels_) vectors.labels = {tile.input(1), labels_->dtype(), vectors.rows.begin};
    if (kept_) vectors.kept = kept_->codes_of(vectors);
    return vectors;
  }

  /// What ann-benchmarks reads beside its ground truth.
  io::AttributeMap file_attributes() const {
    if (measure_ != search::Measure::l2 && measure_ != search::Measure::cosine_distance) return {};
    return {{"distance", io::Attribute::of(measure_ == search::Measure::l2 ? "euclidean" : "angular")}};
  }

  void keep_top() {
    const auto output = [&](const Output& wanted, const char* role, DType dtype) {
      return job_.output(wanted, {.role = role,
                                  .dtype = dtype,
                                  .shape = {result_.probes, result_.top},
                                  .rows_of = probes_->shape().size() == 2 ? probes_.get() : nullptr,
                                  .file_attributes = file_attributes()});
    };
    const BlockDriver::ListOutputs outputs{output(options_.out, "out", DType::float64),
                                           output(options_.indices, "indices", DType::int64), [&](topk::Lists lists) {
                                             dispatch(job_.device(),
                                                      [&](const auto& on) { search::turn(on, measure_, lists); });
                                           }};
    BlockDriver driver = make_driver();
    const auto meet = [&](Range probes, const BlockDriver::Loader& load) {
      return [this, searcher = searcher_for(probes, load)](const Tile& tile, topk::Lists lists, double*) {
        searcher->search(vectors_in(tile, 0), {lists}, tile.scratch);
      };
    };
    const ListTally tally = driver.run("searching", meet, outputs);
    result_.splits_probes = driver.splits_probes();
    result_.full = tally.full;
    result_.first_matches = tally.first_matches;
  }

  /// Where pairs are only counted or joined, the search may meet fewer rows than there are.
  void leave_out_copies() {
    if (!copies_.emplace(job_, *gallery_).are_many()) return copies_.reset();
    const Index planned =
        job_.plan(copies_->bytes() <= job_.free_memory() / 2 ? planned_without_copies : planned_with_copies);
    if (planned > 0) planned_block_ = planned;  // by a release that met every copy
    if (planned != planned_without_copies) return copies_.reset();
    all_rows_ = gallery_;
    gallery_ = probes_ = copies_->leave_out();
    kept_ = nullptr;
  }

  void write_groups(io::Sink* sink, Buffer<Index>& forest) {
    result_.groups =
        dispatch(job_.device(), [&](const auto& on) { return topk::flatten(on, {forest.data()}, forest.size()); });
    if (copies_) {
      const std::vector<Index> groups = copies_->groups_of_all(forest.download());
      result_.groups = 0;
      for (Index row = 0; row < std::ssize(groups); ++row) *result_.groups += groups[row] == row;
      forest = {job_.device(), groups};
    }
    job_.write_merged(sink, {0, forest.size()}, forest.data());
  }

  void find_pairs() {
    io::Sink* groups = job_.output(options_.groups, {"groups", DType::int64, {result_.gallery}, gallery_.get()});
    const PairOutputs outputs(job_, options_.pairs, options_.out);
    // A merge needs the forest twice.
    if (groups) job_.require_memory(2 * result_.gallery * Index{sizeof(Index)}, mention("groups"));
    if (meets_itself_ && !outputs.are_wanted() && !labels_) leave_out_copies();
    const Index rows = gallery_->row_count();
    Buffer<Index> forest(job_.device(), groups ? rows : 0);
    BlockDriver driver = make_driver();
    const auto finder = [&](const PairListing::Search& wanted) {
      const Range probes = wanted.probes, among = wanted.rows.within({is_triangle() ? probes.begin : 0, rows});
      driver.require_room_for(probes);
      const auto searcher =
          searcher_for(probes, [&](bool whole, const auto& take) { driver.load(probes, whole, take); });
      if (wanted.precedes_next_block) driver.prefetch_after(probes);
      Pass pass = driver.pass("searching", probes, among);
      pass.folds = wanted.folds;
      topk::PairCollector collector = wanted.collector;
      if (copies_) collector.multiplicities = copies_->multiplicities();
      pass.preferred_tile_rows = std::min(pass.preferred_tile_rows, wanted.most_tile_rows);
      pass.compute = [&](const Tile& tile) {
        searcher->search(vectors_in(tile, among.begin), {.pairs = collector}, tile.scratch);
        if (wanted.after_tile) wanted.after_tile();
      };
      job_.run(pass);
    };
    PairListing listing(job_, driver.blocks(), rows, finder, outputs.are_wanted(), groups ? &forest : nullptr);
    result_.pairs = listing.count();
    if (groups) write_groups(groups, forest);
    listing.write(outputs);
  }

  Job& job_;
  const SearchOptions& options_;
  const KeptGallery* kept_;
  bool meets_itself_;
  std::shared_ptr<const io::Source> gallery_;
  std::shared_ptr<const io::Source> probes_;
  std::shared_ptr<const io::Source> labels_;
  std::shared_ptr<const io::Source> probe_labels_;
  search::Measure measure_{};
  bool assigns_ = false;
  /// If copies are left out, the gallery is the rest of these.
  std::shared_ptr<const io::Source> all_rows_;
  std::optional<Copies> copies_;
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
  for (const Given& option : {Given("pairs", options.pairs), Given("groups", options.groups)})
    forbid_together(option, top);
  const Given labels("labels", options.labels), probe_labels("probe-labels", options.probe_labels);
  require_with(probe_labels, labels);
  if (has_probes) require_with(labels, probe_labels);
  if (has_probes && options.groups)
    throw InputError("{} is for a gallery that meets itself; give no probes", mention("groups"));
  if (!has_probes && probe_labels.is_set)
    throw InputError("{} needs probes; {} alone serves a gallery that meets itself", mention("probe-labels"),
                     mention("labels"));
}

Searched search(Job& job, const Input& gallery, const Input& probes, const SearchOptions& options) {
  check(options, static_cast<bool>(probes));
  return SearchRun(job, gallery, probes, options).run();
}

}  // namespace rankfold::algorithms
