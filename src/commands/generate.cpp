#include "kernels/generate/generate.hpp"

#include <cmath>

#include "commands/command.hpp"
#include "core/error.hpp"
#include "core/suggest.hpp"

namespace rankfold::commands {
namespace {

using generate::Kind;

double noise_of(const Arguments& arguments, Kind kind, DType dtype) {
  if (!arguments.has("noise")) return kind == Kind::clusters ? 0.5 : kind == Kind::signals ? 0.2 : 0;
  const double noise = arguments.number("noise");
  if (noise < 0 || noise > 1e100) throw InputError("--noise: {} is not between 0 and 1e100", noise);
  if (kind == Kind::uniform && !is_float(dtype)) throw InputError("--noise cannot be added to uniform integers");
  return noise;
}

Task prepare(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const auto kind =
      static_cast<Kind>(choose("KIND", name, {"uniform", "normal", "ramp", "clusters", "signals", "sphere", "sheet"}));
  io::OutputSpec spec{arguments.text("output"), parse_dtype(arguments.text("dtype")),
                      parse_shape("shape", arguments.text("shape"))};
  const Index size = element_count(spec.shape, "--shape");
  if (kind == Kind::sphere || kind == Kind::sheet) {
    if (spec.shape.size() != 2 || spec.shape[1] != 3) throw InputError("--shape: a {} is points, so give N,3", name);
    spec.column_names = {"x", "y", "z"};
  }
  const generate::Recipe recipe{.kind = kind,
                                .dtype = spec.dtype,
                                .columns = spec.shape.back(),
                                .item_size = size / std::max<Index>(spec.shape[0], 1),
                                .seed = parse_unsigned("seed", arguments.text("seed")),
                                .noise = noise_of(arguments, kind, spec.dtype)};

  return [=](Job& job) {
    job.run({.name = "generating",
             .rows = size,
             .outputs = {{job.output(spec), by_rows(1)}},
             .compute = [&](const Tile& tile) {
               dispatch(job.device(), [&](const auto& on) { generate::fill(on, recipe, tile.rows, tile.outputs[0]); });
             }});
    job.summary().set("count", size);
    job.summary().say("Wrote {} {} of shape {} to {}", name, name_of(spec.dtype), to_string(spec.shape), spec.path);
  };
}

}  // namespace

Command generate_command() {
  return {.name = "generate",
          .purpose = "Write test data: uniform, normal, ramp, clusters, signals, sphere or sheet",
          .operands = {"KIND"},
          .options = {{"output", "FILE", "where to write it"},
                      {"shape", "N,N,...", "its extents"},
                      {"dtype", "TYPE", "int8 to int64, uint8 to uint64, or float16 to float64", "float32"},
                      {"seed", "N", "the same seed gives the same bytes", "0"},
                      {"noise", "SIGMA", "add normal noise; by default 0.5 for clusters, 0.2 for signals, else none"}},
          .example = "rankfold generate ramp --shape 160000,128 --dtype float32 -o ramp.npy",
          .prepare = prepare};
}

}  // namespace rankfold::commands
