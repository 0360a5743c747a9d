#pragma once

#include <memory>
#include <string>

#include "io/formats.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/summary.hpp"

namespace rankfold {

/// A small text output, such as a plot. What rank 0 leaves in `text` is published with the other outputs.
struct Document {
  std::string text;
};

/// One command as a rank sees it. Every rank runs the same command, and makes the collective calls in the same order.
///
/// A command opens its inputs, then declares its outputs, then plans and runs its passes. A resumed command runs again
/// from the top: finished passes return at once with their folds restored. Outputs appear when the command returns.
class Job {
 public:
  virtual ~Job() = default;

  virtual const Device& device() const = 0;
  virtual int ranks() const = 0;
  /// Whether this is rank 0, whose summary, notices and documents count.
  virtual bool leads() const = 0;
  /// This rank's balanced part of `count` items.
  virtual Range share(Index count) const = 0;
  /// What is left of --memory after the live Buffers. It may differ between ranks: see `plan`.
  virtual Index free_memory() const = 0;
  /// Throws an InputError that names --memory unless `bytes` more, needed for `purpose`, fit.
  virtual void require_memory(Index bytes, const std::string& purpose) const = 0;

  /// Opens an input. The job fills in the thread count, and --dtype and --shape where they apply.
  virtual std::shared_ptr<const io::Source> input(const std::string& name, io::ReadOptions options = {}) = 0;
  /// Declares an output, which the job owns.
  virtual Output* output(const io::OutputSpec& spec) = 0;
  /// Declares a text output, whose name must end in `extension`.
  virtual Document* document(const std::string& path, const std::string& extension) = 0;

  /// Collective. The least of the ranks' proposals, or on a resume the value that the first run chose. Whatever shapes
  /// the passes, and depends on memory, ranks or the back end, must go through here.
  virtual Index plan(Index proposal) = 0;
  /// Collective. Splits the pass's rows across the ranks, streams them, and merges the folds.
  virtual void run(const Pass& pass) = 0;
  /// Streams all of a pass's rows on this rank alone, with no merge and no checkpoint: for loading an input through a
  /// kernel, or finishing a merged result.
  virtual void run_here(const Pass& pass) = 0;

  /// Reads part of an input into device memory.
  virtual void read(const io::Source& source, const Rectangle& part, void* destination) = 0;
  /// Writes part of an output from device memory. Only one rank may write an element.
  virtual void write(Output* output, const Rectangle& part, const void* source) = 0;
  /// Collective. What all ranks have written to an output so far, laid out as the command wrote it.
  virtual std::unique_ptr<io::Source> written(Output* output) = 0;

  virtual Summary& summary() = 0;
  /// A line on standard error, from rank 0, unless --quiet.
  virtual void notice(const std::string& message) = 0;
};

}  // namespace rankfold
