#pragma once

// What the jobs say of options that do not fit. They are named as `mention` takes them.

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace rankfold {

inline constexpr Index no_limit = std::numeric_limits<Index>::max();

void require_within(std::string_view option, Index value, Index least, Index most = no_limit);
/// For a number that may be infinite.
void require_number(std::string_view option, double value);

/// An option, and whether the caller gave it.
struct Given {
  template <class Value>
  Given(std::string_view option, const Value& value) : name(option), is_set(static_cast<bool>(value)) {}

  std::string_view name;
  bool is_set;
};

void require(const Given& option);
void require_with(const Given& option, const Given& needed);
void forbid_together(const Given& option, const Given& other);

/// "; did you mean NAME?" with the name nearest to `typed`, or nothing if none is near.
std::string suggestion(std::string_view typed, const std::vector<std::string>& names);

/// The position of `typed` in `names`. Otherwise an InputError for `option` that suggests the nearest name and, if
/// they are few, lists them all.
std::size_t choose(std::string_view option, std::string_view typed, const std::vector<std::string>& names);

}  // namespace rankfold
