#include "algorithms/vectors/kmeans/kmeans.hpp"

#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const KmeansResult& result) {
  summary.set("rows", result.rows);
  summary.set("clusters", result.clusters);
  summary.set("iterations", result.iterations);
  summary.set("converged", result.converged);
  summary.set("inertia", result.inertia);
  summary.set("smallest", result.smallest);
  summary.set("largest", result.largest);
  summary.say("{} rows in {} clusters, of {} to {} rows", result.rows, result.clusters, result.smallest,
              result.largest);
  summary.say("the inertia is {:.6g} after {} iteration{}{}", result.inertia, result.iterations,
              result.iterations == 1 ? "" : "s", result.converged ? ", where no label changes" : "");
}

using Settings = KmeansOptions;

const OptionTable<Settings> table{
    {&Settings::clusters, {"clusters", "K", "how many; by default, the rows of --init"}},
    {&Settings::metric, {"metric", "l2|cosine", "with cosine, the rows and the centroids have length 1", "l2"}},
    {&Settings::iterations, {"iterations", "N", "the most; 0 only assigns", "25"}},
    {&Settings::init, {"init", "FILE", "the first centroids; by default, k-means++ chooses them"}},
    {&Settings::seed, {"seed", "S", "for that choice", "0"}},
    {&Settings::out, {"output", "FILE", "the centroids"}},
    {&Settings::assignments, {"assignments", "FILE", "each row's cluster"}},
    {&Settings::distances, {"distances", "FILE", "each row's distance to its centroid"}},
    {&Settings::ids, {"ids", "COLUMN", "names the rows in Parquet or text assignments; or FILE:COLUMN"}},
    {&Settings::skip_nan, {"skip-nan", "", "pass over a row that is all NaN, as over a null vector"}}};

Task prepare(const Arguments& arguments) {
  const Settings options = table.read(arguments);
  algorithms::check(options);
  return [options, data = arguments.operand(0)](Job& job, Summary& summary) {
    summarise(summary, algorithms::kmeans(job, data, options));
  };
}

}  // namespace

Command kmeans_command() {
  return {.name = "kmeans",
          .purpose = "Cluster vectors by Lloyd's algorithm, with exact labels",
          .operands = {"DATA"},
          .options = table.options(),
          .example = "rankfold kmeans vectors.npy --clusters 1000 -o centroids.npy --assignments clusters.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
