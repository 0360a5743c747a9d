#include <algorithm>

#include "algorithms/axes.hpp"
#include "algorithms/denoise/denoise.hpp"
#include "io/lines/cells.hpp"
#include "io/output/kept_columns.hpp"
#include "io/sets/listing.hpp"

namespace rankfold::algorithms {
namespace {

using Timeliness = io::Axis::Timeliness;

constexpr Index kept_rows_per_look = 16 * kibibyte;

std::optional<AxisKey> given_axis(const DenoiseOptions& options) {
  return options.columns && !options.axis ? Index{0} : options.axis;
}

/// How surely the likeliest of its axes is time.
Timeliness timeliness_of(const io::Meaning& meaning) {
  if (meaning.is_ignored || meaning.axes.empty()) return Timeliness::none;
  return std::ranges::max(meaning.axes, {}, &io::Axis::timeliness).timeliness;
}

/// Samples beside channels are in time, but beside wavelengths they are specimens.
bool may_be_channels(const io::Axis& axis) {
  return axis.name.empty() || io::lower_case(axis.name).starts_with("chan");
}

std::optional<std::size_t> time_axis(const io::Meaning& meaning, const std::string& name) {
  const Timeliness best = timeliness_of(meaning);
  if (best == Timeliness::none) return std::nullopt;
  const std::vector<io::Axis>& axes = meaning.axes;
  const auto time = std::ranges::find(axes, best, &io::Axis::timeliness);
  auto rival = std::ranges::find(time + 1, axes.end(), best, &io::Axis::timeliness);
  if (best == Timeliness::of_samples && time + 1 != axes.end() && !may_be_channels(axes.back())) rival = axes.end() - 1;
  if (rival == axes.end()) return time - axes.begin();
  throw InputError("{}: its signals could run along {} or along {}; give {} or {}", name, io::excerpt(time->name),
                   io::excerpt(rival->name), mention("axis", time - axes.begin()),
                   mention("axis", rival - axes.begin()));
}

std::size_t axis_of(const DenoiseOptions& options, const Shape& shape, const io::Meaning& meaning,
                    const std::string& name) {
  const auto axes = std::ssize(shape);
  if (axes == 0) throw InputError("{} is a single value, and a signal needs at least 2 samples", name);
  const std::optional<AxisKey> axis = given_axis(options);
  return axis ? find_axis(*axis, shape, meaning, name) : time_axis(meaning, name).value_or(axes - 1);
}

/// Whether the samples of `later` can follow those of `earlier`.
void require_continuation(const io::Member& earlier, const io::Member& later, std::size_t axis,
                          bool is_sorted_by_name) {
  const io::Meaning &first = *earlier.meaning, &second = *later.meaning;
  if (const auto difference = io::compare_coordinates(first, second, axis))
    difference->reject(earlier.path, later.path);
  const auto has_times = [&](const io::Meaning& meaning) {
    return axis < meaning.axes.size() && meaning.axes[axis].has_coordinates() &&
           meaning.axes[axis].timeliness != Timeliness::none;
  };
  if (has_times(first) && has_times(second)) {
    if (second.axes[axis].first > first.axes[axis].last) return;
    throw InputError(
        "{} does not start after {} ends, so they are not one recording; denoise each by itself, or list them in their "
        "order in @list.txt",
        later.path, earlier.path);
  }
  if (!is_sorted_by_name || !io::is_later_as_a_decimal(earlier.path, later.path)) return;
  throw InputError(
      "{} would come before {}, but if their numbers are decimals it is the later; list the files in their order in "
      "@list.txt",
      earlier.path, later.path);
}

/// Files continue each other along the axis that they name as time, and otherwise along their first.
std::size_t joint_of(const io::SourceFiles& files, const DenoiseOptions& options) {
  const io::Member& model = io::model_of(files.members);
  if (options.axis == AxisKey(-1) || files.options.ignore_metadata || model.row_count() == 0) return 0;
  const std::size_t axis = axis_of(options, model.shape, *model.meaning, model.path);
  const std::vector<io::Axis>& axes = model.meaning->axes;
  if (axis > 0 && (axis >= axes.size() || axes[axis].timeliness == Timeliness::none)) return 0;
  const io::Member* earlier = nullptr;
  for (const io::Member& member : files.members) {
    if (member.row_count() == 0 || member.extent(axis) == 0) continue;
    if (earlier) require_continuation(*earlier, member, axis, files.folder.has_value());
    earlier = &member;
  }
  return axis;
}

/// An output can copy a kept column only from a file.
void refuse_to_round_kept_columns(Job& job, const io::Source& table, const std::vector<Index>& kept) {
  if (table.files() || table.shape().size() != 2 || is_float(table.dtype()) || size_of(table.dtype()) < 8) return;
  const Index width = table.shape()[1];
  for (const Index column : kept) {
    for (Index row = 0; column < width && row < table.row_count(); row += kept_rows_per_look) {
      const Index rows = std::min(kept_rows_per_look, table.row_count() - row);
      std::vector<std::byte> values(rows * size_of(table.dtype()));
      job.device().download(values.data(), job.gather(table, {row * width + column, rows, 1, width}).data,
                            std::ssize(values));
      if (io::are_more_than_floats(table.dtype(), values)) io::reject_loss_of_kept_cells(table.name());
    }
  }
}

}  // namespace

Signals open_signals(Job& job, const Input& input, const DenoiseOptions& options) {
  const auto source =
      job.operand(input, "signals",
                  {.kept_columns = options.keep_columns,
                   .choose_joint = [&options](const io::SourceFiles& files) { return joint_of(files, options); }});
  const io::Meaning& meaning = source->meaning();
  const std::size_t axis = axis_of(options, source->shape(), meaning, source->name());
  if (options.out) refuse_to_round_kept_columns(job, *source, options.keep_columns);
  const bool is_named = !meaning.is_ignored && axis < meaning.axes.size() && !meaning.axes[axis].name.empty();
  if (is_named && meaning.axes.size() > 1 && !given_axis(options) && timeliness_of(meaning) == Timeliness::none) {
    job.notice(fmt::format("{}: none of its axes is time, so it is denoised along the last, {}; {} chooses another",
                           source->name(), io::excerpt(meaning.axes[axis].name), mention("axis")));
  }
  return {source, axis, is_named};
}

}  // namespace rankfold::algorithms
