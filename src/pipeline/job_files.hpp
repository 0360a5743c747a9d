#pragma once

#include <deque>
#include <map>

#include "pipeline/checkpoint.hpp"
#include "pipeline/console.hpp"
#include "pipeline/job.hpp"
#include "pipeline/output.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {

/// A command's inputs, outputs and checkpoint, from their declaration to the outputs' publication.
class JobFiles {
 public:
  JobFiles(Runtime& runtime, const Request& request, Console& console);

  std::shared_ptr<const io::Source> input(const std::string& name, io::ReadOptions options);
  Output* output(const io::OutputSpec& spec);
  Document* document(const std::string& path, const std::string& extension);

  /// Collective, the first time. Creates the declared outputs, or finds them and the checkpoint that names them.
  void open();
  /// Null without --checkpoint.
  Checkpoint* checkpoint() { return checkpoint_ ? &*checkpoint_ : nullptr; }
  /// Collective. Puts the outputs in place, and removes the checkpoint.
  void publish();
  /// Removes a checkpoint that this run began, and lets the unfinished outputs go with it.
  void abandon_new_checkpoint();

 private:
  struct StagedDocument {
    std::string name;
    Document document;
    std::optional<io::StagedFile> staged;
  };

  void refuse_clashes() const;
  void refuse_unequal_inputs() const;
  Checkpoint::Stamp create_or_resume();
  void remove_checkpoint();

  Runtime& runtime_;
  const Request& request_;
  Console& console_;
  bool opened_ = false;
  bool began_checkpoint_ = false;
  std::vector<std::shared_ptr<const io::Source>> inputs_;
  std::deque<Output> outputs_;
  std::deque<StagedDocument> documents_;
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace rankfold
