#include "algorithms/axes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "io/arrays/views.hpp"
#include "io/lines/cells.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::algorithms {
namespace {

std::vector<std::string> names_of(const io::Meaning& meaning) {
  return meaning.is_ignored ? std::vector<std::string>() : meaning.axis_names();
}

/// A name that is spelled just so wins.
std::optional<std::size_t> position_of(const std::string& name, const std::vector<std::string>& names) {
  if (std::ranges::count(names, name) == 1) return std::ranges::find(names, name) - names.begin();
  const std::string lower = io::lower_case(name);
  const auto is_alike = [&](const std::string& other) { return io::lower_case(other) == lower; };
  if (std::ranges::count_if(names, is_alike) != 1) return std::nullopt;
  return std::ranges::find_if(names, is_alike) - names.begin();
}

std::vector<Index> order_by_names(const io::Source& own, const io::Source& data) {
  std::vector<Index> order(data.shape().size(), -1);
  for (std::size_t axis = 0; axis < own.shape().size(); ++axis) {
    const io::Axis& named = own.meaning().axes[axis];
    const std::optional<std::size_t> found = position_of(named.name, data.meaning().axis_names());
    if (!found && own.shape()[axis] == 1) continue;
    if (!found || order[*found] >= 0) {
      io::Difference{"axes", io::excerpt(fmt::format("{}", fmt::join(data.meaning().axis_names(), ", "))),
                     io::excerpt(fmt::format("{}", fmt::join(own.meaning().axis_names(), ", ")))}
          .reject(data.name(), own.name());
    }
    if (const auto difference = io::compare_coordinates({.axes = {data.meaning().axes[*found]}}, {.axes = {named}}))
      difference->reject(data.name(), own.name());
    order[*found] = static_cast<Index>(axis);
  }
  return order;
}

std::vector<Index> order_by_position(const io::Source& own, const io::Source& data, const std::string& role) {
  const Shape &shape = own.shape(), &whole = data.shape();
  const Index missing = std::ssize(whole) - std::ssize(shape);
  if (missing < 0) io::reject_shapes(role + " must broadcast to the data's shape", data, own);
  // The earliest axes that it fits, in order. An extent of 1 shows that its place was meant.
  auto next = whole.begin();
  bool fits = true, is_last = true;
  for (Index axis = 0; axis < std::ssize(shape) && fits; ++axis) {
    next = std::find(next, whole.end(), shape[axis]);
    fits = next != whole.end();
    is_last &= fits && next++ - whole.begin() == missing + axis;
  }
  if (fits && !is_last && std::ranges::count(shape, 1) == 0 &&
      std::equal(shape.begin(), shape.end(), whole.begin() + missing))
    io::reject_shapes(
        role + " could lie along several axes; name those, or give them an extent of 1 on each of the others", data,
        own);
  std::vector<Index> order(whole.size());
  std::iota(order.begin(), order.end(), -missing);
  return order;
}

}  // namespace

std::size_t find_axis(const AxisKey& key, const Shape& shape, const io::Meaning& meaning, const std::string& name) {
  if (const auto* wanted = std::get_if<std::string>(&key)) {
    const std::vector<std::string> names = meaning.axis_names();
    if (const auto found = position_of(*wanted, names)) return *found;
    throw InputError("{}: {} has no one axis that is called {}; {}", mention("axis"), name, io::excerpt(*wanted),
                     names.empty() ? "it names none, so give a number"
                                   : "it has " + io::excerpt(fmt::format("{}", fmt::join(names, ", "))));
  }
  const Index axis = std::get<Index>(key), axes = std::ssize(shape);
  if (axis >= -axes && axis < axes) return axis < 0 ? axis + axes : axis;
  if (axes == 0) throw InputError("{}: {} is a single value", mention("axis", axis), name);
  throw InputError("{}: {} has shape {}, so its axes are 0 to {}", mention("axis", axis), name, to_string(shape),
                   axes - 1);
}

SourcePointer open_paired(Job& job, const Input& input, const std::string& role, const io::Source& first) {
  auto second = job.input(input, role, {.like = std::make_shared<io::Meaning>(first.meaning()), .coordinates = true});
  if (!second) return nullptr;
  if (const auto difference = io::compare_coordinates(first.meaning(), second->meaning())) {
    difference->reject(first.name(), second->name());
  }
  return second;
}

std::vector<double> gather_as_float64(Job& job, const io::Source& source) {
  const std::vector<std::byte> stored = job.device().fetch(job.gather(source, Rectangle::of({0, source.size()})).data,
                                                           source.size() * size_of(source.dtype()));
  std::vector<double> values(source.size());
  for (Index i = 0; i < source.size(); ++i) values[i] = exact::element_as<double>({stored.data(), source.dtype()}, i);
  return values;
}

Broadcast Broadcast::open(Job& job, const Input& input, const std::string& role, const io::Source& data) {
  Broadcast opened{
      job.input(input, role, {.like = std::make_shared<io::Meaning>(data.meaning()), .coordinates = true})};
  if (!opened.source) return opened;
  const io::Source& own = *opened.source;
  const auto is_named = [](const io::Source& source) {
    const std::vector<std::string> names = names_of(source.meaning());
    return !names.empty() && std::ranges::none_of(names, &std::string::empty);
  };
  const bool by_names = is_named(own) && is_named(data);
  opened.order = by_names ? order_by_names(own, data) : order_by_position(own, data, role);
  if (const auto difference = io::compare_coordinates(data.meaning(), own.meaning());
      difference && own.shape() == data.shape() && !by_names)
    difference->reject(data.name(), own.name());
  for (std::size_t axis = 0; axis < opened.order.size(); ++axis) {
    Index& mine = opened.order[axis];
    if (mine >= 0 && own.shape()[mine] == data.shape()[axis]) continue;
    if (mine >= 0 && own.shape()[mine] != 1) io::reject_shapes(role + " must broadcast to the data's shape", data, own);
    mine = -1;
  }
  if (own.shape() != data.shape() || own.shares() != data.shares()) opened.source = job.whole(opened.source);
  return opened;
}

SourcePointer Broadcast::spread_over(const io::Source& data) const {
  if (!source || (source->shape() == data.shape() && std::ranges::is_sorted(order))) return source;
  return io::rearranged(source, order, data.shape());
}

}  // namespace rankfold::algorithms
