#include "algorithms/stats/stats.hpp"

#include "algorithms/chunks.hpp"
#include "algorithms/quantiles.hpp"
#include "algorithms/stats/cells.hpp"
#include "core/checks.hpp"
#include "kernels/stats/stats.hpp"

namespace rankfold::algorithms {
namespace {

/// With no weights, all the values are one stream.
void reduce_all(Job& job, SourcePointer data, const std::vector<double>& shares, StatsResult& result) {
  follow_chunks(job, {&data});
  auto limbs = Buffer<std::int64_t>::zeros(job.device(), stats::limb_count);
  Buffer<std::int64_t> keys(job.device(), quantile::empty_extent());
  job.run({.name = "summing",
           .rows = data->size(),
           .inputs = {{data.get(), by_rows(1)}},
           .folds = {{limbs, comm::Reduction::sum}, {keys, comm::Reduction::min}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               stats::accumulate(on, tile.input(0), data->dtype(), tile.rows.size(), limbs.data(), keys.data());
             });
           }});

  std::vector<std::int64_t> merged = limbs.download();
  result.nan = merged[exact::nan_limb];
  result.infinite = merged[exact::positive_infinity_limb];
  if (!is_float(data->dtype())) result.integer_sum = exact::to_decimal(exact::from_limbs(merged));
  std::tie(result.min, result.max) =
      quantile::limits_of(keys.download()).value_or(std::pair(quiet_nan<double>(), quiet_nan<double>()));
  const auto power = [&](Index which) {
    return exact::BigNumber::of(&merged[which * exact::limb_count], exact::digit_count, -exact::units_digit);
  };
  std::int64_t digits[2];
  std::vector<std::int64_t> room(stats::moments_room(2, 2 * exact::digit_count));
  const stats::Moments moments = stats::moments_of(
      exact::BigNumber::of(result.count - result.nan - result.infinite, digits), power(0), power(1), room.data());
  result.sum = moments.sum;
  result.mean = moments.mean;
  result.variance = moments.variance;
  result.std = moments.std;
  result.quantiles = quantiles(job, *data, shares);
}

void put(const Device& device, const StatsResult& result, const stats::Fields& fields) {
  int field = 0;
  for (const double value : {fields.encoded(result.count), fields.encoded(result.nan), fields.encoded(result.infinite),
                             result.min, result.max, result.sum, result.mean, result.variance, result.std})
    device.upload(fields.starts[field++], &value, sizeof value);
  if (!result.quantiles.empty())
    device.upload(fields.starts[field], result.quantiles.data(), std::ssize(result.quantiles) * Index{sizeof(double)});
}

}  // namespace

void check(const StatsOptions& options) {
  check_quantiles(options.quantiles);
  forbid_together({"weights", options.weights},
                  {"quantiles", !options.quantiles.empty() && options.quantiles != StatsOptions().quantiles});
}

StatsResult stats(Job& job, const Input& input, const StatsOptions& options) {
  check(options);
  const Reduction reduction(job, input, options);
  if (!reduction.is_one_result() && !options.out)
    throw InputError("the result has shape {}, so it needs {}", to_string(reduction.result_shape()), mention("output"));
  const CellOutputs outputs(job, options.out, reduction);
  StatsResult result{.count = reduction.data->size(),
                     .axes = reduction.reduced_axes,
                     .shape = reduction.result_shape(),
                     .labels = reduction.labels};
  if (!reduction.is_one_result() || options.weights) {
    reduce_cells(job, reduction, outputs, options, result);
    return result;
  }
  reduce_all(job, reduction.data, reduction.shares, result);
  if (options.out) outputs.write({0, 1}, [&](const stats::Fields& fields) { put(job.device(), result, fields); });
  return result;
}

}  // namespace rankfold::algorithms
