#include "comm/transport.hpp"

#include "core/buffer.hpp"
#include "core/profiler_range.hpp"

namespace rankfold::comm {

// What can fail on one rank comes before the barrier, and the transport's deadline times only what follows it.
void Transport::barrier() {
  connect();
  device_.synchronize();
  world_.barrier();
}

void Transport::exchange(const Message& outgoing, const Message& incoming) {
  const ProfilerRange range("exchange");
  if (incoming.peer != world_.rank()) received_ += incoming.bytes;
  send_and_receive(outgoing, incoming);
}

void Transport::share_parts(std::byte* data, const std::vector<Range>& parts) {
  for (const Range part : parts) received_ += part.size();
  received_ -= parts[world_.rank()].size();
  all_gather(data, parts);
}

void Transport::merge(std::byte* state, Index bytes, const Merge& how) {
  const ProfilerRange range("merge");
  if (world_.size() == 1 || bytes == 0) return;
  const auto* combine = std::get_if<Combine>(&how);
  Buffer<std::byte> incoming(device_, combine && world_.rank() % 2 == 0 ? bytes : 0);
  barrier();
  if (!combine) {
    received_ += bytes;
    return all_reduce(reinterpret_cast<std::int64_t*>(state), bytes / Index{sizeof(std::int64_t)},
                      std::get<Reduction>(how));
  }

  // Up a binomial tree to rank 0.
  for (int distance = 1; distance < world_.size(); distance *= 2) {
    if (world_.rank() & distance) {
      exchange({state, bytes, world_.rank() - distance}, {});
      break;
    }
    if (world_.rank() + distance < world_.size()) {
      exchange({}, {incoming.data(), bytes, world_.rank() + distance});
      (*combine)(state, incoming.data());
    }
  }
  std::vector<Range> parts(world_.size(), {bytes, bytes});
  parts.front().begin = 0;
  share_parts(state, parts);
}

void Transport::gather(std::byte* data, const std::vector<Range>& parts) {
  const ProfilerRange range("gather");
  if (world_.size() == 1) return;
  barrier();
  share_parts(data, parts);
}

void Transport::rehearse(Traffic traffic) {
  const int ranks = world_.size();
  auto words = Buffer<std::int64_t>::zeros(device_, ranks);
  auto* data = reinterpret_cast<std::byte*>(words.data());
  if (traffic == Traffic::reduction) return merge(data, words.bytes(), Reduction::sum);
  if (traffic == Traffic::tree) return merge(data, words.bytes(), Combine([](std::byte*, const std::byte*) {}));
  if (traffic == Traffic::gathering) {
    std::vector<Range> parts(ranks);
    for (int rank = 0; rank < ranks; ++rank) parts[rank] = balanced_part(words.bytes(), ranks, rank);
    return gather(data, parts);
  }
  barrier();
  exchange({data, 1, (world_.rank() + 1) % ranks}, {data + 1, 1, (world_.rank() + ranks - 1) % ranks});
}

#if !RANKFOLD_WITH_NCCL
std::string why_no_nccl() { return "this build has no NCCL; install its header, nccl.h, and build again"; }

std::unique_ptr<Transport> nccl_transport(World&, const Gpu&) { throw RunError("{}", why_no_nccl()); }
#endif

}  // namespace rankfold::comm
