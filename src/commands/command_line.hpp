#pragma once

// Turns words into Arguments, and describes the commands.

#include <string>
#include <vector>

#include "commands/command.hpp"

namespace rankfold::commands {

/// An unknown name is an InputError that suggests the nearest.
const Command& find_command(const std::vector<Command>& commands, const std::string& name);

/// Parses the words after the command's name. With --help, the operands are not checked.
Arguments parse_arguments(const Command& command, const std::vector<std::string>& words);

std::string help_text(const Command& command);
std::string help_text(const std::vector<Command>& commands);

}  // namespace rankfold::commands
