#include "algorithms/vectors/kmeans/kmeans.hpp"

#include <map>

#include "algorithms/distributor.hpp"
#include "algorithms/names.hpp"
#include "algorithms/vectors/ids.hpp"
#include "algorithms/vectors/kmeans/assigner.hpp"
#include "algorithms/vectors/kmeans/cluster_sums.hpp"
#include "algorithms/vectors/kmeans/seeding.hpp"
#include "kernels/dot/dot.hpp"
#include "kernels/search/common.hpp"
#include "pipeline/distributed/held_arrays.hpp"

namespace rankfold::algorithms {
namespace {

using search::RowKind;

std::shared_ptr<const io::Source> open_table(Job& job, const Input& input, const char* role, io::ReadOptions options) {
  options.vectors = true;
  auto source = job.input(input, role, std::move(options));
  if (source && (source->shape().size() != 2 || source->size() == 0)) {
    throw InputError("{}: the shape is {}, but {} must be (rows, dims), and not empty", source->name(),
                     to_string(source->shape()), role);
  }
  return source;
}

class KmeansRun {
 public:
  KmeansRun(Job& job, const Input& data, const KmeansOptions& options)
      : job_(job), device_(job.device()), options_(options), data_(open_table(job, data, "data", {})) {
    if (!data_) throw InputError("data is missing");
    init_ = open_table(job, options.init, "init", {.like = std::make_shared<io::Meaning>(data_->meaning())});
    ids_ = open_ids(job, options.ids, "ids", data, data_->row_count());
    rows_ = data_->row_count();
    dims_ = data_->shape()[1];
    clusters_ = options.clusters ? *options.clusters : init_->row_count();
    dtype_ = data_->dtype() == DType::float64 ? DType::float64 : DType::float32;
    if (init_ && init_->shape() != Shape{clusters_, dims_})
      io::reject_shapes(fmt::format("the first centroids must be {} rows of the data's dims", clusters_), *data_,
                        *init_);
    load_ids(job, ids_, *data_, rows_);
  }

  KmeansResult run() {
    io::Sink* centroids = job_.output(options_.out, {"centroids", dtype_, {clusters_, dims_}});
    io::Sink* assignments = output_for_rows(
        job_, options_.assignments, {"assignments", DType::int64, {rows_}, data_.get()}, RowResult::cluster, ids_);
    io::Sink* distances = job_.output(options_.distances, {"distances", DType::float64, {rows_}, data_.get()});
    const bool iterates = options_.iterations > 0;
    // A merge needs the sums twice.
    const Index table_bytes = sums::Table::word_count(clusters_, iterates ? dims_ : 0) * Index{sizeof(Index)};
    const Index own_bytes = 2 * table_bytes + clusters_ * dims_ * size_of(dtype_);
    job_.require_memory(own_bytes, "the centroids and their sums");
    const bool has_nulls = may_have_nulls(*data_, options_.skip_nan);
    if (iterates || !init_) hold_rows_if_they_fit(own_bytes);
    if (has_nulls) is_null_ = find_nulls(job_, *data_, rows_, dims_);
    if (const Index usable = rows_ - std::ranges::count(is_null_, true); clusters_ > usable && (iterates || !init_))
      throw InputError("{}: has {} rows, too few for {}", data_->name(), usable, mention("clusters", clusters_));
    if (iterates || !init_) find_scales();
    if (init_) {
      start_from(job_.gather(*init_, Rectangle::of({0, init_->size()})).data, init_->dtype());
    } else {
      const auto seeds = choose_seeds(job_, *data_, is_null_, clusters_, is_cosine(), options_.seed.value_or(0));
      start_from(seeds.data(), data_->dtype());
    }

    KmeansResult result{rows_, clusters_};
    while (iteration_ < options_.iterations && !result.converged) {
      sweep(fmt::format("iteration {}", ++iteration_), dims_, {});
      fill_empty_clusters();
      result.converged = !move_centroids();
    }
    sweep("assigning", 0, {assignments, distances});
    job_.write_merged(centroids, {0, clusters_ * dims_}, centroids_.data());

    result.iterations = iteration_;
    result.inertia = inertia_;
    result.smallest = std::ranges::min(counts_);
    result.largest = std::ranges::max(counts_);
    if (const Index empty = std::ranges::count(counts_, 0); empty > 0 && iterates) {
      job_.notice(fmt::format("{} of the {} clusters {} empty: {}", empty, clusters_, empty == 1 ? "is" : "are",
                              result.converged ? "too few of the rows differ" : "more iterations may fill them"));
    }
    return result;
  }

 private:
  bool is_cosine() const { return options_.metric == Metric::cosine; }
  Index row_bytes() const { return dims_ * size_of(data_->dtype()); }
  Assigner assigner() const {
    return {job_, is_cosine(), dims_, {{0, clusters_}, centroids_.data(), dtype_, "the centroids"}};
  }
  sums::Table table(Index columns) {
    return {words_.data(), clusters_, columns, factors_.data(), sums::Table::base_for(rows_)};
  }

  void hold_rows_if_they_fit(Index other_bytes) {
    const Range own = job_.share(rows_);
    if (data_->is_distributed() || lies_on(device_, *data_) || own.empty()) return;
    if (own.size() * row_bytes() <= (job_.free_memory() - other_bytes) / 4 * 3) data_ = hold(job_, data_, own);
  }

  /// A tile, with zeros for its null rows.
  struct Cleaned {
    search::Vectors vectors;
    Buffer<std::byte> copy;
    Buffer<RowKind> kinds;
  };

  Cleaned cleaned(const Tile& tile) const {
    Cleaned own{{tile.rows, tile.input(0), data_->dtype(), data_->name()}};
    if (is_null_.empty()) return own;
    std::vector<RowKind> kinds(tile.rows.size(), RowKind::finite);
    for (Index row = 0; row < tile.rows.size(); ++row) {
      if (!is_null_[tile.rows.begin + row]) continue;
      if (own.copy.size() == 0) {
        own.copy = {device_, tile.rows.size() * row_bytes()};
        device_.copy(own.copy.data(), std::exchange(own.vectors.values, own.copy.data()), own.copy.bytes());
      }
      kinds[row] = RowKind::null;
      device_.set_bytes(own.copy.data() + row * row_bytes(), 0, row_bytes());
    }
    own.kinds = {device_, kinds};
    return own;
  }

  /// A pass that also shows that the rows are finite.
  void find_scales() {
    auto keys = Buffer<Index>::zeros(device_, dims_);
    const auto compute = [&](const Tile& tile) {
      const Cleaned own = cleaned(tile);
      const Index count = tile.rows.size();
      dispatch(device_, [&](const auto& on) {
        sums::find_peaks(on, {{own.vectors.values, data_->dtype()}, count, dims_}, keys.data());
      });
      if (std::isfinite(bits_as<double>(std::ranges::max(keys.download())))) return;
      Buffer<RowKind> found(device_, count);
      take_steps(job_, count, search::ClassifyRows{{own.vectors.values, data_->dtype(), count, dims_}, found.data()});
      const std::vector<RowKind> kinds = found.download();
      const auto is_finite = [](RowKind kind) { return kind == RowKind::finite; };
      search::reject_values(own.vectors, std::ranges::find_if_not(kinds, is_finite) - kinds.begin());
    };
    job_.run({.name = "scanning",
              .rows = rows_,
              .inputs = {{data_.get(), by_rows(dims_)}},
              .folds = {{keys, comm::Reduction::max}},
              .reserved_bytes = is_null_.empty() ? 0 : job_.free_memory() / 2,
              .compute = compute,
              .work_per_row = 1});
    std::vector<double> factors;
    for (const Index key : keys.download())
      factors.push_back(sums::Table::factor_for(is_cosine() ? 1 : bits_as<double>(key), sums::Table::base_for(rows_)));
    factors_ = {device_, factors};
  }

  void start_from(const void* values, DType dtype) {
    const search::Stored given{values, dtype, clusters_, dims_};
    Buffer<double> weights(device_, is_cosine() ? 2 * clusters_ : 0);
    take_steps(job_, weights.size() / 2, search::WeighRows{given, weights.data()});
    centroids_ = {device_, clusters_ * dims_ * size_of(dtype_)};
    Buffer<Index> bad_row(device_, std::vector{clusters_});
    take_steps(job_, clusters_,
               search::StartCentroids{given, weights.data(), centroids_.data(), dtype_, bad_row.data()});
    if (const Index row = bad_row.download().front(); row < clusters_)
      throw InputError("{}: row {} holds a value that is not finite as {}", init_->name(), row, name_of(dtype_));
  }

  ClusterSums sums_of(const void* values, Index count, Index columns) const {
    return {job_, {{values, data_->dtype()}, count, dims_}, is_cosine() && columns > 0};
  }

  /// Rows that stay on a GPU keep their sums, if those are small beside them, while there is memory to spare. The
  /// first iteration's are not worth it: too many labels change after that.
  void add_rows(Range rows, const void* values, const Index* labels, const sums::Table& into) {
    const std::pair tile(rows.begin, rows.end);
    const Index bytes = ClusterSums::kept_bytes(rows.size(), into);
    const bool may_keep = into.columns > 0 && device_.is_gpu() && lies_on(device_, *data_);
    if (may_keep && iteration_ > 1 && 8 * bytes <= std::min(rows.size() * row_bytes(), job_.free_memory()) &&
        !kept_sums_.contains(tile))
      kept_sums_.emplace(tile, sums_of(values, rows.size(), dims_));
    if (may_keep && kept_sums_.contains(tile)) return kept_sums_.at(tile).add_again(values, labels, into);
    sums_of(values, rows.size(), into.columns).add(values, labels, into);
  }

  /// Room for the codes of rows that stay on a GPU, while there is memory to spare.
  search::KeptProbes* codes_of(Range rows, Index reserved_bytes) const {
    if (!device_.is_gpu() || !lies_on(device_, *data_) || options_.iterations < 2) return nullptr;
    search::KeptProbes& kept = kept_codes_[{rows.begin, rows.end}];
    const bool fits = 4 * search::KeptProbes::most_bytes(rows.size(), dims_) <= job_.free_memory() - 2 * reserved_bytes;
    return kept.memory.size() > 0 || fits ? &kept : nullptr;
  }

  /// A pass that shows `take` each tile's rows, with their labels and perhaps distances. Make its folds first.
  void assign(Pass pass, bool wants_distances,
              const std::function<void(const Tile&, const void* values, topk::Lists)>& take) const {
    const Assigner nearest = assigner();
    const Index more_bytes = 64 + (is_null_.empty() ? 0 : row_bytes());
    const Index streamed_bytes = lies_on(device_, *data_) ? 0 : 2 * row_bytes();
    const Index own = data_->is_distributed() ? data_->shares()[job_.rank()].size() : ceil_div(rows_, job_.ranks());
    pass.rows = rows_;
    pass.inputs = {{data_.get(), by_rows(dims_)}};
    pass.preferred_tile_rows = nearest.tile_rows(own, more_bytes + streamed_bytes);
    pass.reserved_bytes = nearest.bytes(pass.preferred_tile_rows, more_bytes);
    pass.work_per_row = clusters_;
    pass.compute = [&](const Tile& tile) {
      Cleaned rows = cleaned(tile);
      rows.vectors.kept_probes = codes_of(tile.rows, pass.reserved_bytes);
      take(tile, rows.vectors.values, nearest(rows.vectors, rows.kinds.data(), wants_distances).lists);
    };
    job_.run(pass);
  }

  struct RowSinks {
    io::Sink* assignments = nullptr;
    io::Sink* distances = nullptr;
  };

  /// Finds each cluster's count and the sums of so many columns or, with none, the inertia.
  void sweep(const std::string& name, Index columns, const RowSinks& sinks) {
    words_ = {};
    words_ = Buffer<Index>::zeros(device_, sums::Table::word_count(clusters_, columns));
    auto limbs = Buffer<Index>::zeros(device_, exact::limb_count);
    Pass pass{.name = name, .folds = {{words_, comm::Reduction::sum}, {limbs, comm::Reduction::sum}}};
    for (io::Sink* sink : {sinks.assignments, sinks.distances}) {
      if (sink) pass.outputs.push_back({sink, by_rows(1)});
    }
    assign(pass, columns == 0, [&](const Tile& tile, const void* values, topk::Lists found) {
      add_rows(tile.rows, values, found.indices, table(columns));
      if (columns > 0) return;
      const dot::Operand distances{found.scores, DType::float64};
      dispatch(device_, [&](const auto& on) {
        dot::accumulate(on, distances, is_cosine() ? dot::ones : distances, found.probes, limbs.data());
      });
      if (sinks.assignments) device_.copy(tile.outputs.front(), found.indices, found.probes * Index{sizeof(Index)});
      if (sinks.distances) device_.copy(tile.outputs.back(), found.scores, found.probes * Index{sizeof(double)});
    });
    counts_ = device_.fetch(words_.data(), clusters_);
    inertia_ = exact::to_double(exact::finite_part(exact::from_limbs(limbs.download())));
  }

  /// A pass. A match's index is its row times the clusters, plus its label.
  std::vector<topk::Match> farthest_rows(Index count) const {
    Buffer<std::byte> state(device_, topk::Lists::bytes(1, count));
    const auto list_at = [&](const std::byte* block) {
      return topk::Lists::in(const_cast<std::byte*>(block), 1, count);
    };
    dispatch(device_, [&](const auto& on) { topk::clear(on, list_at(state.data())); });
    const auto merge = [&](std::byte* into, const std::byte* from) {
      dispatch(device_, [&](const auto& on) { topk::merge(on, list_at(into), list_at(from)); });
    };
    assign({.name = "finding the farthest rows", .folds = {{state, merge}}}, true,
           [&](const Tile& tile, const void*, topk::Lists found) {
             const std::vector<double> distances = device_.fetch(found.scores, found.probes);
             const std::vector<Index> labels = device_.fetch(found.indices, found.probes);
             std::vector<topk::Match> matches;
             for (Index row = 0; row < found.probes; ++row) {
               if (distances[row] > (is_cosine() ? search::negligible_cosine_distance : 0))
                 matches.push_back({distances[row], (tile.rows.begin + row) * clusters_ + labels[row]});
             }
             std::vector<std::byte> block = state.download();
             topk::keep_best(list_at(block.data()), matches);
             device_.upload(state.data(), block.data(), state.bytes());
           });
    const std::vector<std::byte> block = state.download();
    std::vector<topk::Match> farthest;
    for (Index place = 0; place < count && list_at(block.data())[place].index >= 0; ++place)
      farthest.push_back(list_at(block.data())[place]);
    return farthest;
  }

  /// Each takes one of the rows that are farthest from their centroids, unless that is the last of its own cluster.
  void fill_empty_clusters() {
    const Index empty = std::ranges::count(counts_, 0);
    if (empty == 0) return;
    std::vector<Index> counts = counts_;
    auto taker = counts.begin();
    const Index row_words = 2 * dims_;
    for (const topk::Match far : farthest_rows(empty + std::ranges::count(counts_, 1))) {
      const Index row = far.index / clusters_, giver = far.index % clusters_;
      taker = std::find(taker, counts.end(), 0);
      if (taker == counts.end()) break;
      if (counts[giver] == 1) continue;
      --counts[giver];
      ++*taker;
      // A cluster of one row has that row's limbs for its sums.
      const Index label = taker - counts.begin();
      const sums::Table sums = table(dims_);
      const Resident moved = job_.gather(*data_, by_rows(dims_).part({row, row + 1}));
      sums_of(moved.data, 1, dims_).add(moved.data, Buffer(device_, std::vector{label}).data(), sums);
      std::vector<Index> left = device_.fetch(sums.highs(giver), row_words);
      std::ranges::transform(left, device_.fetch(sums.highs(label), row_words), left.begin(), std::minus());
      device_.upload(sums.highs(giver), left.data(), row_words * Index{sizeof(Index)});
    }
    device_.upload(words_.data(), counts.data(), clusters_ * Index{sizeof(Index)});
  }

  /// Returns whether any moved.
  bool move_centroids() {
    Buffer<double> lengths(device_, is_cosine() ? clusters_ : 0);
    take_steps(job_, lengths.size(), search::MeasureMeans{table(dims_), lengths.data()});
    Buffer<Index> all_stay(device_, std::vector<Index>{1});
    take_steps(job_, clusters_ * dims_,
               search::MoveCentroids{table(dims_), lengths.data(), centroids_.data(), dtype_, all_stay.data()});
    return all_stay.download().front() == 0;
  }

  Job& job_;
  const Device& device_;
  const KmeansOptions& options_;
  std::shared_ptr<const io::Source> data_, init_;
  std::shared_ptr<Ids> ids_;
  Index rows_ = 0, dims_ = 0, clusters_ = 0, iteration_ = 0;
  DType dtype_ = DType::float32;
  /// Empty if no row can be.
  std::vector<bool> is_null_;
  Buffer<double> factors_;
  Buffer<std::byte> centroids_;
  /// By tile.
  mutable std::map<std::pair<Index, Index>, search::KeptProbes> kept_codes_;
  std::map<std::pair<Index, Index>, ClusterSums> kept_sums_;
  /// What the latest sweep found.
  Buffer<Index> words_;
  std::vector<Index> counts_;
  double inertia_ = 0;
};

}  // namespace

void check(const KmeansOptions& options) {
  if (!options.init) require({"clusters", options.clusters});
  if (options.clusters) require_within("clusters", *options.clusters, 1, std::numeric_limits<int>::max());
  require_within("iterations", options.iterations, 0);
  if (options.metric != Metric::l2 && options.metric != Metric::cosine)
    throw InputError("{} is l2 or cosine, not {}", mention("metric"), name_of(options.metric));
  require_table(options.ids, "ids", {options.assignments});
}

KmeansResult kmeans(Job& job, const Input& data, const KmeansOptions& options) {
  check(options);
  return KmeansRun(job, data, options).run();
}

}  // namespace rankfold::algorithms
