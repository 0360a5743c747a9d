#include "kernels/stats/stats.hpp"

#include "algorithms/quantiles.hpp"
#include "algorithms/small_jobs.hpp"

namespace rankfold::algorithms {

StatsResult stats(Job& job, const Input& input, const StatsOptions& options) {
  check_quantiles(options.quantiles);
  const auto data = job.operand(input, "data");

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

  const std::vector<std::int64_t> merged = limbs.download();
  StatsResult result{data->size(), merged[exact::nan_limb], merged[exact::positive_infinity_limb]};
  const Index finite = result.count - result.nan - result.infinite;
  const exact::Accumulator sum = exact::finite_part(exact::from_limbs(merged));
  const exact::Accumulator deviations =
      exact::squared_deviations(sum, exact::from_limbs(std::span(merged).subspan(exact::limb_count)), finite);
  std::tie(result.min, result.max) =
      quantile::limits_of(keys.download()).value_or(std::pair(quiet_nan<double>(), quiet_nan<double>()));
  result.sum = exact::to_double(sum);
  if (!is_float(data->dtype())) result.integer_sum = exact::to_decimal(sum);
  result.mean = exact::mean(sum, finite);
  result.variance = exact::mean(deviations, finite);
  result.std = exact::root_mean(deviations, finite);
  result.quantiles = quantiles(job, *data, options.quantiles);
  return result;
}

}  // namespace rankfold::algorithms
