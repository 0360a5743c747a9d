#include "algorithms/denoise_input.hpp"

#include <algorithm>
#include <cctype>

namespace rankfold::algorithms {
namespace {

std::size_t axis_of(const DenoiseOptions& options, const io::Source& stored) {
  const auto axes = static_cast<Index>(stored.shape().size());
  if (axes == 0) throw InputError("{} is a single value, and a signal needs at least 2 samples", stored.name());
  const Index axis = options.axis.value_or(options.columns ? 0 : -1);
  if (axis >= -axes && axis < axes) return axis < 0 ? axis + axes : axis;
  throw InputError("{}: {} has shape {}, so its axes are 0 to {}", mention("axis", axis), stored.name(),
                   to_string(stored.shape()), axes - 1);
}

bool names_time(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name == "t" || name.find("time") != std::string::npos || name.starts_with("sample");
}

/// Returns whether the file names the axis.
bool notice_named_axis(Job& job, const io::Source& stored, std::size_t axis) {
  if (!stored.files() || stored.shape().size() < 2) return false;
  const std::vector<std::string> names = stored.description().axes;
  if (names.size() != stored.shape().size()) return false;
  const auto time = std::ranges::find_if(names, names_time);
  if (names_time(names[axis])) return true;
  if (time == names.end() && names[axis].empty()) return false;
  job.notice(fmt::format("denoising {} along its axis {}{}, which is not time; {}", stored.name(), axis,
                         names[axis].empty() ? "" : ", '" + names[axis] + "'",
                         time == names.end() ? mention("axis") + " chooses another"
                                             : "for '" + *time + "', give " + mention("axis", time - names.begin())));
  return true;
}

}  // namespace

Signals open_signals(Job& job, const Input& input, const DenoiseOptions& options) {
  const auto source = job.operand(input, "signals", {.kept_columns = options.keep_columns});
  const std::size_t axis = axis_of(options, *source);
  return {source, axis, notice_named_axis(job, *source, axis)};
}

}  // namespace rankfold::algorithms
