#include "comm/transport.hpp"

#include <algorithm>
#include <numeric>

#include "core/buffer.hpp"
#include "core/profiler_range.hpp"

namespace rankfold::comm {

Exchange& Exchange::operator=(Exchange&& other) noexcept {
  std::swap(transport_, other.transport_);
  std::swap(number_, other.number_);
  return *this;
}

Exchange::~Exchange() {
  if (transport_ && transport_->started_ == number_ && std::exchange(transport_->is_under_way_, false))
    transport_->abandon();
}

void Exchange::wait() {
  if (transport_ && transport_->started_ == number_) transport_->finish();
  transport_ = nullptr;
}

void Transport::finish() {
  if (!std::exchange(is_under_way_, false)) return;
  const ProfilerRange range("waiting for an exchange");
  ++world_.counts().waits;
  complete();
}

// What can fail on one rank comes before the barrier, and the transport's deadline times only what follows it.
void Transport::prepare() {
  finish();
  device_.synchronize();
  connect();
}

Exchange Transport::start(Messages messages) {
  const ProfilerRange range("exchange");
  finish();
  const auto is_own = [&](const Message& message) { return message.peer == world_.rank(); };
  for (auto* side : {&messages.outgoing, &messages.incoming})
    std::erase_if(*side, [](const Message& message) { return message.bytes == 0; });
  auto to = messages.incoming.begin();
  for (const Message& from : messages.outgoing) {
    if (!is_own(from)) continue;
    to = std::find_if(to, messages.incoming.end(), is_own);
    device_.copy(to++->data, from.data, from.bytes);
  }
  Exchange exchange;
  if (world_.size() == 1) return exchange;
  for (auto* side : {&messages.outgoing, &messages.incoming}) std::erase_if(*side, is_own);

  prepare();
  for (const Message& message : messages.incoming) world_.counts().exchanged += message.bytes;
  post(messages);
  is_under_way_ = true;
  exchange.transport_ = this;
  exchange.number_ = ++started_;
  return exchange;
}

Messages all_gather(std::byte* data, const std::vector<Range>& parts, int rank) {
  Messages messages;
  for (int peer = 0; peer < std::ssize(parts); ++peer) {
    if (peer == rank) continue;
    messages.outgoing.push_back({data + parts[rank].begin, parts[rank].size(), peer});
    messages.incoming.push_back({data + parts[peer].begin, parts[peer].size(), peer});
  }
  return messages;
}

void Transport::merge(std::byte* state, Index bytes, const Merge& how) {
  const ProfilerRange range("merge");
  if (world_.size() == 1 || bytes == 0) return;
  if (const auto* combine = std::get_if<Combine>(&how)) return merge_up_a_tree(state, bytes, *combine);
  if (const auto* scatter = std::get_if<ReduceScatter>(&how)) return reduce_scatter(state, *scatter);
  prepare();
  world_.counts().exchanged += bytes;
  all_reduce(reinterpret_cast<std::int64_t*>(state), bytes / Index{sizeof(std::int64_t)}, std::get<Reduction>(how));
}

// Up a binomial tree to rank 0, and down again.
void Transport::merge_up_a_tree(std::byte* state, Index bytes, const Combine& combine) {
  const int rank = world_.rank();
  Buffer<std::byte> incoming(device_, rank % 2 == 0 ? bytes : 0);
  const auto pass_on = [&](int distance, bool upwards) {
    Messages messages;
    const bool is_parent = rank % (2 * distance) == 0 && rank + distance < world_.size();
    if (is_parent) {
      (upwards ? messages.incoming : messages.outgoing) = {{upwards ? incoming.data() : state, bytes, rank + distance}};
    } else if (rank % (2 * distance) == distance) {
      (upwards ? messages.outgoing : messages.incoming) = {{state, bytes, rank - distance}};
    }
    start(std::move(messages)).wait();
    if (is_parent && upwards) combine(state, incoming.data(), bytes);
  };
  int distance = 1;
  for (; distance < world_.size(); distance *= 2) pass_on(distance, true);
  while (distance /= 2) pass_on(distance, false);
}

void Transport::reduce_scatter(std::byte* state, const ReduceScatter& how) {
  const Range own = how.owners[world_.rank()];
  const Index bytes = own.size() * std::reduce(how.row_bytes.begin(), how.row_bytes.end());
  const Index pitch = round_up(bytes, device_alignment), rows = how.owners.back().end;
  Buffer<std::byte> versions(device_, world_.size() * pitch);
  Messages messages;
  std::vector<std::pair<Message, std::byte*>> results;
  Index earlier = 0;
  for (const Index width : how.row_bytes) {
    for (int peer = 0; peer < world_.size(); ++peer) {
      const Range part = how.owners[peer];
      messages.outgoing.push_back({state + earlier * rows + part.begin * width, part.size() * width, peer});
      messages.incoming.push_back({versions.data() + peer * pitch + earlier * own.size(), own.size() * width, peer});
      if (peer == world_.rank()) results.emplace_back(messages.outgoing.back(), versions.data() + earlier * own.size());
    }
    earlier += width;
  }
  start(std::move(messages)).wait();
  if (own.empty()) return;
  for (int peer = 1; peer < world_.size(); ++peer) how.combine(versions.data(), versions.data() + peer * pitch, bytes);
  for (const auto& [part, merged] : results) device_.copy(part.data, merged, part.bytes);
}

Messages all_gather(std::byte* state, const ReduceScatter& how, int rank) {
  Messages all;
  for (const Index width : how.row_bytes) {
    std::vector<Range> parts;
    parts.reserve(how.owners.size());
    for (const Range rows : how.owners) parts.push_back({rows.begin * width, rows.end * width});
    const Messages table = all_gather(std::exchange(state, state + parts.back().end), parts, rank);
    all.outgoing.insert(all.outgoing.end(), table.outgoing.begin(), table.outgoing.end());
    all.incoming.insert(all.incoming.end(), table.incoming.begin(), table.incoming.end());
  }
  return all;
}

void Transport::rehearse(Traffic traffic) {
  const int ranks = world_.size();
  auto words = Buffer<std::int64_t>::zeros(device_, 2);
  auto* data = reinterpret_cast<std::byte*>(words.data());
  if (traffic == Traffic::reduction) return merge(data, words.bytes(), Reduction::sum);
  start({{{data, 1, (world_.rank() + 1) % ranks}}, {{data + 1, 1, (world_.rank() + ranks - 1) % ranks}}}).wait();
}

#if !RANKFOLD_WITH_NCCL
std::string why_no_nccl() { return "this build has no NCCL; install its header, nccl.h, and build again"; }

std::unique_ptr<Transport> nccl_transport(World&, const Gpu&) { throw RunError("{}", why_no_nccl()); }
#endif

}  // namespace rankfold::comm
