#pragma once

// Private to comm/. The calls of MPI that it uses. A RunError of theirs is thrown on this rank alone.

#include <vector>

#include "comm/mpi_library.hpp"
#include "comm/reduction.hpp"

namespace rankfold::comm {

/// A message or a collective that has been started.
class MpiRequest {
 public:
  /// It does not wait, and moves all messages on.
  bool has_ended();
  void wait();
  /// Of a message that `has_ended` has seen arrive.
  int received_bytes() const;

 private:
  friend class MpiGroup;

  MpiHandle handle_ = 0;
  /// Larger than any MPI_Status.
  Index status_[8] = {};
};

/// The ranks of a communicator, which it does not own. Counts are in bytes, unless the values are integers.
class MpiGroup {
 public:
  explicit MpiGroup(MpiHandle handle) : handle_(handle) {}
  static MpiGroup of_all_ranks() { return MpiGroup(MpiLibrary::get().world); }

  int rank() const;
  int size() const;
  int fortran_handle() const;
  /// Neither null, nor joining two groups.
  bool is_plain() const;
  /// Each is a new communicator, to be freed.
  MpiGroup duplicate() const;
  MpiGroup on_this_host() const;
  void free();
  void abort(int status) const;

  MpiRequest send(const void* data, int bytes, int peer, int tag) const;
  MpiRequest receive(void* data, int bytes, int peer, int tag) const;
  bool has_message(int tag) const;

  void broadcast(void* data, int bytes, int sender) const;
  void all_reduce(void* integers, int count, Reduction reduction) const;
  MpiRequest start_minimum(Index* integers, int count) const;
  void all_to_all(const Index* sent, Index* received) const;
  void all_gather(const Index& own, Index* all) const;
  void all_gather(const char* own, char* all, const std::vector<int>& counts, const std::vector<int>& starts) const;

 private:
  MpiHandle handle_;
};

/// A world's own copies of a communicator, so that its messages never meet the caller's.
struct Mpi : NonCopyable {
  explicit Mpi(MpiGroup borrowed) : control(borrowed.duplicate()), data(borrowed.duplicate()) {}
  ~Mpi();

  /// Meetings and failure messages have their own communicator, so that a failing rank cannot be mistaken for data.
  MpiGroup control, data;
  std::vector<MpiRequest> failures_sent;
};

/// For a process that has opened the library. Throws unless it may have other threads, which do not call MPI.
void start_mpi();
void end_mpi();

/// Sleeps a little in a polling loop, and longer as the wait grows, so that a waiting rank leaves its core to others.
void pause_after(double seconds_waited);

}  // namespace rankfold::comm
