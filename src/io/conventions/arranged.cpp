#include <algorithm>

#include "io/arrays/converted.hpp"
#include "io/arrays/views.hpp"
#include "io/conventions/conventions.hpp"

namespace rankfold::io {
namespace {

template <class Item>
std::vector<Item> in_order(const std::vector<Item>& items, const std::vector<Index>& order) {
  std::vector<Item> ordered(order.size());
  std::ranges::transform(order, ordered.begin(), [&](Index position) { return items[position]; });
  return ordered;
}

std::unique_ptr<Source> counted_from(std::unique_ptr<Source> times, const TimeUnits& own, const TimeUnits& wanted) {
  const DType dtype = times->dtype();
  return visit(dtype, [&]<class T>(T) {
    return converted<T>(std::move(times), [own, wanted](T count) {
      using Exact = std::conditional_t<std::is_integral_v<T>, long double, double>;
      return static_cast<double>((static_cast<Exact>(count) * own.step + (own.epoch - wanted.epoch)) / wanted.step);
    });
  });
}

/// The two differ only before October 1582, which their epochs have allowed for.
bool count_alike(const std::string& first, const std::string& second) {
  const auto is_civil = [](const std::string& name) { return name == "standard" || name == "proleptic_gregorian"; };
  return first == second || (is_civil(first) && is_civil(second));
}

}  // namespace

std::unique_ptr<Source> arranged(std::unique_ptr<Source> source, const ReadOptions& options) {
  source->meaning().is_ignored = options.ignore_metadata;
  if (!options.like || options.ignore_metadata) return source;
  const Meaning& like = *options.like;
  Meaning meaning = source->meaning();
  const auto order = order_of(like.axis_names(), meaning.axis_names());
  if (order && !std::ranges::is_sorted(*order)) {
    const Shape shape = in_order(source->shape(), *order);
    if (meaning.chunk.size() == shape.size()) meaning.chunk = in_order(meaning.chunk, *order);
    source = rearranged(std::move(source), *order, shape);
    meaning.axes = in_order(meaning.axes, *order);
    meaning.is_rearranged = true;
  }
  const auto own = TimeUnits::of(meaning.units, meaning.calendar), wanted = TimeUnits::of(like.units, like.calendar);
  if (own && wanted && count_alike(meaning.calendar, like.calendar) && !options.stored) {
    if (own->step != wanted->step || own->epoch != wanted->epoch) {
      source = counted_from(std::move(source), *own, *wanted);
      meaning.is_rearranged = meaning.is_widened = true;
    }
    meaning.units = like.units;
    meaning.calendar = like.calendar;
  }
  source->meaning() = std::move(meaning);
  return source;
}

}  // namespace rankfold::io
