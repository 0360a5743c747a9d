#pragma once

#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/index.hpp"

namespace rankfold::comm {

struct Mpi;

std::string host_name();

/// Throws unless MPI is running, and lets this thread call it.
void require_usable_mpi();

/// The MPI that is running: its name, its version and its file, or "none".
std::string describe_mpi();

/// An error that every rank has learned of, and is throwing.
class SharedError : public Fault {
 public:
  using Fault::Fault;
};

/// An MPI communicator, by the handle that MPI_Comm_c2f gives, which is an int in every MPI.
struct Communicator {
  int handle;
};

/// The ranks of a communicator, or a lone process, which never calls MPI. Only the thread that runs the job calls it.
///
/// A failure on any rank ends them all with one message. Every collective begins with a barrier, and a rank that fails
/// goes to the next barrier with its error, which all then throw. It also sends a failure message, which brings busy
/// ranks to that barrier early.
class World : NonCopyable {
 public:
  World();
  /// Collective. If there is a way to `abort`, a rank that has failed waits only so long for the others.
  explicit World(Communicator borrowed, std::function<void(const Fault&)> abort = {});
  ~World();

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }
  int rank_on_host() const { return rank_on_host_; }
  int ranks_on_host() const { return ranks_on_host_; }
  /// The ranks that were started together, of which this world may be a part. For a lone process it is 1.
  int launched_ranks() const { return launched_ranks_; }
  /// This process's number among those of them that are on its host.
  int place_on_host() const { return place_on_host_; }
  bool spans_hosts() const { return ranks_on_host_ < size_; }

  /// Collective. Runs `work`; if it throws on any rank, every rank throws the same SharedError.
  /// A rank that has done its work calls `while_waiting` again and again until the others have.
  void together(const std::function<void()>& work, const std::function<void()>& while_waiting = {});
  /// Whether another rank has failed or stopped, so that this one should go to a barrier. It does not wait.
  bool has_failure_message();

  /// Collective. Waits for every rank, however slow.
  void barrier();
  /// Collective.
  Index least(Index value);
  /// Collective. Element by element.
  std::vector<Index> sum(std::vector<Index> values);
  /// Collective. Gives rank r the r-th of each rank's values.
  std::vector<Index> all_to_all(std::vector<Index> values);
  /// The same for lists of plain values, which it joins in rank order.
  template <class T>
  requires std::is_trivially_copyable_v<T> std::vector<T> all_to_all(const std::vector<std::vector<T>>& lists) {
    std::vector<T> sent;
    std::vector<Index> bytes;
    for (const std::vector<T>& list : lists) {
      sent.insert(sent.end(), list.begin(), list.end());
      bytes.push_back(std::ssize(list) * Index{sizeof(T)});
    }
    const std::vector<Index> coming = all_to_all(bytes);
    std::vector<T> received(std::accumulate(coming.begin(), coming.end(), Index{0}) / sizeof(T));
    all_to_all(sent.data(), bytes, received.data(), coming);
    return received;
  }
  /// Collective. The bytes go from rank to rank, each of which takes its `step` on them, and end up on all. The step
  /// must not fail.
  void relay(std::span<std::byte> bytes, const std::function<void()>& step);
  /// Collective. Rank 0's values.
  std::vector<Index> broadcast(std::vector<Index> values);
  /// Collective. Each rank's text, in rank order.
  std::vector<std::string> gather(const std::string& text);
  /// The same for plain values.
  template <class T>
  requires std::is_trivially_copyable_v<T> std::vector<std::vector<T>> gather_values(const std::vector<T>& own) {
    std::vector<std::vector<T>> all;
    for (const std::string& bytes : gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(T)}))
      bytes.copy(reinterpret_cast<char*>(all.emplace_back(bytes.size() / sizeof(T)).data()), bytes.size());
    for (int rank = 0; rank < size_; ++rank)
      counts_.received += rank == rank_ ? 0 : std::ssize(all[rank]) * Index{sizeof(T)};
    return all;
  }
  /// The same, one after another.
  template <class T>
  std::vector<T> join(std::vector<T> own) {
    if (size_ == 1) return own;
    std::vector<T> all;
    for (const std::vector<T>& one : gather_values(own)) all.insert(all.end(), one.begin(), one.end());
    return all;
  }
  /// Collective. Rank 0's text.
  std::string broadcast_text(std::string text);
  /// Collective. The texts of the ranks on this host.
  std::vector<std::string> gather_on_host(const std::string& text);

  /// What this rank's dealings with the others have cost it.
  struct Counts {
    /// In bytes: of arrays in device memory, and of values in the host's. A reduction counts as its result.
    Index exchanged = 0, received = 0;
    Index waits = 0;
  };
  Counts& counts() { return counts_; }

  /// For a transport that must be called to keep its messages moving.
  void call_while_waiting(std::function<void()> advance) { advance_ = std::move(advance); }
  /// For the rest of comm/. A lone process has none.
  Mpi& mpi() const { return *mpi_; }

 private:
  /// Meets the other ranks, bringing `own` error if there is one, and throws if any rank brought one. Otherwise it
  /// returns the least of their values.
  Index hold_barrier(const Fault* own, const std::function<void()>& while_waiting = {}, Index value = 0);
  void all_to_all(const void* sent, const std::vector<Index>& bytes, void* received, const std::vector<Index>& coming);
  void send_failure();
  void clear_failures();

  std::unique_ptr<Mpi> mpi_;
  std::function<void(const Fault&)> abort_;
  std::function<void()> advance_;
  Counts counts_;
  int rank_ = 0;
  int size_ = 1;
  int host_ = 0;  ///< the lowest rank on this host
  int rank_on_host_ = 0;
  int ranks_on_host_ = 1;
  int launched_ranks_ = 1;
  int place_on_host_ = 0;
  bool failure_sent_ = false;
};

}  // namespace rankfold::comm
