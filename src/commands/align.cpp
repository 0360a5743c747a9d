#include "algorithms/points/align/align.hpp"

#include "commands/option_table.hpp"

namespace rankfold::commands {
namespace {

void summarise(Summary& summary, const AlignResult& result) {
  for (std::size_t row = 0; row < result.matrix.size(); ++row) {
    summary.set(fmt::format("matrix/{}", row), std::vector(result.matrix[row].begin(), result.matrix[row].end()));
    summary.say("{:>24}", fmt::join(result.matrix[row], " "));
  }
  summary.set("iterations", result.iterations);
  summary.set("converged", result.converged);
  summary.set("matched", result.matched);
  summary.set("rms_before", result.rms_before);
  summary.set("rms", result.rms);
  if (result.normal_radius) summary.set("normal_radius", *result.normal_radius);
  summary.say("{} after {} iterations, with {} points matched", result.converged ? "converged" : "stopped",
              result.iterations, result.matched);
  summary.say("  rms along the normals {:.4g}, from {:.4g}", result.rms, result.rms_before);
}

const OptionTable<AlignOptions> align_table{
    {&AlignOptions::out, {"output", "FILE", "all of MOVING, moved; LAS and LAZ keep their records"}},
    {&AlignOptions::matrix, {"matrix", "FILE", "the motion from MOVING to REFERENCE, 4 x 4"}},
    {&AlignOptions::max_distance,
     {"max-distance", "D", "match only points this near: a little more than they are out of line"}},
    {&AlignOptions::normal_radius,
     {"normal-radius", "R", "fit each normal to the reference's points this near; by default, from their spacing"}},
    {&AlignOptions::init, {"init", "FILE", "a matrix to start from"}},
    {&AlignOptions::iterations, {"iterations", "N", "at most so many", "50"}},
    {&AlignOptions::vertices, {"vertices", "", "fit to a mesh's vertices, and not to its surface"}},
    {&AlignOptions::faces, {"faces", "FILE", "the reference's faces, if its own file has none"}},
    {&AlignOptions::z_scale, {"z-scale", "F", "multiply z by this in both inputs, in place of what LAS files declare"}},
    {read_classes<AlignOptions>,
     {"classes", "LIST", "fit only these LAS classes, such as 2; by default, all but noise"}},
    {&AlignOptions::scratch, {"scratch", "DIR", "a folder for what does not fit in memory, which all hosts share"}}};

Task prepare_align(const Arguments& arguments) {
  const AlignOptions options = align_table.read(arguments);
  algorithms::check(options);
  return [options, moving = arguments.operand(0), reference = arguments.operand(1)](Job& job, Summary& summary) {
    summarise(summary, algorithms::align(job, moving, reference, options));
  };
}

}  // namespace

Command align_command() {
  return {.name = "align",
          .purpose = "The rigid motion that brings one cloud onto another, or onto a mesh (ICP)",
          .operands = {"MOVING", "REFERENCE"},
          .options = align_table.options(),
          .example = "rankfold align 'after/*.laz' 'before/*.laz' --classes 2 --max-distance 1 -o 'aligned/{stem}.laz'",
          .prepare = prepare_align};
}

}  // namespace rankfold::commands
