#include "kernels/add/add.hpp"

#include "commands/command.hpp"

namespace rankfold::commands {
namespace {

void run(Job& job, const std::string& first, const std::string& second, const std::string& path) {
  const auto a = job.input(first);
  const auto b = job.input(second);
  if (a->shape() != b->shape()) io::reject_shapes("add needs two arrays of the same shape", *a, *b);
  const DType dtype = exact::promoted(a->dtype(), b->dtype());
  Output* sums = job.output({.path = path, .dtype = dtype, .shape = a->shape()});

  job.run({.name = "adding",
           .rows = a->size(),
           .inputs = {{a.get(), by_rows(1)}, {b.get(), by_rows(1)}},
           .outputs = {{sums, by_rows(1)}},
           .compute = [&](const Tile& tile) {
             dispatch(job.device(), [&](const auto& on) {
               add::add(on, {tile.input(0), a->dtype()}, {tile.input(1), b->dtype()}, tile.rows.size(), tile.output(0));
             });
           }});

  job.summary().set("count", a->size());
  job.summary().set("dtype", std::string(name_of(dtype)));
  job.summary().say("Added {} and {} into {}: {} of shape {}", name_of(a->dtype()), name_of(b->dtype()), path,
                    name_of(dtype), to_string(a->shape()));
}

}  // namespace

Command add_command() {
  return {.name = "add",
          .purpose = "The sum of two arrays, element by element",
          .operands = {"A", "B"},
          .options = {{"output", "FILE", "where to write the sums"}},
          .example = "rankfold add a.npy b.npy -o sum.npy",
          .prepare = [](const Arguments& arguments) -> Task {
            return [names = arguments.operands, path = arguments.text("output")](Job& job) {
              run(job, names[0], names[1], path);
            };
          }};
}

}  // namespace rankfold::commands
