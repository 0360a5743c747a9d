#pragma once

// Arrays that one pass writes and later ones read, in the ranks' memory or in a folder that all hosts share.

#include <filesystem>

#include "pipeline/job.hpp"

namespace rankfold {

class Runtime;
struct PhaseSeconds;

/// Passes write it as their output, and after `seal` read it as their input. Nothing is left once it is destroyed,
/// unless a job with a checkpoint is unwinding: the next run then finds it as it was. So that a resumed job never needs
/// one that is gone, touch it only in passes.
class SpillArray {
 public:
  virtual ~SpillArray() = default;

  virtual io::Sink& sink() = 0;
  virtual const io::Source& source() const = 0;
  /// Collective. Lets every rank read what any has written.
  virtual void seal() = 0;

  /// Between ascending ranges of rows and packed device memory, for an array that is not distributed over the ranks.
  virtual void read(const std::vector<Range>& rows, void* destination) = 0;
  virtual void write(const std::vector<Range>& rows, const void* source) = 0;
};

/// Where some arrays are to be.
struct ScratchPlace {
  /// Empty for the ranks' memory.
  std::filesystem::path folder;

  bool in_memory() const { return folder.empty(); }
};

struct ScratchNeeds {
  /// About this many bytes on each rank, if they are in memory; at most `memory_share` of what is free.
  Index bytes = 0;
  double memory_share = 0;
  /// The user's choice of folder, which must work; or empty.
  std::string folder;
  /// The job's outputs. Without a checkpoint, the folder of the first that is a file is tried before TMPDIR.
  std::vector<Output> outputs;
};

/// If there is one. Its token is the value of one of its checkpoint's plans.
void remove_scratch_file(const std::filesystem::path& folder, Index token);

class ScratchSpace {
 public:
  /// `checkpoint` is its folder, or empty.
  ScratchSpace(Job& job, Runtime& runtime, std::filesystem::path checkpoint, PhaseSeconds& seconds)
      : job_(job), runtime_(runtime), checkpoint_(std::move(checkpoint)), seconds_(seconds) {}

  /// Collective. Whether memory has room, and nothing must outlast the run.
  bool fits_in_memory(const ScratchNeeds& needs) const;
  /// Collective. Memory if so; else a folder, if one can be used.
  std::optional<ScratchPlace> find_place(const ScratchNeeds& needs) const;
  /// The same, but none is an InputError.
  ScratchPlace place(const ScratchNeeds& needs) const;

  /// Collective. In memory, each rank holds its `shares` of the rows: by default, a balanced part.
  std::unique_ptr<SpillArray> array(const ScratchPlace& place, DType dtype, const Shape& shape,
                                    std::vector<Range> shares = {});

  /// For when the checkpoint that would have named them is given up.
  void remove_kept_files();

 private:
  bool is_usable(const std::filesystem::path& folder) const;

  Job& job_;
  Runtime& runtime_;
  std::filesystem::path checkpoint_;
  PhaseSeconds& seconds_;
  std::vector<std::filesystem::path> kept_files_;
};

}  // namespace rankfold
