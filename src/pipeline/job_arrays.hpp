#pragma once

#include "pipeline/files/job_files.hpp"

namespace rankfold {

/// Opens a job's inputs as sources and its outputs as sinks, of whatever kind, and sees that the ranks agree on them.
class JobArrays {
 public:
  JobArrays(Runtime& runtime, JobFiles& files, std::function<void(const std::string&)> notice)
      : runtime_(runtime), files_(files), notice_(std::move(notice)) {}

  /// Collective.
  std::shared_ptr<const io::Source> input(const Input& input, const std::string& role, io::ReadOptions options);
  /// Collective.
  io::Sink* output(const Output& output, const OutputPlan& plan);
  void expect_output(const Output& output, const OutputPlan& plan);
  /// Completes the outputs that are not files.
  void finish();

 private:
  struct Extent {
    std::string name;
    Place place;
    Range addresses;
  };

  void refuse_with_checkpoint(const std::string& role) const;
  io::Memory borrow(const std::string& name, const ConstView& view, Range elements, bool written);
  void claim(const std::string& role, const io::StoredObjects& objects);
  std::shared_ptr<const io::Source> open_streamed(const Input& input, const std::string& role,
                                                  const io::ReadOptions& options);
  std::shared_ptr<const io::Source> open_whole(const Input& input, const std::string& role, io::ReadOptions options);
  std::unique_ptr<io::Sink> open_in_memory(const Output& output, const OutputPlan& plan);

  Runtime& runtime_;
  JobFiles& files_;
  std::function<void(const std::string&)> notice_;
  std::vector<Extent> borrowed_;
  std::vector<std::unique_ptr<io::Sink>> sinks_;
};

}  // namespace rankfold
