#include "algorithms/distributor.hpp"

#include <numeric>

namespace rankfold::algorithms {

Distributor::Distributor(Job& job, tree::Routes routes)
    : job_(job),
      routes_(std::move(routes)),
      received_from_(job.world().all_to_all(routes_.counts)),
      most_(-job.world().least(-std::max(sent(), received()))) {}

Index Distributor::sent() const { return std::reduce(sent_to().begin(), sent_to().end()); }

Index Distributor::received() const { return std::reduce(received_from_.begin(), received_from_.end()); }

void Distributor::in_rounds(Index capacity, const std::function<void(const Distributor&)>& take) const {
  const Index rounds = ceil_div(most_, capacity);
  if (rounds == 1) return take(*this);
  for (Index round = 0; round < rounds; ++round) {
    // Each pair of ranks has its odd rows in other rounds.
    const auto part = [&](Index rows, int peer) {
      return balanced_part(rows, rounds, (round + peer + job_.rank()) % rounds);
    };
    tree::Routes routes;
    std::vector<Index> coming;
    for (int peer = 0; peer < job_.ranks(); ++peer) {
      routes.counts.push_back(part(sent_to()[peer], peer).size());
      coming.push_back(part(received_from_[peer], peer).size());
    }
    routes.items = {job_.device(), std::reduce(routes.counts.begin(), routes.counts.end())};
    const tree::Place* from = items().data();
    tree::Place* to = routes.items.data();
    for (int peer = 0; peer < job_.ranks(); from += sent_to()[peer], to += routes.counts[peer], ++peer) {
      const Range own = part(sent_to()[peer], peer);
      if (!own.empty()) job_.device().copy(to, from + own.begin, own.size() * Index{sizeof(tree::Place)});
    }
    take({job_, std::move(routes), std::move(coming), ceil_div(most_, rounds)});
  }
}

void Distributor::move(const std::vector<Column>& columns, const std::vector<Index>& outgoing,
                       const std::vector<Index>& incoming) const {
  const auto add = [](std::vector<comm::Message>& messages, const void* rows, Index row_bytes,
                      const std::vector<Index>& counts) {
    auto* next = static_cast<std::byte*>(const_cast<void*>(rows));
    for (int peer = 0; peer < std::ssize(counts); next += counts[peer++] * row_bytes) {
      if (counts[peer] > 0) messages.push_back({next, counts[peer] * row_bytes, peer});
    }
  };
  comm::Messages messages;
  for (const Column& column : columns) {
    add(messages.outgoing, column.from, column.row_bytes, outgoing);
    add(messages.incoming, column.to, column.row_bytes, incoming);
  }
  job_.exchange(std::move(messages));
}

void Distributor::move_words(const void* from, void* to, Index row_bytes, bool packs) const {
  const Index width = row_bytes / Index{sizeof(Index)};
  take_steps(job_, sent() * width,
             tree::MoveWords{items().data(), width, static_cast<const Index*>(from), static_cast<Index*>(to), packs});
}

void Distributor::return_to_items(const void* answers, void* by_item, Index row_bytes) const {
  Buffer<std::byte> returned(job_.device(), sent() * row_bytes);
  send_back({{answers, returned.data(), row_bytes}});
  move_words(returned.data(), by_item, row_bytes, false);
}

}  // namespace rankfold::algorithms
