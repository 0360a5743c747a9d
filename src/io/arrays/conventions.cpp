#include "io/arrays/conventions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "io/arrays/converted.hpp"

namespace rankfold::io {
namespace {

using Numbers = std::vector<long double>;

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

bool holds_exactly(DType dtype, long double value) {
  return visit(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max() &&
             value == std::trunc(value);
    } else if constexpr (std::is_same_v<T, Half>) {
      return std::isnan(value) || static_cast<float>(Half::from(static_cast<float>(value))) == value;
    } else {
      return std::isnan(value) || static_cast<T>(value) == value;
    }
  });
}

/// Reads the attributes that mark values as missing.
void add_masks(Rules& rules, DType dtype, const Attributes& attributes, std::optional<long double> default_fill) {
  const auto values_of = [&](const char* name, std::optional<std::size_t> count) -> Numbers {
    Numbers values;
    if (auto attribute = attributes(name)) {
      values = std::move(attribute->numbers);
    } else {
      return {};
    }
    const auto fits = [&](long double value) { return holds_exactly(dtype, value); };
    if (values.empty() || values.size() != count.value_or(values.size()) || !std::ranges::all_of(values, fits)) {
      rules.unusable.emplace_back(name);
      return {};
    }
    if (!std::ranges::all_of(values, [](long double value) { return std::isnan(value); })) {
      rules.applied.emplace_back(name);
    }
    for (long double& value : values) {
      if (rules.as_unsigned && value < 0) value += std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)));
    }
    return values;
  };

  rules.missing = values_of("_FillValue", 1);
  if (rules.missing.empty() && default_fill && !rules.as_unsigned) {
    rules.missing = {*default_fill};
    // No float that was measured is ever that large, but an integer may well be.
    if (!is_float(dtype)) rules.applied.push_back(fmt::format("NetCDF's default fill value {:.0f}", *default_fill));
  }
  std::ranges::copy(values_of("missing_value", std::nullopt), std::back_inserter(rules.missing));
  std::erase_if(rules.missing, [](long double value) { return std::isnan(value); });

  if (const Numbers range = values_of("valid_range", 2); !range.empty()) {
    rules.least = range[0];
    rules.most = range[1];
    return;
  }
  if (const Numbers least = values_of("valid_min", 1); !least.empty()) rules.least = least[0];
  if (const Numbers most = values_of("valid_max", 1); !most.empty()) rules.most = most[0];
}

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
  bool is_plain() const override { return values_->is_plain(); }
  std::vector<std::string> notices() const override { return notices_; }

 private:
  std::unique_ptr<Source> values_;
  std::vector<std::string> notices_;
};

}  // namespace

std::unique_ptr<Source> interpreted(std::unique_ptr<Source> stored, const Attributes& attributes,
                                    std::optional<long double> default_fill) {
  const std::string name = stored->name();
  const DType dtype = stored->dtype();
  Rules rules;
  const std::string unsigned_mark = attributes("_Unsigned").value_or(Attribute{}).text();
  rules.as_unsigned = !is_float(dtype) && !is_unsigned(dtype) && (unsigned_mark == "true" || unsigned_mark == "True");
  if (rules.as_unsigned) rules.applied.emplace_back("_Unsigned");
  add_masks(rules, dtype, attributes, default_fill);
  add_packing(rules, attributes, name);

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
    notices.push_back(fmt::format("{}: its {} is passed over, since it does not suit values of type {}", name,
                                  attribute, name_of(dtype)));
  }
  if (notices.empty()) return values;
  return std::make_unique<NoticedSource>(std::move(values), std::move(notices));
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

AttributeMap without_value_ranges(AttributeMap attributes) {
  for (const char* name :
       {"_FillValue", "_Unsigned", "missing_value", "valid_range", "valid_min", "valid_max", "actual_range",
        "actual_min", "actual_max", "flag_masks", "flag_meanings", "flag_values", "least_significant_digit"}) {
    attributes.erase(name);
  }
  return attributes;
}

}  // namespace rankfold::io
