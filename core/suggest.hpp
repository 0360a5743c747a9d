#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankfold {

/// "; did you mean NAME?" with the name nearest to `typed`, or nothing if none is near.
std::string suggestion(std::string_view typed, const std::vector<std::string>& names);

/// The position of `typed` in `names`. Otherwise an InputError for `option` that suggests the nearest name and, if
/// they are few, lists them all.
std::size_t choose(std::string_view option, std::string_view typed, const std::vector<std::string>& names);

}  // namespace rankfold
