#include "comm/transport.hpp"

#include "core/buffer.hpp"

namespace rankfold::comm {

void Transport::merge(std::byte* state, Index bytes, const Merge& how) {
  if (world_.size() == 1 || bytes == 0) return;
  connect();
  // What can fail on one rank comes before the meeting, and the transport's deadline times only what follows it.
  const auto* combine = std::get_if<Combine>(&how);
  Buffer<std::byte> incoming(device_, combine && world_.rank() % 2 == 0 ? bytes : 0);
  device_.synchronize();
  world_.meet();
  if (!combine) {
    return all_reduce(reinterpret_cast<std::int64_t*>(state), bytes / Index{sizeof(std::int64_t)},
                      std::get<Reduction>(how));
  }

  // Up a binomial tree to rank 0.
  for (int distance = 1; distance < world_.size(); distance *= 2) {
    if (world_.rank() & distance) {
      send(state, bytes, world_.rank() - distance);
      break;
    }
    if (world_.rank() + distance < world_.size()) {
      receive(incoming.data(), bytes, world_.rank() + distance);
      (*combine)(state, incoming.data());
    }
  }
  broadcast_from_leader(state, bytes);
}

#if !RANKFOLD_WITH_NCCL
std::string why_no_nccl() { return "this build has no NCCL; install its header, nccl.h, and build again"; }

std::unique_ptr<Transport> nccl_transport(World&, const Gpu&) { throw RunError("{}", why_no_nccl()); }
#endif

}  // namespace rankfold::comm
