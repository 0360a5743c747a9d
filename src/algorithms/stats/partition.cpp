#include "algorithms/stats/partition.hpp"

#include <algorithm>

#include "algorithms/stats/slices.hpp"
#include "kernels/quantile/radix_histogram.hpp"

namespace rankfold::algorithms {
namespace {

/// On a GPU, a box's scratch should stay cached from one job to the next.
constexpr Index gpu_box_bytes = most_cached_bytes / 4 * 3, cpu_box_bytes_per_thread = 4 * mebibyte,
                streamed_box_bytes = 64 * mebibyte;
/// One thread, or one CUDA block, selects in a whole slice.
constexpr Index longest_whole_slice = 1 << 21;
constexpr Index most_in_place_bytes = 3 * gibibyte;
constexpr Index longest_stretch = 1 << 24;
/// The host narrows each cell's selection in stretches.
constexpr Index most_selecting_cells = 1 << 14;

Index size_of(const Shape& extent) { return io::Box{{}, extent}.size(); }

Index preferred_bytes(const Device& device, const Reduction& reduction) {
  const io::Source& data = *reduction.data;
  if (!device.is_gpu())
    return data.needs_calling_thread() && !data.memory() ? streamed_box_bytes
                                                         : cpu_box_bytes_per_thread * device.threads();
  // Of data that is there already, a box takes a copy at most, though two are reckoned.
  if (!data.is_on(device) || reduction.weights.source) return gpu_box_bytes;
  const bool is_copied = !reduction.shares.empty() || !stats::adds_in_place(device, data.dtype());
  return gpu_box_bytes + std::min(is_copied ? gpu_box_bytes / 2 : most_in_place_bytes,
                                  Slices::bytes(reduction, gpu_box_bytes / bytes_per_cell(reduction, false) + 1,
                                                std::min(reduction.places(), longest_stretch)));
}

class Cutter {
 public:
  Cutter(const Reduction& reduction, const Budget& budget, const Shape& chunk)
      : reduction_(reduction),
        budget_(budget),
        cell_unit_(reduction.of_cells(chunk)),
        place_unit_(reduction.of_places(chunk)),
        cells_(reduction.of_cells(reduction.data->shape())),
        is_chunked_(size_of(chunk) > 1),
        places_(reduction.places()) {
    // A block is a run of cells, so it has all of the axes after the first on which it has several.
    const auto first = std::ranges::find_if(cell_unit_, [](Index extent) { return extent > 1; }) - cell_unit_.begin();
    for (Index axis = first + 1; axis < std::ssize(cells_); ++axis) cell_unit_[axis] = cells_[axis];
  }

  std::optional<Partition> run() const {
    const bool selects = !reduction_.shares.empty();
    const Index unit = size_of(block_of(1)), least = std::max(unit, std::min(least_cells(), reduction_.cells()));
    const bool is_small = whole_bytes(reduction_.cells()) <= budget_.preferred;
    const bool has_own_slices =
        !reduction_.data->is_distributed() || (!reduction_.kept_axes.empty() && reduction_.kept_axes.front() == 0);
    const bool may_be_whole = !reduction_.is_one_result() && has_own_slices && places_ <= longest_whole_slice &&
                              whole_bytes(1) <= budget_.memory && (is_small || reduction_.cells() >= budget_.ranks);
    const bool suits = whole_bytes(unit) <= budget_.memory && (is_small || reduction_.cells() >= unit * budget_.ranks);
    if (may_be_whole && suits && (selects || whole_bytes(least) <= std::min(4 * budget_.preferred, budget_.memory))) {
      const Index wanted =
          std::min(std::max(least, whole_cells_within(budget_.preferred)), ceil_div(reduction_.cells(), budget_.ranks));
      const Index most = std::min(wanted, whole_cells_within(budget_.memory));
      return Partition{block_of(most > least && !is_chunked_ && most < 1024
                                    ? ceil_div(reduction_.cells(), ceil_div(reduction_.cells(), most))
                                    : most)};
    }
    if (is_chunked_ && selects && (may_be_whole || unit > most_selecting_cells)) return std::nullopt;
    if (is_chunked_ && stretch_bytes(unit, size_of(place_unit_)) > budget_.memory) return std::nullopt;
    return in_stretches(selects);
  }

 private:
  Shape block_of(Index cells) const { return io::BoxGrid::of(cells_, cell_unit_, cells).extent; }

  Index whole_bytes(Index cells) const {
    return cells * bytes_per_cell(reduction_, false) + Slices::bytes(reduction_, cells, places_);
  }
  Index stretch_bytes(Index cells, Index places) const {
    return cells * bytes_per_cell(reduction_, true) + Slices::bytes(reduction_, cells, places);
  }
  Index whole_cells_within(Index bytes) const {
    return largest_that_fits(reduction_.cells(), [&](Index cells) { return whole_bytes(cells) <= bytes; });
  }

  /// The places that follow each other in the input.
  Index trailing_places() const {
    const Shape& shape = reduction_.data->shape();
    return size_of({shape.begin() + (reduction_.kept_axes.empty() ? 0 : reduction_.kept_axes.back() + 1), shape.end()});
  }

  /// For runs that are long enough.
  Index least_cells() const {
    if (trailing_places() == places_) return 1;
    return ceil_div(budget_.least_run_bytes, trailing_places() * rankfold::size_of(reduction_.data->dtype()));
  }

  Partition in_stretches(bool selects) const {
    const Index for_runs = std::min(trailing_places(), budget_.least_run_bytes);
    const Index worthwhile =
        std::max(size_of(place_unit_), std::min(places_, std::max<Index>(stats::most_piece_values, for_runs)));
    const auto most_cells = [&](Index bytes) {
      return largest_that_fits(selects ? std::min(reduction_.cells(), most_selecting_cells) : reduction_.cells(),
                               [&](Index cells) { return stretch_bytes(cells, worthwhile) <= bytes; });
    };
    const Shape block =
        block_of(std::min(std::max(least_cells(), most_cells(budget_.preferred)), most_cells(budget_.memory)));
    const auto most_places = [&](Index bytes) {
      return largest_that_fits(std::min(ceil_div(places_, budget_.ranks), longest_stretch),
                               [&](Index places) { return stretch_bytes(size_of(block), places) <= bytes; });
    };
    const Index places = std::min(std::max(worthwhile, most_places(budget_.preferred)), most_places(budget_.memory));
    return {block, io::BoxGrid::of(reduction_.of_places(reduction_.data->shape()), place_unit_, places)};
  }

  const Reduction& reduction_;
  const Budget& budget_;
  Shape cell_unit_, place_unit_, cells_;
  bool is_chunked_;
  Index places_;
};

}  // namespace

stats::Sums sums_for(const Reduction& reduction) {
  const SourcePointer& weights = reduction.weights.source;
  return stats::Sums::of(reduction.data->dtype(), weights ? std::optional(weights->dtype()) : std::nullopt);
}

Index bytes_per_cell(const Reduction& reduction, bool in_stretches) {
  constexpr Index words_per_bin = 6;  // a count and two extremes, and each again as it merges
  const stats::Sums sums = sums_for(reduction);
  const Index shares = std::ssize(reduction.shares), state = sums.width() + 2;
  const Index merging = in_stretches ? state + (2 * shares * words_per_bin << quantile::least_bin_bits) : 0;
  return std::ssize(reduction.sizes) * (state + merging + sums.room() + 3 * (stats::Fields::quantiles + shares)) *
         Index{sizeof(Index)};
}

Budget::Budget(Job& job, const Reduction& reduction)
    : memory(job.plan(job.free_memory() / 4 * 3)),
      preferred(job.plan(preferred_bytes(job.device(), reduction))),
      ranks(job.plan(job.ranks())),
      least_run_bytes(job.plan(reduction.data->is_on(job.device()) ? 128 : 4 * kibibyte)) {}

std::optional<Partition> Partition::of(const Reduction& reduction, const Budget& budget, const Shape& chunk) {
  return Cutter(reduction, budget, chunk).run();
}

}  // namespace rankfold::algorithms
