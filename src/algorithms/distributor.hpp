#pragma once

// Sending rows to the ranks that are to work on them, and bringing back what comes of it.
//
// Method: the distributor of ArborX. Ours: rounds, so that a rank that all others turn to stays within its memory.

#include <functional>
#include <vector>

#include "kernels/tree/routing.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Every function that takes or returns rows is collective. Rows are in device memory, packed and in rank order.
class Distributor {
 public:
  /// An array that has a row for each one sent or received.
  struct Column {
    const void* from;
    void* to;
    Index row_bytes;
  };

  /// Collective. The routes need no items if the rows are packed already.
  Distributor(Job& job, tree::Routes routes);
  /// Collective.
  template <class Router>
  static Distributor of(Job& job, const Router& router) {
    return {job, dispatch(job.device(), [&](const auto& on) { return tree::route(on, router, job.ranks()); })};
  }

  const Buffer<tree::Place>& items() const { return routes_.items; }
  const std::vector<Index>& sent_to() const { return routes_.counts; }
  const std::vector<Index>& received_from() const { return received_from_; }
  Index sent() const;
  Index received() const;
  /// The most that any rank sends or receives.
  Index most() const { return most_; }

  /// Collective. Gives `take` parts in which no rank sends or receives much more than `capacity`; none, if nothing
  /// moves.
  void in_rounds(Index capacity, const std::function<void(const Distributor&)>& take) const;

  void send(const std::vector<Column>& columns) const { move(columns, sent_to(), received_from_); }
  void send_back(const std::vector<Column>& columns) const { move(columns, received_from_, sent_to()); }

  /// Sends the items' rows of an array. A row is a multiple of 8 bytes, here and below.
  template <class Row>
  Buffer<Row> send_items(const Row* by_item) const {
    Buffer<Row> packed(job_.device(), sent()), arrived(job_.device(), received());
    move_words(by_item, packed.data(), sizeof(Row), true);
    send({{packed.data(), arrived.data(), sizeof(Row)}});
    return arrived;
  }
  /// Puts the answers to the rows received in their items' rows. No item may have gone to two ranks.
  void return_to_items(const void* answers, void* by_item, Index row_bytes) const;

 private:
  Distributor(Job& job, tree::Routes routes, std::vector<Index> received_from, Index most)
      : job_(job), routes_(std::move(routes)), received_from_(std::move(received_from)), most_(most) {}

  void move(const std::vector<Column>& columns, const std::vector<Index>& outgoing,
            const std::vector<Index>& incoming) const;
  void move_words(const void* from, void* to, Index row_bytes, bool packs) const;

  Job& job_;
  tree::Routes routes_;
  std::vector<Index> received_from_;
  Index most_;
};

/// A step of core/for_each.hpp, on the job's device.
template <class Step>
void take_steps(const Job& job, Index count, const Step& step) {
  if (count > 0) dispatch(job.device(), [&](const auto& on) { for_each(on, count, step); });
}

}  // namespace rankfold::algorithms
