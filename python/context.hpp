#pragma once

#include "commands/request.hpp"
#include "python/call.hpp"

namespace rankfold::python {

/// What a finished job leaves besides its outputs.
struct Report {
  std::string command;
  RunFacts facts;
  commands::Summary summary;
  /// If the job was to build one.
  std::optional<Tree> tree;
  std::optional<Gallery> gallery;
};

/// A call's arguments, by their keywords. Each value is a text, a list of texts, True for a flag, or what `input_of` or
/// `output_of` takes.
/// The keywords of a job that are operands, those that are other inputs, and those that are outputs.
std::array<std::vector<std::string>, 3> array_keywords(const std::string& job);

struct Keywords {
  nb::list operands;
  nb::dict options;
  nb::dict inputs;
  nb::dict outputs;
};

/// Where a call is to run, and whom it tells how far it is.
struct Placement {
  std::optional<int> device;
  std::optional<std::uintptr_t> stream;
  nb::handle progress;
};

/// A world and its runner, for one call at a time.
class Context {
 public:
  /// Collective, if there is a communicator.
  explicit Context(std::optional<int> communicator);

  /// `job` is a command's name, or "tree".
  Report run(const std::string& job, const Keywords& keywords, const Placement& placement);
  /// In place of `run`, for a rank whose arguments could not be converted: the others raise too.
  void fail(nb::handle exception);
  /// Ends its threads and connections, unless a call is using them. A later call starts them again.
  void rest();
  /// For a forked child, which has none of its threads and would wait for them for ever.
  void abandon();

 private:
  class Turn;

  std::optional<comm::World> world_;
  std::unique_ptr<Runner> runner_;
  bool busy_ = false;
};

}  // namespace rankfold::python
