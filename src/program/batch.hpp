#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/index.hpp"
#include "pipeline/files/job_files.hpp"

namespace rankfold::program {

struct BatchLine {
  /// In the file, from 1.
  Index number;
  std::vector<std::string> words;
};

/// The lines of a batch file that hold a command, cut into words as a POSIX shell would cut them, but with nothing
/// expanded. Errors name the file as `name`.
std::vector<BatchLine> parse_batch_file(std::string_view text, const std::string& name);

/// A batch's saved progress, for rank 0. The Nth command of the file keeps its own checkpoint in the folder
/// `rankfold-commandN` while it runs, and then leaves the record `rankfold-commandN-done`: its words, its summary and
/// its files. So the shards of a batch can share a folder.
class BatchCheckpoint {
 public:
  explicit BatchCheckpoint(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_of(Index command) const;

  struct Finished {
    std::string json;
    std::string text;
    /// None in the records of early releases.
    std::vector<UsedFile> files;
  };

  /// The summary of a command that an earlier run finished. If its words were others, that is an InputError.
  std::optional<Finished> find(Index command, const std::vector<std::string>& words) const;
  void finish(Index command, const std::vector<std::string>& words, const Finished& summary) const;
  void remove(Index command) const;

 private:
  std::filesystem::path record_of(Index command) const;

  std::filesystem::path folder_;
};

}  // namespace rankfold::program
