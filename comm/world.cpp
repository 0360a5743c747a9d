#include "comm/world.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "comm/launch.hpp"
#include "comm/mpi.hpp"
#include "core/stopwatch.hpp"

namespace rankfold::comm {
namespace {

// MPI's counts are ints.
constexpr Index most_bytes_at_once = 16 * mebibyte;
// No exchange has so many messages.
constexpr int values_tag = 32767;
constexpr int failure_tag = 1;
constexpr Index all_is_well = std::numeric_limits<Index>::max();

/// The least of these wins a barrier: any failure before a stop, and then the lowest rank.
Index precedence(const Error& error, int rank) { return Index{error.status() == Status::stopped} << 32 | rank; }

template <class Values>
void broadcast_from(int sender, Values& values, MPI_Comm communicator) {
  int count = static_cast<int>(values.size());
  check_mpi(MPI_Bcast(&count, 1, MPI_INT, sender, communicator));
  values.resize(count);
  check_mpi(MPI_Bcast(values.data(), count * static_cast<int>(sizeof(values[0])), MPI_BYTE, sender, communicator));
}

SharedError broadcast_error(const Fault* own, int sender, MPI_Comm communicator) {
  std::string message = own ? static_cast<char>(own->status()) + own->message() : "";
  broadcast_from(sender, message, communicator);
  return {static_cast<Status>(message.front()), message.substr(1)};
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

World::World() = default;

World::World(Communicator borrowed, std::function<void(const Fault&)> abort) : abort_(std::move(abort)) {
  require_usable_mpi();
  MPI_Comm communicator = MPI_Comm_f2c(borrowed.handle);
  int is_inter = 0;
  if (communicator != MPI_COMM_NULL) check_mpi(MPI_Comm_test_inter(communicator, &is_inter));
  if (communicator == MPI_COMM_NULL || is_inter) throw InputError("the communicator is null, or joins two groups");
  mpi_ = std::make_unique<Mpi>(communicator);
  MPI_Comm_rank(mpi_->control, &rank_);
  MPI_Comm_size(mpi_->control, &size_);
  MPI_Comm host = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(mpi_->control, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host));
  MPI_Comm_rank(host, &rank_on_host_);
  MPI_Comm_size(host, &ranks_on_host_);
  host_ = rank_;
  check_mpi(MPI_Bcast(&host_, 1, MPI_INT, 0, host));
  MPI_Comm_free(&host);
  MPI_Comm_size(MPI_COMM_WORLD, &launched_ranks_);
  // A part cannot ask the other ranks. Without the launcher's word, a host's ranks are taken to follow each other.
  int launched_rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &launched_rank);
  place_on_host_ = size_ < launched_ranks_ ? local_rank().value_or(launched_rank) : rank_on_host_;
}

World::~World() = default;

void World::together(const std::function<void()>& work, const std::function<void()>& while_waiting) {
  if (size_ > 1) require_usable_mpi();
  try {
    work();
  } catch (const SharedError&) {
    throw;
  } catch (...) {
    Fault own = current_fault();
    if (size_ == 1) throw SharedError(own.status(), own.message());
    // Rank 0 did not fail, so the cause may be particular to this host, or to what this rank was given.
    if (!leads() && (spans_hosts() || !abort_) && own.status() != Status::stopped) {
      own = Fault(own.status(), fmt::format("{} (rank {} on {})", own.message(), rank_, host_name()));
    }
    hold_barrier(&own);
  }
  if (size_ > 1) hold_barrier(nullptr, while_waiting);
}

bool World::has_failure_message() {
  if (advance_) advance_();
  if (size_ == 1 || failure_sent_) return failure_sent_;
  int waiting = 0;
  check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, failure_tag, mpi_->control, &waiting, MPI_STATUS_IGNORE));
  if (waiting) send_failure();
  return failure_sent_;
}

// Each rank passes the failure message once to the ranks 1, 2, 4... after it. So it reaches all in log2(size) steps,
// and each knows just which messages to collect afterwards.
void World::send_failure() {
  if (std::exchange(failure_sent_, true)) return;
  for (int distance = 1; distance < size_; distance *= 2) {
    MPI_Isend(nullptr, 0, MPI_BYTE, (rank_ + distance) % size_, failure_tag, mpi_->control,
              &mpi_->failures_sent.emplace_back());
  }
}

void World::clear_failures() {
  send_failure();
  for (int distance = 1; distance < size_; distance *= 2) {
    MPI_Recv(nullptr, 0, MPI_BYTE, (rank_ - distance + size_) % size_, failure_tag, mpi_->control, MPI_STATUS_IGNORE);
  }
  MPI_Waitall(static_cast<int>(mpi_->failures_sent.size()), mpi_->failures_sent.data(), MPI_STATUSES_IGNORE);
  mpi_->failures_sent.clear();
  failure_sent_ = false;
}

Index World::hold_barrier(const Fault* own, const std::function<void()>& while_waiting, Index value) {
  if (own) send_failure();
  ++counts_.waits;
  std::array<Index, 2> least{own ? precedence(*own, rank_) : all_is_well, value};
  const Index& winner = least[0];
  MPI_Request barrier = MPI_REQUEST_NULL;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, least.data(), 2, MPI_INT64_T, MPI_MIN, mpi_->control, &barrier));

  // Higher ranks wait longer, so that when many have failed only one speaks.
  const bool failed = own && own->status() != Status::stopped;
  const double patience = patience_seconds() + 2 * std::bit_width(static_cast<unsigned>(rank_));
  const Stopwatch waiting;
  std::exception_ptr interruption;
  for (int complete = 0; check_mpi(MPI_Test(&barrier, &complete, MPI_STATUS_IGNORE)), !complete;) {
    if (failed && abort_ && waiting.seconds() > patience) abort_(*own);
    try {
      if (while_waiting && !interruption) while_waiting();
    } catch (...) {  // the barrier cannot be left, so this goes to the next
      interruption = std::current_exception();
    }
    has_failure_message();  // to pass it on
    pause_after(waiting.seconds());
  }
  if (winner == all_is_well && interruption) std::rethrow_exception(interruption);
  if (winner == all_is_well) return least[1];
  clear_failures();
  throw broadcast_error(own, static_cast<int>(winner & 0xffffffff), mpi_->control);
}

void World::barrier() {
  if (size_ > 1) hold_barrier(nullptr);
}

Index World::least(Index value) { return size_ > 1 ? hold_barrier(nullptr, {}, value) : value; }

std::vector<Index> World::sum(std::vector<Index> values) {
  if (size_ == 1) return values;
  barrier();
  counts_.received += std::ssize(values) * Index{sizeof(Index)};
  check_mpi(
      MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_SUM, mpi_->data));
  return values;
}

std::vector<Index> World::all_to_all(std::vector<Index> values) {
  if (size_ == 1) return values;
  barrier();
  counts_.received += (size_ - 1) * Index{sizeof(Index)};
  std::vector<Index> received(size_);
  check_mpi(MPI_Alltoall(values.data(), 1, MPI_INT64_T, received.data(), 1, MPI_INT64_T, mpi_->data));
  return received;
}

void World::all_to_all(const void* sent, const std::vector<Index>& bytes, void* received,
                       const std::vector<Index>& coming) {
  if (size_ == 1) {
    std::copy_n(static_cast<const char*>(sent), bytes.front(), static_cast<char*>(received));
    return;
  }
  barrier();
  std::vector<MPI_Request> requests;
  const auto post = [&](const auto& start, auto* data, const std::vector<Index>& lengths) {
    for (int peer = 0; peer < size_; data += lengths[peer++]) {
      for (Index done = 0; done < lengths[peer]; done += most_bytes_at_once) {
        const auto count = static_cast<int>(std::min(lengths[peer] - done, most_bytes_at_once));
        check_mpi(start(data + done, count, MPI_BYTE, peer, values_tag, mpi_->data, &requests.emplace_back()));
      }
    }
  };
  post(MPI_Irecv, static_cast<char*>(received), coming);
  post(MPI_Isend, static_cast<const char*>(sent), bytes);
  check_mpi(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  counts_.received += std::reduce(coming.begin(), coming.end()) - coming[rank_];
}

void World::relay(std::span<std::byte> bytes, const std::function<void()>& step) {
  if (size_ == 1) return step();
  barrier();
  const int count = static_cast<int>(bytes.size());
  if (rank_ > 0)
    check_mpi(MPI_Recv(bytes.data(), count, MPI_BYTE, rank_ - 1, values_tag, mpi_->data, MPI_STATUS_IGNORE));
  step();
  if (rank_ + 1 < size_) check_mpi(MPI_Send(bytes.data(), count, MPI_BYTE, rank_ + 1, values_tag, mpi_->data));
  check_mpi(MPI_Bcast(bytes.data(), count, MPI_BYTE, size_ - 1, mpi_->data));
  counts_.received += Index{2} * count;
  counts_.waits += 2;
}

std::vector<Index> World::broadcast(std::vector<Index> values) {
  barrier();
  if (size_ > 1) broadcast_from(0, values, mpi_->data);
  return values;
}

std::string World::broadcast_text(std::string text) {
  barrier();
  if (size_ > 1) broadcast_from(0, text, mpi_->data);
  return text;
}

std::vector<std::string> World::gather(const std::string& text) {
  if (size_ == 1) return {text};
  barrier();
  const Index length = std::ssize(text), step = most_bytes_at_once / size_;
  std::vector<Index> lengths(size_);
  check_mpi(MPI_Allgather(&length, 1, MPI_INT64_T, lengths.data(), 1, MPI_INT64_T, mpi_->data));
  std::vector<std::string> texts(size_);
  for (Index done = 0; done < std::ranges::max(lengths); done += step) {
    std::vector<int> counts(size_), starts(size_ + 1);
    for (int rank = 0; rank < size_; ++rank)
      counts[rank] = static_cast<int>(std::clamp<Index>(lengths[rank] - done, 0, step));
    std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
    std::string joined(starts.back(), '\0');
    check_mpi(MPI_Allgatherv(text.data() + std::min(done, length), counts[rank_], MPI_CHAR, joined.data(),
                             counts.data(), starts.data(), MPI_CHAR, mpi_->data));
    for (int rank = 0; rank < size_; ++rank) texts[rank].append(joined, starts[rank], counts[rank]);
  }
  return texts;
}

std::vector<std::string> World::gather_on_host(const std::string& text) {
  const std::string host = fmt::format("{}:", host_);
  std::vector<std::string> texts;
  for (const std::string& tagged : gather(host + text)) {
    if (tagged.starts_with(host)) texts.push_back(tagged.substr(host.size()));
  }
  return texts;
}

}  // namespace rankfold::comm
