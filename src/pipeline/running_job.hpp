#pragma once

#include "core/stopwatch.hpp"
#include "pipeline/distributed/gatherer.hpp"
#include "pipeline/files/scratch.hpp"
#include "pipeline/job_arrays.hpp"
#include "pipeline/tiles.hpp"

namespace rankfold {

/// How a job ran, as against what it found.
struct RunFacts {
  int ranks = 1;
  const char* backend = "none";
  const char* comm = "none";
  /// None if it failed before it had a device.
  std::optional<int> threads;
  Index resumed_rows = 0;
  /// By rank.
  std::vector<Volumes> volumes{{}};
  PhaseSeconds seconds;
  std::vector<std::string> notices;
  /// On rank 0, with a checkpoint.
  std::vector<UsedFile> files;
};

/// The Job that a Runner hands to its task.
class RunningJob final : public Job {
 public:
  RunningJob(Runtime& runtime, const Settings& settings, const Hooks& hooks, const Stopwatch& clock, RunFacts& facts);

  /// Collective. Runs the task, and completes the outputs.
  void carry_out(const std::function<void(Job&)>& task);
  /// Once every rank knows of the error.
  void fail(const Error& error);

  const Device& device() const override { return runtime_.device(); }
  int ranks() const override { return world_.size(); }
  bool leads() const override { return world_.leads(); }
  bool reads_folds() const override { return ranks() > 1 || settings_.checkpoint; }
  void prefetch(const io::Source& source, const Rectangle& part) override;
  void merge(const Fold& carried_on) override;
  int rank() const override { return world_.rank(); }
  comm::World& world() const override { return world_; }
  io::Team team() const override { return runtime_.team(); }
  comm::Exchange start_exchange(comm::Messages messages) override;
  void exchange(comm::Messages messages) override;
  void count_work(Index units) override { runtime_.volumes().work += units; }
  Resident load(const io::Source& source, const Rectangle& part) override;
  Range share(Index count) const override { return balanced_part(count, world_.size(), world_.rank()); }
  Index free_memory() const override { return std::max<Index>(runtime_.memory_left(), 0); }
  void require_memory(Index bytes, const std::string& purpose) const override {
    runtime_.require_memory(bytes, purpose);
  }

  std::shared_ptr<const io::Source> input(const Input& input, const std::string& role,
                                          io::ReadOptions options) override;
  io::Sink* output(const Output& output, const OutputPlan& plan) override { return arrays_.output(output, plan); }
  void expect_output(const Output& output, const OutputPlan& plan) override { arrays_.expect_output(output, plan); }
  Document* document(const std::string& path, const std::string& extension) override {
    return files_.document(path, extension);
  }

  std::vector<FileRows> input_files() const override { return files_.input_files(); }

  Index plan(Index proposal) override;
  bool anywhere(bool here) const override { return world_.least(!here) == 0; }
  std::optional<Index> implied_choice(std::string_view name) override;
  void run(const Pass& pass) override;
  void run_as_one_step(const std::vector<io::Sink*>& outputs, const std::function<void()>& work) override;
  void run_everywhere(const Pass& pass) override;
  Resident gather(const io::Source& source, const Rectangle& part) override;
  std::shared_ptr<const io::Source> whole(std::shared_ptr<const io::Source> source) override;
  void read(const io::Source& source, const Rectangle& part, void* destination) override;
  void read(const io::Source& source, const io::Box& box, void* destination) override;
  Range own_part(const io::Sink& sink, Range elements) const override;
  std::byte* memory_of(const io::Sink& sink) const override;
  void write_rectangle(io::Sink& sink, const Rectangle& part, const void* source) override;
  ScratchSpace& scratch() override { return scratch_; }
  void notice(const std::string& message) override;

 private:
  /// Null unless passes save their progress.
  Checkpoint* checkpoint_for_passes() { return within_step_ ? nullptr : files_.checkpoint(); }
  void pass_on_remarks();
  void report_progress(const Pass& pass, Index done, Index total) const;
  void stream_share(const Pass& pass, Index step, const comm::RowSet& rows, comm::RowSet covered);
  void merge_now(const Fold& fold);
  bool save_is_due() const;
  bool asked_to_stop();
  /// Whether the caller, or another rank, asks this one to stop.
  bool must_leave() { return asked_to_stop() || world_.has_failure_message(); }
  [[noreturn]] void leave();

  Runtime& runtime_;
  comm::World& world_;
  const Settings& settings_;
  const Hooks& hooks_;
  const Stopwatch& clock_;
  RunFacts& facts_;
  PhaseSeconds& seconds_;
  Gatherer gatherer_;
  JobFiles files_;
  JobArrays arrays_;
  ScratchSpace scratch_{*this, runtime_, settings_.checkpoint ? settings_.checkpoint->folder : "", seconds_};
  Stopwatch since_saved_;
  bool within_step_ = false;
  bool stopping_ = false;
};

}  // namespace rankfold
