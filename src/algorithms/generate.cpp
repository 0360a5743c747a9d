#include "kernels/generate/generate.hpp"

#include "algorithms/names.hpp"
#include "algorithms/small_jobs.hpp"
#include "core/checks.hpp"
#include "core/error.hpp"

namespace rankfold::algorithms {
namespace {

static_assert(static_cast<int>(Pattern::sheet) == static_cast<int>(generate::Kind::sheet));

bool is_points(Pattern kind) { return kind == Pattern::sphere || kind == Pattern::sheet; }

double default_noise(Pattern kind) { return kind == Pattern::clusters ? 0.5 : kind == Pattern::signals ? 0.2 : 0; }

}  // namespace

void check(Pattern kind, const GenerateOptions& options) {
  require({"output", options.out});
  require({"shape", !options.shape.empty()});
  element_count(options.shape, mention("shape"));
  if (is_points(kind) && (options.shape.size() != 2 || options.shape[1] != 3)) {
    throw InputError("{}: a {} is points, so give N,3", mention("shape"), name_of(kind));
  }
  if (!options.noise) return;
  if (!(*options.noise >= 0 && *options.noise <= 1e100)) {
    throw InputError("{}: {} is not between 0 and 1e100", mention("noise"), *options.noise);
  }
  if (kind == Pattern::uniform && !is_float(options.dtype)) {
    throw InputError("{} cannot be added to uniform integers", mention("noise"));
  }
}

GenerateResult generate(Job& job, Pattern kind, const GenerateOptions& options) {
  check(kind, options);
  OutputPlan plan{"out", options.dtype, options.shape};
  if (is_points(kind)) plan.column_names = {"x", "y", "z"};
  io::Sink* values = job.output(options.out, plan);
  const generate::Recipe recipe{.kind = static_cast<generate::Kind>(kind),
                                .dtype = options.dtype,
                                .columns = options.shape.back(),
                                .item_size = values->size() / std::max<Index>(options.shape[0], 1),
                                .seed = options.seed,
                                .noise = options.noise.value_or(default_noise(kind))};
  job.run({.name = "generating",
           .rows = values->size(),
           .outputs = {{values, by_rows(1)}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) { generate::fill(on, recipe, tile.rows, tile.outputs[0]); });
           }});
  return {values->size()};
}

}  // namespace rankfold::algorithms
