#pragma once

#include <vector>

#include "commands/command.hpp"
#include "pipeline/settings.hpp"

namespace rankfold::commands {

/// The options of every command, but for those to which `command` gives a meaning of its own.
std::vector<Option> common_options(const Command& command);

Settings parse_settings(const Command& command, const Arguments& arguments);

/// Checks a job's options, without opening a file.
Request make_request(const Command& command, const Arguments& arguments);

}  // namespace rankfold::commands
