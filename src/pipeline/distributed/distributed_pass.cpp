#include "pipeline/distributed/distributed_pass.hpp"

#include <algorithm>

#include "io/arrays/memory.hpp"
#include "pipeline/transfers.hpp"

namespace rankfold {
namespace {

/// The same on every rank, since both ends cut a part alike. Two of them fit in the overdraft.
constexpr Index staging_bytes = Runtime::overdraft / 2;

using Route = std::function<Rectangle(int sender, int receiver)>;

/// One direction of a round: a piece for each peer, packed in device memory.
struct Staged {
  std::vector<Rectangle> pieces;
  Buffer<std::byte> memory;
  std::vector<comm::Message> messages;

  Staged(const Device& device, const std::vector<std::vector<Rectangle>>& by_peer, std::size_t round, Index width) {
    Scratch room;
    for (const std::vector<Rectangle>& all : by_peer) {
      pieces.push_back(round < all.size() ? all[round] : Rectangle{});
      room.take<std::byte>(pieces.back().size() * width);
    }
    memory = {device, room.used()};
    room = Scratch(memory);
    for (int peer = 0; peer < std::ssize(pieces); ++peer)
      messages.push_back({room.take<std::byte>(pieces[peer].size() * width), pieces[peer].size() * width, peer});
  }
};

/// Collective. Moves `route(sender, receiver)` from the one's source to the other's sink, for every pair of ranks.
void move_parts(Runtime& runtime, const io::Source& from, io::Sink& to, const Route& route) {
  comm::World& world = runtime.world();
  const Index width = size_of(from.dtype());
  std::vector<Rectangle> outgoing, incoming;
  for (int peer = 0; peer < world.size(); ++peer) {
    outgoing.push_back(route(world.rank(), peer));
    incoming.push_back(route(peer, world.rank()));
  }
  const auto peers_in = [](const std::vector<Rectangle>& parts) {
    return std::ranges::count_if(parts, [](const Rectangle& part) { return part.size() > 0; });
  };
  const Index most_peers = -world.least(-std::max(peers_in(outgoing), peers_in(incoming)));
  if (most_peers == 0) return;

  std::size_t longest = 0;
  const auto cut_each = [&](const std::vector<Rectangle>& parts) {
    std::vector<std::vector<Rectangle>> pieces;
    for (const Rectangle& part : parts)
      longest = std::max(longest, pieces.emplace_back(cut(part, ceil_div(staging_bytes, most_peers * width))).size());
    return pieces;
  };
  const auto sent = cut_each(outgoing), received = cut_each(incoming);
  const Index rounds = -world.least(-static_cast<Index>(longest));
  for (Index round = 0; round < rounds; ++round) {
    const Staged out(runtime.device(), sent, round, width), in(runtime.device(), received, round, width);
    for (const comm::Message& message : out.messages) {
      if (message.bytes > 0) read_now(runtime, from, out.pieces[message.peer], message.data);
    }
    runtime.transport(comm::Traffic::exchange).start({out.messages, in.messages}).wait();
    for (const comm::Message& message : in.messages) {
      if (message.bytes > 0) write_now(runtime, to, in.pieces[message.peer], message.data);
    }
  }
}

/// Room for `part` of an array, on the GPU if that is where the array is.
std::shared_ptr<io::Sink> room_for(const io::Array& array, const Rectangle& part) {
  return std::make_shared<io::MemorySink>(
      array.name(), array.dtype(), array.shape(),
      io::allocate_memory(part, array.dtype(), array.memory() ? array.memory()->gpu : nullptr));
}

std::shared_ptr<const io::Source> contents_of(const io::Sink& sink) {
  return std::make_shared<io::MemorySource>(sink.name(), sink.dtype(), sink.shape(),
                                            sink.memory() ? *sink.memory() : io::Memory{});
}

bool holds(const io::Array& array, int rank, const Rectangle& part) {
  return part.within(array.reach_of(rank)).size() == part.size();
}

/// Whether every rank is to hold all of it.
bool is_replicated(const io::Array& array) {
  return array.is_distributed() && array.shares().front() == array.shares().back();
}

/// The first row of the pass that starts at or after `element` of the array.
Index first_row_from(Index element, const Slicing& slicing, Index rows) {
  Range candidates{0, rows};
  while (!candidates.empty()) {
    const Index row = candidates.begin + candidates.size() / 2;
    slicing.part({row, row + 1}).first < element ? candidates.begin = row + 1 : candidates.end = row;
  }
  return candidates.begin;
}

std::vector<Range> rows_by_rank(const Pass& pass, int ranks) {
  if (!pass.shares.empty()) return pass.shares;
  std::vector<Range> rows(ranks);
  const auto follow = [&](const io::Array& array, const Slicing& slicing) {
    if (!array.is_distributed() || is_replicated(array) || !slicing.along_rows) return false;
    for (int rank = 0; rank < ranks; ++rank) {
      rows[rank] = {rank == 0 ? 0 : rows[rank - 1].end,
                    rank == ranks - 1 ? pass.rows : first_row_from(array.reach_of(rank).end, slicing, pass.rows)};
    }
    return true;
  };
  for (const PassInput& input : pass.inputs) {
    if (follow(*input.source, input.slicing)) return rows;
  }
  for (const PassOutput& output : pass.outputs) {
    if (follow(*output.sink, output.slicing)) return rows;
  }
  return balanced_parts(pass.rows, ranks);
}

}  // namespace

std::shared_ptr<const io::Source> fetch(Runtime& runtime, const io::Source& source,
                                        const std::vector<Rectangle>& wanted) {
  const std::shared_ptr<io::Sink> copy = room_for(source, wanted[runtime.world().rank()]);
  move_parts(runtime, source, *copy,
             [&](int sender, int receiver) { return wanted[receiver].within(source.reach_of(sender)); });
  return contents_of(*copy);
}

bool DistributedPass::is_needed(const Pass& pass) {
  return std::ranges::any_of(pass.inputs, [](const PassInput& input) { return input.source->is_distributed(); }) ||
         std::ranges::any_of(pass.outputs, [](const PassOutput& output) { return output.sink->is_distributed(); });
}

DistributedPass::DistributedPass(Runtime& runtime, const Pass& pass)
    : runtime_(runtime), local_(pass), rows_(rows_by_rank(pass, runtime.world().size())) {
  for (PassInput& input : local_.inputs) redirect(input);
  for (PassOutput& output : local_.outputs) redirect(output);
}

std::vector<Rectangle> DistributedPass::parts_of(const Slicing& slicing) const {
  std::vector<Rectangle> parts;
  parts.reserve(rows_.size());
  for (const Range rows : rows_) parts.push_back(rows.empty() ? Rectangle{} : slicing.part(rows));
  return parts;
}

void DistributedPass::redirect(PassInput& input) {
  if (!input.source->is_distributed()) return;
  std::vector<Rectangle> wanted = parts_of(input.slicing);
  for (int rank = 0; rank < std::ssize(wanted); ++rank) {
    if (holds(*input.source, rank, wanted[rank])) wanted[rank] = {};
  }
  if (std::ranges::all_of(wanted, [](const Rectangle& part) { return part.size() == 0; })) return;
  fetched_.push_back(fetch(runtime_, *input.source, wanted));
  if (wanted[runtime_.world().rank()].size() > 0) input.source = fetched_.back().get();
}

void DistributedPass::redirect(PassOutput& output) {
  io::Sink& sink = *output.sink;
  if (!sink.is_distributed()) return;
  Delivery delivery{&sink, parts_of(output.slicing)};
  // What others need too must be somewhere that it can be read back from.
  const bool keeps = sink.memory() || !is_replicated(sink);
  for (int rank = 0; rank < std::ssize(rows_); ++rank)
    delivery.direct.push_back(keeps && holds(sink, rank, delivery.made[rank]));
  if (!is_replicated(sink) && std::ranges::count(delivery.direct, false) == 0) return;

  runtime_.transport(comm::Traffic::exchange);  // a fault in it should show before the work
  const int rank = runtime_.world().rank();
  if (!delivery.direct[rank]) {
    delivery.waiting = room_for(sink, delivery.made[rank]);
    output.sink = delivery.waiting.get();
  }
  deliveries_.push_back(std::move(delivery));
}

void DistributedPass::deliver() {
  for (const Delivery& delivery : deliveries_) {
    const auto made = contents_of(delivery.waiting ? *delivery.waiting : *delivery.sink);
    move_parts(runtime_, *made, *delivery.sink, [&](int sender, int receiver) {
      const bool in_place = sender == receiver && delivery.direct[sender];
      return in_place ? Rectangle{} : delivery.made[sender].within(delivery.sink->reach_of(receiver));
    });
  }
}

}  // namespace rankfold
