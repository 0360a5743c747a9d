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
void broadcast_from(int sender, Values& values, const MpiGroup& group) {
  int count = static_cast<int>(values.size());
  group.broadcast(&count, sizeof(count), sender);
  values.resize(count);
  group.broadcast(values.data(), count * static_cast<int>(sizeof(values[0])), sender);
}

SharedError broadcast_error(const Fault* own, int sender, const MpiGroup& group) {
  std::string message = own ? static_cast<char>(own->status()) + own->message() : "";
  broadcast_from(sender, message, group);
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
  const MpiGroup given(MpiLibrary::get().from_fortran(borrowed.handle)), all = MpiGroup::of_all_ranks();
  if (!given.is_plain()) throw InputError("the communicator is null, or joins two groups");
  mpi_ = std::make_unique<Mpi>(given);
  rank_ = host_ = given.rank();
  size_ = given.size();
  MpiGroup host = mpi_->control.on_this_host();
  rank_on_host_ = host.rank();
  ranks_on_host_ = host.size();
  host.broadcast(&host_, sizeof(host_), 0);
  host.free();
  launched_ranks_ = all.size();
  // A part cannot ask the other ranks. Without the launcher's word, a host's ranks are taken to follow each other.
  place_on_host_ = size_ < launched_ranks_ ? local_rank().value_or(all.rank()) : rank_on_host_;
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
  if (mpi_->control.has_message(failure_tag)) send_failure();
  return failure_sent_;
}

// Each rank passes the failure message once to the ranks 1, 2, 4... after it. So it reaches all in log2(size) steps,
// and each knows just which messages to collect afterwards.
void World::send_failure() {
  if (std::exchange(failure_sent_, true)) return;
  for (int distance = 1; distance < size_; distance *= 2) {
    mpi_->failures_sent.push_back(mpi_->control.send(nullptr, 0, (rank_ + distance) % size_, failure_tag));
  }
}

void World::clear_failures() {
  send_failure();
  for (int distance = 1; distance < size_; distance *= 2) {
    mpi_->control.receive(nullptr, 0, (rank_ - distance + size_) % size_, failure_tag).wait();
  }
  for (MpiRequest& sent : mpi_->failures_sent) sent.wait();
  mpi_->failures_sent.clear();
  failure_sent_ = false;
}

Index World::hold_barrier(const Fault* own, const std::function<void()>& while_waiting, Index value) {
  if (own) send_failure();
  ++counts_.waits;
  std::array<Index, 2> least{own ? precedence(*own, rank_) : all_is_well, value};
  const Index& winner = least[0];
  MpiRequest barrier = mpi_->control.start_minimum(least.data(), 2);

  // Higher ranks wait longer, so that when many have failed only one speaks.
  const bool failed = own && own->status() != Status::stopped;
  const double patience = patience_seconds() + 2 * std::bit_width(static_cast<unsigned>(rank_));
  const Stopwatch waiting;
  std::exception_ptr interruption;
  while (!barrier.has_ended()) {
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
  mpi_->data.all_reduce(values.data(), static_cast<int>(values.size()), Reduction::sum);
  return values;
}

std::vector<Index> World::all_to_all(std::vector<Index> values) {
  if (size_ == 1) return values;
  barrier();
  counts_.received += (size_ - 1) * Index{sizeof(Index)};
  std::vector<Index> received(size_);
  mpi_->data.all_to_all(values.data(), received.data());
  return received;
}

void World::all_to_all(const void* sent, const std::vector<Index>& bytes, void* received,
                       const std::vector<Index>& coming) {
  if (size_ == 1) {
    std::copy_n(static_cast<const char*>(sent), bytes.front(), static_cast<char*>(received));
    return;
  }
  barrier();
  std::vector<MpiRequest> requests;
  const auto post = [&](const auto& start, auto* data, const std::vector<Index>& lengths) {
    for (int peer = 0; peer < size_; data += lengths[peer++]) {
      for (Index done = 0; done < lengths[peer]; done += most_bytes_at_once) {
        const auto count = static_cast<int>(std::min(lengths[peer] - done, most_bytes_at_once));
        requests.push_back((mpi_->data.*start)(data + done, count, peer, values_tag));
      }
    }
  };
  post(&MpiGroup::receive, static_cast<char*>(received), coming);
  post(&MpiGroup::send, static_cast<const char*>(sent), bytes);
  for (MpiRequest& request : requests) request.wait();
  counts_.received += std::reduce(coming.begin(), coming.end()) - coming[rank_];
}

void World::relay(std::span<std::byte> bytes, const std::function<void()>& step) {
  if (size_ == 1) return step();
  barrier();
  const int count = static_cast<int>(bytes.size());
  if (rank_ > 0) mpi_->data.receive(bytes.data(), count, rank_ - 1, values_tag).wait();
  step();
  if (rank_ + 1 < size_) mpi_->data.send(bytes.data(), count, rank_ + 1, values_tag).wait();
  mpi_->data.broadcast(bytes.data(), count, size_ - 1);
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
  mpi_->data.all_gather(length, lengths.data());
  std::vector<std::string> texts(size_);
  for (Index done = 0; done < std::ranges::max(lengths); done += step) {
    std::vector<int> counts(size_), starts(size_ + 1);
    for (int rank = 0; rank < size_; ++rank)
      counts[rank] = static_cast<int>(std::clamp<Index>(lengths[rank] - done, 0, step));
    std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
    std::string joined(starts.back(), '\0');
    mpi_->data.all_gather(text.data() + std::min(done, length), joined.data(), counts, starts);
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
