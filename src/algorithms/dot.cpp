#include "kernels/dot/dot.hpp"

#include "algorithms/chunks.hpp"
#include "algorithms/small_jobs.hpp"

namespace rankfold::algorithms {

DotResult dot(Job& job, const Input& first, const Input& second) {
  auto a = job.operand(first, "a", {.coordinates = true});
  auto b = open_paired(job, second, "b", *a);
  if (!b) throw InputError("b is missing");
  if (a->shape() != b->shape()) io::reject_shapes("dot needs two arrays of the same shape", *a, *b);
  follow_chunks(job, {&a, &b});

  auto limbs = Buffer<std::int64_t>::zeros(job.device(), exact::limb_count);
  job.run({.name = "multiplying",
           .rows = a->size(),
           .inputs = {{a.get(), by_rows(1)}, {b.get(), by_rows(1)}},
           .folds = {{limbs, comm::Reduction::sum}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               dot::accumulate(on, {tile.input(0), a->dtype()}, {tile.input(1), b->dtype()}, tile.rows.size(),
                               limbs.data());
             });
           }});

  const exact::Accumulator sum = exact::from_limbs(limbs.download());
  DotResult result{a->size(), exact::to_double(sum)};
  if (!is_float(a->dtype()) && !is_float(b->dtype())) result.integer = exact::to_decimal(sum);
  return result;
}

}  // namespace rankfold::algorithms
