// The passes over blocks of cells. Where whole slices fit, the ranks share out the blocks and exchange nothing.
// Otherwise they take each block together, share out its places, and merge integers.

#include "algorithms/stats/cells.hpp"

#include <algorithm>
#include <numeric>

#include "algorithms/chunks.hpp"
#include "algorithms/distributor.hpp"
#include "algorithms/quantiles.hpp"
#include "algorithms/stats/partition.hpp"
#include "algorithms/stats/slices.hpp"

namespace rankfold::algorithms {
namespace {

using stats::Fields;

/// A slice of fewer places cannot overflow a limb.
constexpr Index places_without_carries = Index{1} << 28;

/// None has rows of two ranks.
class Blocks {
 public:
  Blocks(const Reduction& reduction, const Shape& extent) : shape_(reduction.of_cells(reduction.data->shape())) {
    const bool follows_ranks = reduction.data->is_distributed() && !shape_.empty() && reduction.kept_axes.front() == 0;
    rows_ = follows_ranks ? reduction.data->shares() : std::vector{Range{0, shape_.empty() ? 1 : shape_.front()}};
    for (const Range rows : rows_) {
      io::BoxGrid& grid = grids_.emplace_back(io::BoxGrid{shape_, extent});
      if (!shape_.empty()) grid.shape.front() = rows.size();
      const Index first = count();
      numbers_.push_back({first, first + grid.count()});
    }
  }

  Index count() const { return numbers_.empty() ? 0 : numbers_.back().end; }
  /// Each rank's, or none if any may take any.
  std::vector<Range> shares() const { return numbers_.size() > 1 ? numbers_ : std::vector<Range>(); }

  io::Box operator[](Index number) const {
    const auto rank = std::ranges::upper_bound(numbers_, number, {}, &Range::end) - numbers_.begin();
    io::Box box = grids_[rank][number - numbers_[rank].begin];
    if (!shape_.empty()) box.start.front() += rows_[rank].begin;
    return box;
  }

  Range cells_of(Range numbers) const {
    const Shape strides = io::strides_of(shape_);
    const auto first_cell = [&](const io::Box& box) {
      return std::inner_product(strides.begin(), strides.end(), box.start.begin(), Index{0});
    };
    const io::Box last = (*this)[numbers.end - 1];
    return {first_cell((*this)[numbers.begin]), first_cell(last) + last.size()};
  }

 private:
  Shape shape_;
  std::vector<Range> rows_, numbers_;
  std::vector<io::BoxGrid> grids_;
};

class Reducer {
 public:
  Reducer(Job& job, const Reduction& reduction, const io::Source& data, const Partition& partition,
          const CellOutputs& outputs)
      : job_(job),
        device_(job.device()),
        reduction_(reduction),
        outputs_(outputs),
        partition_(partition),
        blocks_(reduction, partition.block),
        slices_(job, reduction, data),
        labels_(std::ssize(reduction.sizes)),
        share_count_(static_cast<int>(reduction.shares.size())),
        most_cells_(io::Box{{}, partition.block}.size()),
        sums_(sums_for(reduction)) {
    job.require_memory(most_cells_ * bytes_per_cell(reduction, partition.stretches.has_value()),
                       fmt::format("the sums of {} cells", most_cells_ * labels_));
    sizes_ = {device_, reduction.sizes};
    shares_ = {device_, reduction.shares};
    found_ = {device_, most_cells_ * labels_ * share_count_};
    room_ = {device_, stats::Finish::has_own_room(sums_) ? 0 : most_cells_ * labels_ * sums_.room()};
  }

  void share_out_blocks() {
    const Shape extent = reduction_.of_places(reduction_.data->shape());
    const io::Box places{Shape(extent.size()), extent};
    Pass pass{.name = "reducing",
              .rows = blocks_.count(),
              .preferred_tile_rows = 1,
              .shares = blocks_.shares(),
              .work_per_row = 0};
    pass.outputs = outputs_.for_pass([this](Range numbers) { return blocks_.cells_of(numbers); }, most_cells_);
    pass.compute = [&](const Tile& tile) {
      const io::Box cells = blocks_[tile.rows.begin];
      const Fields fields = outputs_.fields_in(tile.outputs, cells.size());
      make_room(cells.size());
      if (!finishes_at_once()) clear();
      add(cells, places, finishes_at_once() ? &fields : nullptr);
      if (share_count_ > 0) {
        const Buffer<stats::Segment> segments(device_, slices_.segments);
        const stats::Selecting job{slices_.values, segments.data(), labels_,      std::ranges::max(reduction_.sizes),
                                   sums_,          shares_.data(),  share_count_, found_.data()};
        dispatch(device_, [&](const auto& on) { stats::select(on, job); });
      }
      finish(fields);
    };
    job_.run(pass);
  }

  /// `take` is shown the fields of each block.
  void share_out_stretches(const Budget& budget, const std::function<void(const Fields&)>& take) {
    for (Index block = 0; block < blocks_.count(); ++block) {
      const io::Box cells = blocks_[block];
      make_room(cells.size());
      clear();
      sweep("summing", cells, {{words_, comm::Reduction::sum}, {keys_, comm::Reduction::max}},
            [&](const io::Box& places) {
              add(cells, places);
              if (reduction_.places() > places_without_carries)
                take_steps(job_, labels_ * cells.size(), stats::Carry{sums_});
            });
      if (share_count_ > 0) select_in_stretches(cells, budget.memory);
      outputs_.write(blocks_.cells_of({block, block + 1}), [&](const Fields& fields) {
        finish(fields);
        take(fields);
      });
    }
  }

 private:
  /// Whole slices that are short have sums that cost more than their values do.
  bool finishes_at_once() const {
    const auto [shortest, longest] = std::ranges::minmax(reduction_.sizes);
    return device_.is_gpu() && share_count_ == 0 && !reduction_.weights.source && shortest > 0 &&
           longest <= stats::most_piece_values && stats::is_short(reduction_.data->dtype());
  }

  void make_room(Index cells) {
    if (std::exchange(sums_.cells, cells) != cells) {
      words_ = {};
      words_ = {device_, cells * labels_ * sums_.width()};
      keys_ = {device_, 2 * cells * labels_};
    }
    sums_.words = words_.data();
    sums_.keys = keys_.data();
  }

  void clear() {
    device_.set_bytes(words_.data(), 0, words_.bytes());
    take_steps(job_, keys_.size(), stats::ClearKeys{keys_.data()});
  }

  void add(const io::Box& cells, const io::Box& places, const Fields* fields = nullptr) {
    slices_.load(cells, places);
    const stats::Adding job{slices_.values, slices_.weights, slices_.pieces.data(), slices_.pieces.size(), sums_};
    dispatch(device_, [&](const auto& on) {
      if constexpr (requires { stats::add_and_finish(on, job, finishing(*fields)); }) {
        if (fields) return stats::add_and_finish(on, job, finishing(*fields));
      }
      stats::add(on, job);
    });
    job_.count_work(cells.size() * places.size());
  }

  stats::Finish finishing(const Fields& fields) {
    return {sums_, sizes_.data(), found_.data(), share_count_, room_.data(), fields};
  }

  void finish(const Fields& fields) { take_steps(job_, labels_ * sums_.cells, finishing(fields)); }

  /// Collective. If the ranks hold the rows, each looks at every stretch for its own.
  void sweep(const char* name, const io::Box& cells, std::vector<Fold> folds,
             const std::function<void(const io::Box&)>& take) {
    const io::Source& data = *reduction_.data;
    const Index count = partition_.stretches->count();
    Pass pass{.name = name,
              .rows = count * (data.is_distributed() ? job_.ranks() : 1),
              .folds = std::move(folds),
              .preferred_tile_rows = 1,
              .work_per_row = 0};
    if (data.is_distributed()) pass.shares = balanced_parts(pass.rows, job_.ranks());
    pass.compute = [&](const Tile& tile) {
      io::Box box = reduction_.joined(cells, (*partition_.stretches)[tile.rows.begin % count]);
      if (data.is_distributed()) {
        const Range rows = data.shares()[job_.rank()].within({box.start[0], box.start[0] + box.extent[0]});
        box.start[0] = rows.begin;
        box.extent[0] = rows.size();
      }
      if (box.size() > 0) take({reduction_.of_places(box.start), reduction_.of_places(box.extent)});
    };
    job_.run(pass);
  }

  void select_in_stretches(const io::Box& cells, Index memory) {
    constexpr Index bytes_per_bin = 48, share_of_memory = 8;
    const DType dtype = reduction_.data->dtype();
    std::vector<quantile::Selection> selections;
    selections.reserve(labels_);
    for (Index label = 0; label < labels_; ++label)
      selections.push_back(quantile::select_quantiles(device_, dtype, reduction_.shares, cells.size(),
                                                      memory / share_of_memory / bytes_per_bin / labels_));
    while (!std::ranges::all_of(selections, &quantile::Selection::finished)) {
      std::vector<Fold> folds;
      for (quantile::Selection& selection : selections) {
        if (!selection.finished()) std::ranges::copy(folds_of(selection), std::back_inserter(folds));
      }
      sweep("finding quantiles", cells, folds, [&](const io::Box& places) {
        slices_.load(cells, places);
        for (const auto [label, first, count] : slices_.segments) {
          const auto* values = static_cast<const std::byte*>(slices_.values.values.data) + first * size_of(dtype);
          if (!selections[label].finished())
            selections[label].add({values, dtype, count, cells.size(), slices_.values.pitch});
        }
        job_.count_work(cells.size() * places.size());
      });
      for (quantile::Selection& selection : selections) {
        if (!selection.finished()) selection.narrow();
      }
    }
    std::vector<double> found;
    for (const quantile::Selection& selection : selections) {
      for (Index cell = 0; cell < cells.size(); ++cell)
        std::ranges::copy(quantiles_of(selection, reduction_.shares, cell), std::back_inserter(found));
    }
    device_.upload(found_.data(), found.data(), std::ssize(found) * Index{sizeof(double)});
  }

  Job& job_;
  const Device& device_;
  const Reduction& reduction_;
  const CellOutputs& outputs_;
  const Partition& partition_;
  Blocks blocks_;
  Slices slices_;
  Index labels_;
  int share_count_;
  Index most_cells_;
  stats::Sums sums_;
  Buffer<Index> sizes_, words_, keys_, room_;
  Buffer<double> shares_, found_;
};

void read_result(const Device& device, const Fields& fields, StatsResult& result) {
  const auto value = [&](int field) { return device.fetch(fields.starts[field], 1).front(); };
  for (const auto& [field, count] : {std::pair(Fields::nan, &result.nan), {Fields::infinite, &result.infinite}})
    *count = fields.has_whole_counts ? bits_as<Index>(value(field)) : static_cast<Index>(value(field));
  int field = Fields::min;
  for (double* figure : {&result.min, &result.max, &result.sum, &result.mean, &result.variance, &result.std})
    *figure = value(field++);
}

}  // namespace

void reduce_cells(Job& job, const Reduction& reduction, const CellOutputs& outputs, const StatsOptions& options,
                  StatsResult& result) {
  if (reduction.cells() == 0 || reduction.sizes.empty()) return;
  const io::Source& data = *reduction.data;
  const Budget budget(job, reduction);
  std::optional<Partition> partition = Partition::of(reduction, budget, data.chunk());
  const std::unique_ptr<SpillArray> copy = partition ? nullptr : decoded_copy(job, data, options.scratch, options.out);
  if (!partition) partition = Partition::of(reduction, budget, Shape(data.shape().size(), 1));
  Reducer reducer(job, reduction, copy ? copy->source() : data, *partition, outputs);
  if (!partition->stretches) return reducer.share_out_blocks();
  reducer.share_out_stretches(budget, [&](const Fields& fields) {
    if (reduction.is_one_result()) read_result(job.device(), fields, result);
  });
}

}  // namespace rankfold::algorithms
