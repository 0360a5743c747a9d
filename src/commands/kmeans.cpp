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

const OptionTable<KmeansOptions> kmeans_table{
    {&KmeansOptions::clusters, {"clusters", "K", "how many; by default, the rows of --init"}},
    {&KmeansOptions::metric, {"metric", "l2|cosine", "with cosine, the rows and the centroids have length 1", "l2"}},
    {&KmeansOptions::iterations, {"iterations", "N", "the most; 0 only assigns", "25"}},
    {&KmeansOptions::init, {"init", "FILE", "the first centroids; by default, k-means++ chooses them"}},
    {&KmeansOptions::seed, {"seed", "S", "for that choice", "0"}},
    {&KmeansOptions::out, {"output", "FILE", "the centroids"}},
    {&KmeansOptions::assignments, {"assignments", "FILE", "each row's cluster"}},
    {&KmeansOptions::distances, {"distances", "FILE", "each row's distance to its centroid"}},
    {&KmeansOptions::ids, {"ids", "COLUMN", "names the rows in Parquet or text assignments; or FILE:COLUMN"}},
    {&KmeansOptions::skip_nan, {"skip-nan", "", "pass over a row that is all NaN, as over a null vector"}}};

Task prepare_kmeans(const Arguments& arguments) {
  const KmeansOptions options = kmeans_table.read(arguments);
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
          .options = kmeans_table.options(),
          .example = "rankfold kmeans vectors.npy --clusters 1000 -o centroids.npy --assignments clusters.npy",
          .prepare = prepare_kmeans};
}

}  // namespace rankfold::commands
