#pragma once

// All that is known of checkpoints that earlier releases wrote.

#include <optional>
#include <span>

#include "pipeline/checkpoint/identity.hpp"

namespace rankfold {

/// What becomes of a checkpoint of an earlier format version.
struct Migration {
  /// The saved identity, as this release would have written it for the command that resumes.
  Identity identity;
  /// The first run's results may since have been corrected, so nothing that it saved can be used.
  bool is_outdated = false;
};

/// It may read all of the job's inputs, to see whether a correction touches them.
Migration migrate(const Identity& saved, const Identity& current, std::span<const io::Source* const> inputs,
                  const std::vector<std::vector<Index>>& fold_sizes);

/// Whether a record of a pass may end before the pass's last fold, which then covers only the rows of later runs.
bool may_lack_last_fold(Index version);

/// What a checkpoint implies for the choice of this name, if it has a pass in the place of that plan.
std::optional<Index> choice_without_a_plan(std::string_view name);

/// Whether a batch's command that an earlier version finished must be run again.
bool is_outdated_command(Index version, const std::string& command);

}  // namespace rankfold
