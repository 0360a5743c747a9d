#include <unistd.h>

#include "core/error.hpp"
#include "pipeline/checkpoint/checkpoint.hpp"
#include "pipeline/checkpoint/migrations.hpp"
#include "program/batch.hpp"

namespace rankfold::program {

std::filesystem::path BatchCheckpoint::folder_of(Index command) const {
  return folder_ / fmt::format("rankfold-command{}", command);
}

std::filesystem::path BatchCheckpoint::record_of(Index command) const { return folder_of(command) += "-done"; }

std::optional<BatchCheckpoint::Finished> BatchCheckpoint::find(Index command,
                                                               const std::vector<std::string>& words) const {
  if (!std::filesystem::exists(record_of(command))) return std::nullopt;
  RecordReader record(record_of(command));
  std::vector<std::string> saved;
  for (Index count = record.number(); count > 0; --count) saved.push_back(record.text());
  if (!saved.empty() && is_outdated_command(record.version(), saved.front())) return std::nullopt;
  if (saved != words) {
    throw InputError("--checkpoint {}: cannot resume: this command has changed since it finished; remove {} to run it",
                     folder_.string(), record_of(command).string());
  }
  Finished finished{record.text(), record.text()};
  while (!record.at_end()) {
    finished.files.push_back(
        {record.text(), {record.number(), record.number(), record.number()}, record.number() != 0});
  }
  return finished;
}

void BatchCheckpoint::finish(Index command, const std::vector<std::string>& words, const Finished& summary) const {
  create_checkpoint_folder(folder_);
  RecordWriter record(record_of(command));
  record.put(std::ssize(words));
  for (const std::string& word : words) record.put(word);
  record.put(summary.json);
  record.put(summary.text);
  for (const auto& [path, state, written] : summary.files) {
    record.put(path);
    for (const Index number : {state.size, state.changed_seconds, state.changed_nanoseconds, Index{written}})
      record.put(number);
  }
  record.commit();
  rmdir(folder_of(command).c_str());
}

void BatchCheckpoint::remove(Index command) const {
  unlink(record_of(command).c_str());
  rmdir(folder_of(command).c_str());
}

}  // namespace rankfold::program
