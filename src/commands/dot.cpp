#include "kernels/dot/dot.hpp"

#include "commands/command.hpp"

namespace rankfold::commands {
namespace {

exact::Accumulator sum_of_products(Job& job, const io::Source& a, const io::Source& b) {
  auto limbs = Buffer<std::int64_t>::zeros(job.device(), exact::limb_count);
  job.run(
      {.name = "multiplying",
       .rows = a.size(),
       .inputs = {{&a, by_rows(1)}, {&b, by_rows(1)}},
       .folds = {{limbs, comm::Reduction::sum}},
       .compute = [&](const Tile& tile) {
         dispatch(job.device(), [&](const auto& on) {
           dot::accumulate(on, {tile.input(0), a.dtype()}, {tile.input(1), b.dtype()}, tile.rows.size(), limbs.data());
         });
       }});
  return exact::from_limbs(limbs.download());
}

void run(Job& job, const std::string& first, const std::string& second) {
  const auto a = job.input(first);
  const auto b = job.input(second);
  if (a->shape() != b->shape()) io::reject_shapes("dot needs two arrays of the same shape", *a, *b);
  const exact::Accumulator sum = sum_of_products(job, *a, *b);

  const auto report = [&](const auto& value) {
    job.summary().set("count", a->size());
    job.summary().set("value", value);
    job.summary().say("{}", value);
  };
  if (is_float(a->dtype()) || is_float(b->dtype())) {
    report(exact::to_double(sum));
  } else {
    report(exact::to_decimal(sum));
  }
}

}  // namespace

Command dot_command() {
  return {.name = "dot",
          .purpose = "The exact dot product of two arrays",
          .operands = {"A", "B"},
          .example = "rankfold dot a.npy b.npy",
          .prepare = [](const Arguments& arguments) -> Task {
            return [names = arguments.operands](Job& job) { run(job, names[0], names[1]); };
          }};
}

}  // namespace rankfold::commands
