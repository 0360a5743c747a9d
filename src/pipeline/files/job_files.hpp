#pragma once

#include <list>
#include <set>

#include "pipeline/checkpoint/checkpoint.hpp"
#include "pipeline/files/input_sets.hpp"
#include "pipeline/files/job_outputs.hpp"
#include "pipeline/files/overwrite_guard.hpp"
#include "pipeline/job.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {

/// A file as a job read it, or left it.
struct UsedFile {
  std::string path;
  io::FileState state;
  bool written = false;
};

/// A job's input files, output files and checkpoint, from their declaration to the outputs' publication.
class JobFiles {
 public:
  JobFiles(Runtime& runtime, const std::optional<Checkpointing>& checkpointing, const Hooks& hooks);

  /// Collective.
  std::shared_ptr<const io::Source> input(const std::string& name, io::ReadOptions options);
  std::vector<FileRows> input_files() const;
  /// Collective. One that comes after `open` is opened at once, as a step of its own.
  JobOutputs::Declared output(const std::string& name, const io::OutputSpec& spec);
  /// Throws what `output` would, whatever the first extent turns out to be.
  void expect_output(const std::string& name, const io::OutputSpec& whole);
  Document* document(const std::string& path, const std::string& extension);

  /// Collective, the first time. Creates the declared outputs, or finds them and the checkpoint that names them.
  void open();
  /// The number of the job's next plan or pass.
  Index take_step() { return steps_++; }
  Index next_step() const { return steps_; }
  /// It knows the input files, and is to be told of the other inputs.
  OverwriteGuard& guard() { return guard_; }
  /// Null if the job saves no progress.
  Checkpoint* checkpoint() { return checkpoint_ ? &*checkpoint_ : nullptr; }
  /// Collective. Puts all the outputs in place, or none, and removes the checkpoint.
  void publish();
  /// Removes a checkpoint that this run began, and lets the unfinished outputs go with it. Says if there was one.
  bool abandon_new_checkpoint();

  /// On rank 0, after `publish`.
  std::vector<UsedFile> used() const;

 private:
  struct StagedDocument {
    std::string name;
    Document document;
    std::unique_ptr<io::StagedFile> staged;
  };

  std::vector<std::string> output_names() const;
  std::shared_ptr<const io::Source> note_input(std::shared_ptr<const io::Source> source);
  void refuse_clashes();
  void refuse_unequal_inputs() const;
  void refuse_changed_inputs() const;
  Identity whole_identity() const;
  bool reopen_outputs(Index token, bool may_start_again);
  void discard_checkpoint(const Checkpoint::Found& found);
  Checkpoint::Stamp create_or_resume();
  void join_outputs();
  void open_late_output();
  void put_in_place();
  void remove_checkpoint();

  Runtime& runtime_;
  const std::optional<Checkpointing>& checkpointing_;
  const Hooks& hooks_;
  bool opened_ = false;
  bool began_checkpoint_ = false;
  bool has_late_outputs_ = false;
  Index steps_ = 0;
  Index token_ = 0;
  std::optional<Checkpoint> checkpoint_;
  std::vector<InputFile> inputs_;
  std::vector<InputSet> sets_;
  /// Of both kinds, in the order in which they were opened.
  std::vector<const io::Source*> sources_;
  OverwriteGuard guard_;
  JobOutputs outputs_;
  std::set<std::string> expected_;
  std::list<StagedDocument> documents_;
};

}  // namespace rankfold
