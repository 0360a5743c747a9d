#include "kernels/search/common.hpp"

#include <cfloat>
#include <vector>

#include "core/cpu/simd.hpp"
#include "core/error.hpp"
#include "core/math/magnitude.hpp"
#include "kernels/exact/operand.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold::search {
namespace {

/// Their medians miss the true centre by enough to lengthen the rows by 2.5%.
constexpr Index sampled_rows = 31;
/// A search of fewer pairs would not repay the sorting of so many long rows. Reading a row counts as so many probes.
/// Labels have centres of their own, and need no more either.
constexpr Index few_sampled_rows = 7, few_pairs = Index{1} << 29, reading_as_probes = 300, long_row = 256;
/// A usual value becomes this large, which leaves room for rows far above it and for small differences.
constexpr int usual_exponent = 15;
/// Rows of length 1 need no centre if its squares are below 1 by more than this, times the root of the dimensions.
constexpr double least_uncentred_spread = 4e-4;
/// Two rows with no more values than this seldom have a dimension in common.
constexpr Index most_sparse_values = 6;

double median(std::vector<double>& values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

/// Rows spread over the gallery.
std::vector<double> sample_of(const Device& device, Index dims, const Vectors& gallery, Index count) {
  const Index row_bytes = dims * size_of(gallery.dtype);
  const Index pitch = gallery.rows.size() / count * row_bytes;
  std::vector<double> stored(ceil_div(count * row_bytes, sizeof(double)));
  auto* bytes = reinterpret_cast<std::byte*>(stored.data());
  if (device.is_gpu()) {
    static_cast<const Gpu&>(device).copy_runs(bytes, row_bytes, gallery.values, pitch, row_bytes, count);
    device.synchronize();
  }
  for (Index row = 0; !device.is_gpu() && row < count; ++row)
    device.copy(bytes + row * row_bytes, static_cast<const std::byte*>(gallery.values) + row * pitch, row_bytes);
  if (gallery.dtype == DType::float64) return stored;
  std::vector<double> values(count * dims);
  exact::elements_as({bytes, gallery.dtype}, {0, count * dims}, values.data());
  return values;
}

/// The median of those that are not 0, or else 1.
double usual(std::vector<double> sizes) {
  std::erase(sizes, 0.0);
  return sizes.empty() ? 1 : median(sizes);
}

/// Sorts every column at once, by Batcher's merge exchange, and returns the middle row.
std::vector<double> medians_of(std::vector<double> table, Index rows, Index dims) {
  for (Index run = 1; run < rows; run *= 2) {
    for (Index gap = run; gap > 0; gap /= 2) {
      for (Index low = gap % run; low + gap < rows; ++low) {
        if ((low - gap % run) / gap % 2 == 1 || low / (2 * run) != (low + gap) / (2 * run)) continue;
        double *lesser = &table[low * dims], *greater = lesser + gap * dims;
#pragma omp simd
        for (Index dim = 0; dim < dims; ++dim) {
          const double a = lesser[dim], b = greater[dim];
          lesser[dim] = a < b ? a : b;
          greater[dim] = a > b ? a : b;
        }
      }
    }
  }
  return {table.begin() + rows / 2 * dims, table.begin() + (rows / 2 + 1) * dims};
}

double squares_of(std::span<const double> values) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < values.size(); ++i) sum += values[i] * values[i];  // NOLINT(modernize-loop-convert)
  return sum;
}

bool is_sparse(const std::vector<double>& sample, const std::vector<double>& centre) {
  const Index dims = std::ssize(centre), rows = std::ssize(sample) / dims;
  Index sparse_rows = 0;
  for (Index row = 0; row < rows; ++row) {
    Index differing = 0;
    for (Index dim = 0; dim < dims; ++dim) differing += sample[row * dims + dim] != centre[dim];
    sparse_rows += differing <= std::min(most_sparse_values, dims / 2);
  }
  return 2 * sparse_rows > rows;
}

/// Leaves the centre in place of the sample.
Frame frame_of(std::vector<double>& sample, Measure measure, Index dims, DType dtype, bool prefers_no_centre) {
  const Index count = std::ssize(sample) / dims;
  for (double& value : sample) value = std::fabs(value) <= DBL_MAX ? value : 0;
  const auto row_at = [&](Index row) { return std::span(sample).subspan(row * dims, dims); };
  std::vector<double> peaks(count), stored_lengths(count), lengths(count), peak_shares(count);
  for (Index row = 0; row < count; ++row) peaks[row] = greatest_magnitude(row_at(row).data(), dims);
  const int exponent = std::clamp(usual_exponent - std::ilogb(usual(peaks)), -490, 450);
  Frame frame{measure, dims, is_cosine(measure) ? 1 : std::ldexp(1.0, exponent)};
  for (Index row = 0; row < count; ++row) {
    const std::span values = row_at(row);
    const double unit = is_scaled(measure, dtype) ? unit_for(peaks[row]) : 1;
    for (double& value : values) value *= unit;
    const double squares = squares_of(values), factor = frame.factor(squares);
    stored_lengths[row] = std::sqrt(squares);
    for (double& value : values)
      value = std::min(std::max(value * factor, -topk::greatest_length), topk::greatest_length);
  }
  const std::vector<double> medians = medians_of(sample, count, dims);
  frame.is_sparse = is_sparse(sample, medians);
  if (prefers_no_centre && 1 - squares_of(medians) > least_uncentred_spread * std::sqrt(dims)) {
    sample.assign(dims, 0);
    frame.usual_length = usual(stored_lengths);
    return frame;
  }
  for (Index row = 0; row < count; ++row) {
    std::ranges::transform(row_at(row), medians, row_at(row).begin(), std::minus());
    lengths[row] = std::sqrt(squares_of(row_at(row)));
    peak_shares[row] = lengths[row] > 0 ? greatest_magnitude(row_at(row).data(), dims) / lengths[row] : 0;
  }
  frame.centre_squares = squares_of(medians);
  frame.usual_length = usual(lengths);
  // The greatest of n normal values is a little below sqrt(2 ln n).
  frame.rotates = median(peak_shares) * std::sqrt(dims) > std::sqrt(2 * std::log(dims)) + 0.5;
  sample = medians;
  return frame;
}

Frame find_frame(const Device& device, Measure measure, Index dims, const Vectors& gallery, double* centre,
                 Index sampled = sampled_rows, bool prefers_no_centre = false) {
  std::vector<double> sample = sample_of(device, dims, gallery, std::min(sampled, gallery.rows.size()));
  Frame frame;
  vectorised([&](auto) { frame = frame_of(sample, measure, dims, gallery.dtype, prefers_no_centre); });
  device.upload(centre, sample.data(), dims * Index{sizeof(double)});
  frame.centre = centre;
  return frame;
}

}  // namespace

KeptCodes begin_kept_codes(const Device& device, topk::Precision precision, Measure measure, Index dims,
                           const Vectors& gallery) {
  KeptCodes kept{.rows = gallery.rows.size()};
  const auto lay_out = [&](Scratch& memory) {
    kept.codes = {precision, kept.rows, dims, memory};
    if (device.is_gpu() && is_scaled(measure, gallery.dtype)) kept.units = memory.take<double>(kept.rows);
    return memory.take<double>(dims);
  };
  Scratch measuring;
  lay_out(measuring);
  kept.memory = device.allocate_lasting(measuring.used());
  Scratch memory(kept.memory.get(), measuring.used());
  kept.frame = find_frame(device, measure, dims, gallery, lay_out(memory));
  return kept;
}

Frame frame_for(const Device& device, const Plan& plan, const Vectors& gallery, double* centre, bool reads_once) {
  const bool is_brief = plan.dims > long_row && !plan.retry.centres_on_probes &&
                        (gallery.rows.size() * (plan.probes + reading_as_probes) < few_pairs || !gallery.runs.empty());
  Frame frame = gallery.kept
                    ? gallery.kept->frame
                    : find_frame(device, plan.measure, plan.dims, gallery, centre,
                                 is_brief ? few_sampled_rows : sampled_rows, reads_once && is_cosine(plan.measure));
  frame.measure = plan.measure;  // kept codes serve cosines and their distances alike
  return frame;
}

topk::Selection selection_for(const Plan& plan, const Vectors& probes, const Vectors& gallery) {
  topk::Selection selection = plan.selection;
  selection.first_probe = probes.rows.begin;
  selection.probe_labels = probes.labels;
  selection.row_labels = gallery.labels;
  selection.probe_numbers = probes.numbers;
  selection.row_numbers = gallery.numbers;
  return selection;
}

void pack_rows(const Device& device, const void* rows, Index first, const std::vector<Index>& numbers, Index row_bytes,
               void* packed) {
  const Buffer listed(device, numbers);
  dispatch(device, [&](const auto& on) { pack(on, {rows, first, listed.data(), listed.size(), row_bytes}, packed); });
}

void reject_values(const Vectors& vectors, Index row) {
  throw InputError("{}: row {} holds NaN or infinity; remove the row or replace the value", vectors.name,
                   vectors.number_of(row));
}

void reject_overflow(const Vectors& probes, Index probe, const Vectors& gallery, Index row) {
  throw InputError("the sum for row {} of {} and row {} of {} overflows float64; scale the values down",
                   probes.number_of(probe), probes.name, gallery.number_of(row), gallery.name);
}

}  // namespace rankfold::search
