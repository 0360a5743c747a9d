#pragma once

#include <map>
#include <string>

#include "io/source.hpp"
#include "pipeline/settings.hpp"

namespace rankfold {

/// All that a result depends on, as named facts. A checkpoint may be resumed only by a command with the same ones.
using Identity = std::map<std::string, std::string>;

/// The command, its operands and its defining options.
Identity identity_of(const Request& request);

/// Adds an input's type, shape, size, time of change and a checksum of samples of it. Reading it all would cost as
/// much as many jobs do.
void add_input(Identity& identity, const io::Source& input);

/// The first difference, in words, or nothing.
std::string difference(const Identity& saved, const Identity& current);

}  // namespace rankfold
