#include "kernels/add/add.hpp"

#include "algorithms/chunks.hpp"
#include "algorithms/small_jobs.hpp"
#include "core/checks.hpp"
#include "io/conventions/conventions.hpp"

namespace rankfold::algorithms {

void check(const AddOptions& options) { require({"output", options.out}); }

Added add(Job& job, const Input& first, const Input& second, const AddOptions& options) {
  check(options);
  const auto a = job.operand(first, "a", {.coordinates = true});
  const auto b = open_paired(job, second, "b", *a);
  if (!b) throw InputError("b is missing");
  if (a->shape() != b->shape()) io::reject_shapes("add needs two arrays of the same shape", *a, *b);
  if (const auto difference = io::compare_units(a->meaning(), b->meaning())) difference->reject(a->name(), b->name());
  const DType dtype = promoted(a->dtype(), b->dtype());
  // An output in memory is distributed like either, and {stem} follows the first that is in files.
  const io::Source* model = a->is_distributed() || (a->files() && !b->is_distributed()) ? a.get() : b.get();
  // The sum of two dates is none.
  const bool keeps_units = a->meaning().calendar.empty() && !a->meaning().is_ignored;
  io::Sink* sums =
      job.output(options.out, {.role = "out",
                               .dtype = dtype,
                               .shape = a->shape(),
                               .rows_of = model,
                               .likeness = io::Likeness::place,
                               .attributes = keeps_units ? io::units_of(a->meaning()) : io::AttributeMap()});

  const Readable left(job, *a, ReadingOrder::by_rows, {}, options.out),
      right(job, *b, ReadingOrder::by_rows, {}, options.out);
  job.run({.name = "adding",
           .rows = a->size(),
           .inputs = {{left.get(), by_rows(1)}, {right.get(), by_rows(1)}},
           .outputs = {{sums, by_rows(1)}},
           .granule = left.get()->is_chunked() ? a->elements_of({0, a->chunk().front()}).size() : 1,
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               add::add(on, {tile.input(0), a->dtype()}, {tile.input(1), b->dtype()}, tile.rows.size(), tile.output(0));
             });
           }});
  return {{a->size(), dtype}, a->dtype(), b->dtype(), a->shape()};
}

}  // namespace rankfold::algorithms
