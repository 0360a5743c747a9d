#include "kernels/search/common.hpp"

#include <numeric>
#include <vector>

#include "core/error.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::search {
namespace {

/// Their medians miss the true centre by enough to lengthen the rows by 2.5%.
constexpr Index sampled_rows = 31;
/// A usual value becomes this large, which leaves room for rows far above it and for small differences.
constexpr int usual_exponent = 15;

double median(std::vector<double>& values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

/// Rows spread over the gallery, with 0 for what is not finite.
std::vector<double> sample_of(const Device& device, Index dims, const Vectors& gallery, Index count) {
  const Index row_bytes = dims * size_of(gallery.dtype);
  const Index pitch = gallery.rows.size() / count * row_bytes;
  std::vector<double> stored(count * dims);
  auto* bytes = reinterpret_cast<std::byte*>(stored.data());
  if (device.is_gpu()) {
    static_cast<const Gpu&>(device).copy_runs(bytes, row_bytes, gallery.values, pitch, row_bytes, count);
    device.synchronize();
  }
  for (Index row = 0; !device.is_gpu() && row < count; ++row)
    device.copy(bytes + row * row_bytes, static_cast<const std::byte*>(gallery.values) + row * pitch, row_bytes);
  std::vector<double> values(stored.size());
  const double* wide = exact::elements_as({bytes, gallery.dtype}, {0, count * dims}, values.data());
  std::transform(wide, wide + count * dims, values.begin(),
                 [](double value) { return std::isfinite(value) ? value : 0; });
  return values;
}

double shrink_for(std::vector<double> peaks) {
  std::erase(peaks, 0.0);
  if (peaks.empty()) return 1;
  return std::ldexp(1.0, std::clamp(usual_exponent - std::ilogb(median(peaks)), -490, 450));
}

Frame find_frame(const Device& device, Measure measure, Index dims, const Vectors& gallery, double* centre) {
  const Index count = std::min(sampled_rows, gallery.rows.size());
  std::vector<double> sample = sample_of(device, dims, gallery, count);
  const auto row_at = [&](Index row) { return std::span(sample).subspan(row * dims, dims); };
  std::vector<double> peaks(count);
  for (Index row = 0; row < count; ++row) {
    for (const double value : row_at(row)) peaks[row] = std::max(peaks[row], std::fabs(value));
  }
  Frame frame{measure, dims, is_cosine(measure) ? 1 : shrink_for(peaks), centre};
  for (Index row = 0; row < count; ++row) {
    const std::span values = row_at(row);
    const double unit = is_cosine(measure) ? unit_for(peaks[row]) : 1;
    for (double& value : values) value *= unit;
    const double factor = frame.factor(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    for (double& value : values) value = std::clamp(value * factor, -topk::greatest_length, topk::greatest_length);
  }
  std::vector<double> medians(dims);
  std::vector<double> column(count);
  for (Index dim = 0; dim < dims; ++dim) {
    for (Index row = 0; row < count; ++row) column[row] = sample[row * dims + dim];
    medians[dim] = median(column);
    frame.centre_squares += medians[dim] * medians[dim];
  }
  device.upload(centre, medians.data(), dims * Index{sizeof(double)});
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

Frame frame_for(const Device& device, const Plan& plan, const Vectors& gallery, double* centre) {
  Frame frame = gallery.kept ? gallery.kept->frame : find_frame(device, plan.measure, plan.dims, gallery, centre);
  frame.measure = plan.measure;  // kept codes serve cosines and their distances alike
  return frame;
}

topk::Selection selection_for(const Plan& plan, const Vectors& probes, const Vectors& gallery) {
  topk::Selection selection = plan.selection;
  selection.first_probe = probes.rows.begin;
  selection.probe_labels = probes.labels;
  selection.row_labels = gallery.labels;
  selection.probe_numbers = probes.device_numbers;
  selection.row_numbers = gallery.device_numbers;
  return selection;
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
