#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

/// What a pass finds in each block of each signal, for sums whose order is that of time. The pass leaves `per_block`
/// records for each in scratch space, and a second one takes them signal by signal.
template <class Record>
class BlockRecords {
 public:
  BlockRecords(Job& job, const ScratchPlace& place, Index blocks, Index signals, Index per_block)
      : job_(job),
        blocks_(blocks),
        signals_(signals),
        per_block_(per_block),
        array_(job.scratch().array(place, DType::int64, {blocks, signals * words()})) {}

  Index per_block() const { return per_block_; }
  PassOutput output() { return {&array_->sink(), by_rows(signals_ * words())}; }
  /// A tile's records, as zeros.
  Record* cleared(std::byte* output) const {
    job_.device().set_bytes(output, 0, signals_ * per_block_ * Index{sizeof(Record)});
    return reinterpret_cast<Record*>(output);
  }

  /// Collective. `combine(records, results)` makes `per_signal` results from one signal's records, block after block.
  template <class Result, class Combine>
  std::vector<Result> reduce(Index per_signal, const Combine& combine) {
    const Device& device = job_.device();
    constexpr Index result_words = sizeof(Result) / sizeof(std::int64_t);
    // Each result is written by one rank, and is zero on the others.
    auto fold = Buffer<std::int64_t>::zeros(device, signals_ * per_signal * result_words);
    const auto part = [&](Range rows) {
      return Rectangle{rows.begin * words(), blocks_, rows.size() * words(), signals_ * words()};
    };
    const auto compute = [&](const Tile& tile) {
      const std::vector<Record> all = device.fetch(tile.input<Record>(0), blocks_ * tile.rows.size() * per_block_);
      std::vector<Record> own(blocks_ * per_block_);
      std::vector<Result> results(tile.rows.size() * per_signal);
      for (Index signal = 0; signal < tile.rows.size(); ++signal) {
        for (Index block = 0; block < blocks_; ++block) {
          std::copy_n(&all[(block * tile.rows.size() + signal) * per_block_], per_block_, &own[block * per_block_]);
        }
        combine(std::span<const Record>(own), &results[signal * per_signal]);
      }
      device.upload(fold.data() + tile.rows.begin * per_signal * result_words, results.data(),
                    std::ssize(results) * Index{sizeof(Result)});
    };
    array_->seal();
    job_.run({.name = "adding up",
              .rows = signals_,
              .inputs = {{&array_->source(), {blocks_ * words(), part}}},
              .folds = {{fold, comm::Reduction::sum}},
              .compute = compute,
              .work_per_row = 0});
    std::vector<Result> results(signals_ * per_signal);
    device.download(results.data(), fold.data(), fold.bytes());
    return results;
  }

  /// Collective. The same, where `take(block, records, states)` adds one block to a signal's `per_signal` states, and
  /// `finish` makes a result of each. With more ranks than signals, the states travel and the records stay.
  template <class State, class Take, class Finish = std::identity>
  auto reduce_in_order(Index per_signal, const Take& take, const Finish& finish = {}) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Finish, State&>>;
    const io::Source& source = array_->source();
    if (!source.is_distributed() || signals_ >= job_.ranks()) {
      return reduce<Result>(per_signal, [&](std::span<const Record> all, Result* results) {
        std::vector<State> states(per_signal);
        for (Index block = 0; block < blocks_; ++block)
          take(block, all.subspan(block * per_block_, per_block_), states.data());
        std::ranges::transform(states, results, finish);
      });
    }
    const Range own = source.shares()[job_.rank()];
    const Resident held = job_.load(source, Rectangle::of(source.elements_of(own)));
    const std::vector<Record> all =
        job_.device().fetch(reinterpret_cast<const Record*>(held.data), own.size() * signals_ * per_block_);
    std::vector<State> states(signals_ * per_signal);
    job_.world().relay(std::as_writable_bytes(std::span(states)), [&] {
      for (Index i = 0; i < own.size() * signals_; ++i)
        take(own.begin + i / signals_, std::span(all).subspan(i * per_block_, per_block_),
             &states[i % signals_ * per_signal]);
    });
    std::vector<Result> results(states.size());
    std::ranges::transform(states, results.begin(), finish);
    return results;
  }

  /// Collective. For records that `append` to each other.
  std::vector<Record> appended() {
    return reduce_in_order<Record>(1, [](Index, std::span<const Record> records, Record* whole) {
      for (const Record& record : records) whole->append(record);
    });
  }

 private:
  Index words() const { return per_block_ * Index{sizeof(Record) / sizeof(std::int64_t)}; }

  Job& job_;
  Index blocks_;
  Index signals_;
  Index per_block_;
  std::unique_ptr<SpillArray> array_;
};

}  // namespace rankfold::algorithms
