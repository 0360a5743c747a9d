#pragma once

// Moving parts of arrays between ranks, so that a job need not know who holds which rows.

#include "pipeline/job.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {

/// Collective. A copy of `wanted[rank]` of a distributed source, which can be read as the source would be.
std::shared_ptr<const io::Source> fetch(Runtime& runtime, const io::Source& source,
                                        const std::vector<Rectangle>& wanted);

/// A pass with arrays that are distributed over the ranks, as this rank runs it.
///
/// A rank takes the rows that it holds of the first such array. If it needs rows of an input that others hold, it
/// fetches them first. If it makes rows of an output that others are to hold, it keeps them until `deliver`.
class DistributedPass {
 public:
  static bool is_needed(const Pass& pass);

  /// Collective.
  DistributedPass(Runtime& runtime, const Pass& pass);

  /// The pass, with this rank's stand-ins for those arrays.
  const Pass& local() const { return local_; }
  Range rows() const { return rows_[runtime_.world().rank()]; }
  /// Collective. Call it when every rank has run its rows.
  void deliver();

 private:
  struct Delivery {
    io::Sink* sink;
    /// What each rank makes, and whether it writes that straight into its own share.
    std::vector<Rectangle> made;
    std::vector<bool> direct;
    /// Where this rank's part waits.
    std::shared_ptr<io::Sink> waiting;
  };

  std::vector<Rectangle> parts_of(const Slicing& slicing) const;
  void redirect(PassInput& input);
  void redirect(PassOutput& output);

  Runtime& runtime_;
  Pass local_;
  std::vector<Range> rows_;
  std::vector<std::shared_ptr<const io::Source>> fetched_;
  std::vector<Delivery> deliveries_;
};

}  // namespace rankfold
