#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "comm/partition.hpp"
#include "io/file/staged_file.hpp"
#include "pipeline/checkpoint/identity.hpp"
#include "pipeline/checkpoint/record.hpp"
#include "pipeline/pass.hpp"

namespace rankfold {

/// A job's saved progress. Its plans and passes are numbered as steps, and its folder holds these records:
///
///     rankfold-manifest             the token, the run's number and the identity
///     rankfold-stepS-runN-rankR     the rows of step S that rank R has finished, and its folds over them
///     rankfold-stepS-done           a finished pass's merged folds, or a plan's value
///     rankfold-publishing           nothing: the outputs may have left their hidden names
///     rankfold-lock                 not a record, but a file that the live run has claimed
///
/// Of a step's records only `done` counts, or else those of the latest run. Rank 0 of a resumed run takes the earlier
/// ones into its own record before any other rank saves, so no row is lost or counted twice, whenever a run is killed.
///
/// No call is collective. Only rank 0 reads.
class Checkpoint {
 public:
  /// Which checkpoint, and which of the runs that have worked on it.
  struct Stamp {
    Index token = 0;
    Index run = 0;
  };

  struct Found {
    /// For the run that resumes.
    Stamp stamp;
    /// An earlier release wrote it, and may have laid out its unfinished outputs otherwise.
    bool is_migrated = false;
    /// See Migration.
    bool is_outdated = false;
  };

  Checkpoint(std::filesystem::path folder, const Device& device);

  /// Rank 0: the checkpoint, if there is one. One with another identity is an InputError, and so is one that a live run
  /// is using.
  std::optional<Found> find(const Identity& identity, std::span<const io::Source* const> inputs);
  /// Rank 0: records the run in the manifest.
  void begin(Stamp stamp, const Identity& identity);
  /// The other ranks.
  void join(Stamp stamp);

  /// Rank 0.
  /// Looks in the folder, so it may be asked at any time.
  bool has_pass(Index step) const;
  std::optional<Index> saved_plan(Index step) const;
  /// The first number of each finished step, among which are the names of the scratch files.
  std::vector<Index> saved_plans() const;
  void save_plan(Index step, Index value) const;

  /// Rank 0: merges what earlier runs saved into the pass's folds, and returns the rows that it covers.
  comm::RowSet restore(Index step, const Pass& pass);
  /// The pass's outputs must have been synced.
  void save(Index step, int rank, const Pass& pass, const comm::RowSet& rows) const;
  /// Rank 0: replaces the records of `ranks` ranks with one of the merged folds.
  void finish(Index step, int ranks, const Pass& pass) const;

  /// Rank 0: notes that the outputs are about to be put in place.
  void begin_publishing() const;
  /// Rank 0: whether the last run had come that far.
  bool was_publishing() const;

  /// Rank 0: removes the checkpoint's own files.
  void remove();

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  /// For each record of a pass.
  std::vector<std::vector<Index>> saved_fold_sizes() const;
  struct SavedStep {
    bool done = false;
    std::map<Index, std::vector<std::filesystem::path>> records_by_run;
  };

  std::filesystem::path done_path(Index step) const;
  std::filesystem::path rank_path(Index step, int rank) const;
  std::vector<std::filesystem::path> own_files() const;
  RecordWriter write_step(const std::filesystem::path& path) const;
  RecordReader read_step(const std::filesystem::path& path) const;
  void write_pass(const std::filesystem::path& path, const Pass& pass, const comm::RowSet& rows) const;
  void read_pass(const std::filesystem::path& path, const Pass& pass, comm::RowSet& rows) const;

  std::filesystem::path folder_;
  const Device& device_;
  std::unique_ptr<io::StagedFile> lock_;
  Stamp stamp_;
  std::map<Index, SavedStep> saved_;
  bool has_restored_carried_ = false;
};

/// Creates a folder for checkpoints, with its parents. A failure is an InputError.
void create_checkpoint_folder(const std::filesystem::path& folder);

}  // namespace rankfold
