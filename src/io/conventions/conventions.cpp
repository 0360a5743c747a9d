#include "io/conventions/conventions.hpp"

#include <boost/container_hash/hash.hpp>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "io/arrays/converted.hpp"
#include "io/lines/cells.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

using Numbers = std::vector<long double>;

constexpr Index coordinates_per_read = 64 * kibibyte;

/// What the attributes come to, in terms of the stored type.
struct Rules {
  bool as_unsigned = false;
  Numbers missing;
  std::optional<long double> least;
  std::optional<long double> most;
  double scale = 1;
  double offset = 0;
  /// The attributes that take effect, and those that cannot.
  std::vector<std::string> applied;
  std::vector<std::string> unusable;

  bool is_packed() const { return scale != 1 || offset != 0; }
  bool changes_values() const { return !missing.empty() || least || most || is_packed(); }
};

std::string text_of(const Attributes& attributes, const char* name) {
  return attributes ? std::string(trimmed(attributes(name).value_or(Attribute{}).text())) : "";
}

/// Bytes have none, since they have too few values to spare one.
std::optional<long double> default_fill_of(DType dtype) {
  if (size_of(dtype) == 1) return std::nullopt;
  if (is_float(dtype)) return 9.9692099683868690e+36;
  const long double values = std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)));
  const int further = size_of(dtype) == 8 ? 1 : 0;
  return is_unsigned(dtype) ? values - 1 - further : -values / 2 + 1 + further;
}

/// Reads the attributes that mark values as missing, and brings them to the stored type. The packing is known.
class Masks {
 public:
  Masks(Rules& rules, DType dtype, const Attributes& attributes)
      : rules_(rules), dtype_(dtype), attributes_(attributes) {
    const long double values = std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)));
    lowest_ = is_unsigned(dtype) || rules.as_unsigned ? 0 : -values / 2;
    highest_ = lowest_ + values - 1;
  }

  void add(bool has_default_fill) {
    add_missing("_FillValue", 1);
    const std::optional<long double> fill = has_default_fill ? default_fill_of(dtype_) : std::nullopt;
    if (fill && !attributes_("_FillValue")) {
      rules_.missing = {as_stored(*fill)};
      // No float that was measured is ever that large, but an integer may well be.
      if (!is_float(dtype_)) rules_.applied.push_back(fmt::format("NetCDF's default fill value {:.0f}", *fill));
    }
    add_missing("missing_value", std::nullopt);
    if (add_bounds("valid_range", {true, false})) return;
    add_bounds("valid_min", {true});
    add_bounds("valid_max", {false});
  }

 private:
  /// Nothing if it is absent, or is not so many numbers.
  std::optional<Attribute> numbers_of(const char* name, std::optional<std::size_t> count) {
    std::optional<Attribute> attribute = attributes_(name);
    if (!attribute) return std::nullopt;
    if (const std::optional<double> written = parse_real(trimmed(attribute->text()))) attribute->numbers = {*written};
    const std::size_t size = attribute->numbers.size();
    if (size > 0 && size == count.value_or(size)) return attribute;
    rules_.unusable.emplace_back(name);
    return std::nullopt;
  }

  /// A float is rounded as a writer of this type would have rounded it.
  long double as_stored(long double value) const {
    if (dtype_ == DType::float16) return static_cast<float>(Half::from(static_cast<float>(value)));
    if (is_float(dtype_)) return dtype_ == DType::float32 ? static_cast<float>(value) : static_cast<double>(value);
    return rules_.as_unsigned && value < 0 ? value + highest_ + 1 : value;
  }

  bool can_be_stored(long double value) const {
    return is_float(dtype_) || (value >= lowest_ && value <= highest_ && value == std::trunc(value));
  }

  /// A float beside packed integers is in the unpacked units. Within rounding of a stored value, it is that value.
  long double packed(long double value) const {
    constexpr long double rounding = 0x1p-20;
    const long double steps = (value - rules_.offset) / rules_.scale, nearest = std::round(steps);
    const long double size = (std::abs(value) + std::abs(rules_.offset)) / std::abs(rules_.scale);
    return std::abs(steps - nearest) <= rounding * size ? nearest : steps;
  }
  bool is_unpacked(const Attribute& attribute) const {
    return rules_.is_packed() && !is_float(dtype_) && is_float(attribute.dtype);
  }

  void add_missing(const char* name, std::optional<std::size_t> count) {
    const std::optional<Attribute> attribute = numbers_of(name, count);
    if (!attribute) return;
    const std::size_t before = rules_.missing.size();
    for (const long double given : attribute->numbers) {
      const bool fits = can_be_stored(as_stored(given));
      const long double value = fits ? as_stored(given) : is_unpacked(*attribute) ? packed(given) : given;
      // One that no stored value can equal marks nothing.
      if (can_be_stored(value) && !std::isnan(value)) rules_.missing.push_back(value);
    }
    if (rules_.missing.size() > before) rules_.applied.emplace_back(name);
  }

  /// `are_least` says which bound each of its numbers is. Returns whether the attribute is there.
  bool add_bounds(const char* name, const std::vector<bool>& are_least) {
    const std::optional<Attribute> attribute = numbers_of(name, are_least.size());
    if (!attribute) return false;
    const bool unpacked = is_unpacked(*attribute);
    bool any = false;
    for (std::size_t i = 0; i < are_least.size(); ++i) {
      long double bound = unpacked ? packed(attribute->numbers[i]) : as_stored(attribute->numbers[i]);
      if (std::isnan(bound)) continue;
      const bool is_least = are_least[i] != (unpacked && rules_.scale < 0);
      if (!is_float(dtype_)) {
        bound = is_least ? std::ceil(bound) : std::floor(bound);
        if (is_least ? bound < lowest_ : bound > highest_) continue;
        bound = std::clamp(bound, lowest_, highest_);
      }
      (is_least ? rules_.least : rules_.most) = bound;
      any = true;
    }
    if (any) rules_.applied.emplace_back(name);
    return true;
  }

  Rules& rules_;
  DType dtype_;
  const Attributes& attributes_;
  /// Of integers.
  long double lowest_, highest_;
};

void add_packing(Rules& rules, const Attributes& attributes, const std::string& owner) {
  for (const auto& [name, number] : {std::pair{"scale_factor", &rules.scale}, {"add_offset", &rules.offset}}) {
    const std::optional<Attribute> attribute = attributes(name);
    if (!attribute) continue;
    if (attribute->numbers.size() != 1) {
      throw InputError("{}: its {} is not one number; give {} to read the values as they are stored", owner, name,
                       mention_flag("stored"));
    }
    const auto value = static_cast<double>(attribute->numbers[0]);
    if (std::exchange(*number, value) != value) rules.applied.emplace_back(name);
  }
}

/// Integers become float64, and float16 becomes float32.
template <class Stored>
std::unique_ptr<Source> following(const Rules& rules, std::unique_ptr<Source> stored) {
  using Value = std::conditional_t<std::is_same_v<Stored, Half>, float, Stored>;
  using Real = std::conditional_t<std::is_integral_v<Stored>, double, Value>;
  using Limits = std::numeric_limits<Value>;
  if (!rules.changes_values()) return converted<Stored>(std::move(stored), [](Stored value) { return value; });
  const Value top = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const Value least = rules.least ? static_cast<Value>(*rules.least) : Limits::has_infinity ? -top : Limits::min();
  const Value most = rules.most ? static_cast<Value>(*rules.most) : top;
  return converted<Stored>(
      std::move(stored), [least, most, missing = std::vector<Value>(rules.missing.begin(), rules.missing.end()),
                          is_packed = rules.is_packed(), scale = rules.scale, offset = rules.offset](Stored element) {
        const auto value = static_cast<Value>(element);
        if (value < least || value > most || std::ranges::count(missing, value) > 0) return quiet_nan<Real>();
        return is_packed ? static_cast<Real>(static_cast<double>(value) * scale + offset) : static_cast<Real>(value);
      });
}

class NoticedSource final : public Source {
 public:
  NoticedSource(std::unique_ptr<Source> values, std::vector<std::string> notices)
      : Source(values->name(), values->dtype(), values->shape()),
        values_(std::move(values)),
        notices_(std::move(notices)) {}

  void read(Range elements, std::byte* destination) const override { values_->read(elements, destination); }
  void read_rectangle(const Rectangle& part, std::byte* destination) const override {
    values_->read_rectangle(part, destination);
  }
  void read_box(const Box& box, std::byte* destination) const override { values_->read_box(box, destination); }
  bool is_plain() const override { return values_->is_plain(); }
  bool needs_calling_thread() const override { return values_->needs_calling_thread(); }
  std::vector<std::string> notices() const override { return notices_; }

 private:
  std::unique_ptr<Source> values_;
  std::vector<std::string> notices_;
};

std::unique_ptr<Source> masked_and_unpacked(std::unique_ptr<Source> stored, const Attributes& attributes,
                                            bool has_default_fill) {
  const std::string name = stored->name();
  const DType dtype = stored->dtype();
  Rules rules;
  rules.as_unsigned = !is_float(dtype) && !is_unsigned(dtype) && lower_case(text_of(attributes, "_Unsigned")) == "true";
  if (rules.as_unsigned) rules.applied.emplace_back("_Unsigned");
  add_packing(rules, attributes, name);
  const auto packing = std::ssize(rules.applied) - rules.as_unsigned;
  Masks(rules, dtype, attributes).add(has_default_fill);
  // They are listed in the order in which they apply.
  const auto first = rules.applied.begin() + rules.as_unsigned;
  std::rotate(first, first + packing, rules.applied.end());

  std::unique_ptr<Source> values = visit(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      if (rules.as_unsigned) return following<std::make_unsigned_t<T>>(rules, std::move(stored));
    }
    return rules.changes_values() ? following<T>(rules, std::move(stored)) : std::move(stored);
  });

  std::vector<std::string> notices;
  if (!rules.applied.empty()) {
    const std::string change =
        values->dtype() == dtype ? "" : fmt::format(", so {} becomes {}", name_of(dtype), name_of(values->dtype()));
    notices.push_back(fmt::format("{}: applying {}{}; {} gives the values as they are stored", name,
                                  fmt::join(rules.applied, ", "), change, mention_flag("stored")));
  }
  for (const std::string& attribute : rules.unusable) {
    notices.push_back(
        fmt::format("{}: its {} is passed over, since it is not the numbers that it should be", name, attribute));
  }
  if (notices.empty()) return values;
  return std::make_unique<NoticedSource>(std::move(values), std::move(notices));
}

Axis::Timeliness timeliness_of(const std::string& given_name, const Attributes& attributes) {
  using enum Axis::Timeliness;
  const std::string name = lower_case(given_name);
  if (name == "time" || name == "t" || text_of(attributes, "axis") == "T") return certain;
  const bool has_dates = lower_case(text_of(attributes, "units")).find(" since ") != std::string::npos;
  if (has_dates || text_of(attributes, "standard_name") == "time") return certain;
  return name.find("time") != std::string::npos ? by_part_of_its_name : name.starts_with("sample") ? of_samples : none;
}

void add_coordinates(Axis& axis, const Source& coordinates, const Meaning& meaning) {
  const std::optional<TimeUnits> time = TimeUnits::of(meaning.units, meaning.calendar);
  const Index width = size_of(coordinates.dtype());
  std::size_t exact = 0, narrow = 0;
  std::vector<char> bytes(std::min(coordinates.size(), coordinates_per_read) * width);
  for (Index first = 0; first < coordinates.size(); first += coordinates_per_read) {
    const Range some = Range{first, first + coordinates_per_read}.within({0, coordinates.size()});
    coordinates.read(some, reinterpret_cast<std::byte*>(bytes.data()));
    for (Index i = 0; i < some.size(); ++i) {
      double value =
          visit(coordinates.dtype(), [&]<class T>(T) { return static_cast<double>(load<T>(&bytes[i * width])); });
      if (time) value = static_cast<double>(value * time->step + time->epoch);
      // Dates that are counted from different epochs round differently.
      boost::hash_combine(exact, time ? std::round(value * 1e3) : value);
      boost::hash_combine(narrow, static_cast<float>(value));
      if (first + i == 0) axis.first = value;
      axis.last = value;
    }
  }
  if (size_of(coordinates.dtype()) > 4 || !is_float(coordinates.dtype()) || time)
    axis.exact_hash = static_cast<Index>(exact | 1);
  axis.narrow_hash = static_cast<Index>(narrow | 1);
}

Meaning meaning_in(const Attributes& attributes) {
  Meaning meaning{.units = text_of(attributes, "units")};
  const std::string calendar = canonical_calendar(text_of(attributes, "calendar"));
  if (TimeUnits::of(meaning.units, calendar)) meaning.calendar = calendar;
  return meaning;
}

}  // namespace

Attributes lookup_in(const AttributeMap& attributes) {
  return [&attributes](const char* name) {
    const auto found = attributes.find(name);
    return found == attributes.end() ? std::nullopt : std::optional(found->second);
  };
}

std::unique_ptr<Source> interpreted(std::unique_ptr<Source> stored, const Attributes& attributes,
                                    const ReadOptions& options, bool has_default_fill) {
  const bool was_whole = !is_float(stored->dtype());
  const Shape chunk = stored->meaning().chunk;
  std::unique_ptr<Source> values =
      options.stored ? std::move(stored) : masked_and_unpacked(std::move(stored), attributes, has_default_fill);
  values->meaning() = meaning_in(attributes);
  values->meaning().chunk = chunk;
  values->meaning().is_widened = was_whole && is_float(values->dtype());
  return values;
}

Axis axis_of(const std::string& name, const Attributes& attributes, const Source* coordinates) {
  Axis axis{name, timeliness_of(name, attributes)};
  if (coordinates && coordinates->size() > 0) add_coordinates(axis, *coordinates, meaning_in(attributes));
  return axis;
}

AttributeMap describing(AttributeMap attributes, bool stored) {
  for (const char* name : {"CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_NCProperties",
                           "_Netcdf4Coordinates", "_Netcdf4Dimid", "_nc3_strict", "ancillary_variables", "bounds",
                           "cell_measures", "coordinates", "formula_terms", "grid_mapping"}) {
    attributes.erase(name);
  }
  std::erase_if(attributes, [](const auto& entry) { return entry.first.starts_with("MATLAB_"); });
  if (stored) return attributes;
  for (const char* name : {"scale_factor", "add_offset"}) attributes.erase(name);
  return without_value_ranges(std::move(attributes));
}

AttributeMap units_of(const Meaning& meaning) {
  AttributeMap attributes;
  if (!meaning.units.empty()) attributes["units"] = Attribute::of(meaning.units);
  if (!meaning.calendar.empty()) attributes["calendar"] = Attribute::of(meaning.calendar);
  return attributes;
}

AttributeMap without_value_ranges(AttributeMap attributes) {
  for (const char* name :
       {"_FillValue", "_Unsigned", "missing_value", "valid_range", "valid_min", "valid_max", "actual_range",
        "actual_min", "actual_max", "flag_masks", "flag_meanings", "flag_values", "least_significant_digit"}) {
    attributes.erase(name);
  }
  return attributes;
}

}  // namespace rankfold::io
