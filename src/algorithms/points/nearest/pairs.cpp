// `--pairs`. One pass counts the pairs of each group of queries. The next has the pairs as its rows, so that the ranks
// share them evenly, and a tile needs only the queries of the groups that it touches.

#include <algorithm>
#include <numeric>

#include "algorithms/points/nearest/one_way_search.hpp"

namespace rankfold::algorithms {
namespace {

constexpr Index group_rows = 1 << 10;
constexpr Index most_batch_rows = 1 << 22;

template <class T>
class PairLister {
 public:
  PairLister(const OneWaySearch<T>& one_way, const std::vector<Range>& shares)
      : one_way_(one_way), job_(one_way.job), device_(one_way.job.device()), query_shares_(shares) {
    const Cloud<T>& reference = one_way.reference;
    if (const KeptCloud* kept = one_way.direction.kept) {
      piece_rows_ = reference.count();
      built_ = {0, kept->target<T>(job_, reference.source).tree};
    } else {
      const Index most = std::min(reference.count(), nearest::most_rows);
      piece_rows_ = rows_within(job_.free_memory() / 2, {std::min(least_piece_rows, most), most + 1},
                                [&](Index rows) { return piece_bytes(rows); });
      job_.require_memory(piece_bytes(piece_rows_), "a piece of " + reference.source.name());
      piece_memory_ = {device_, piece_bytes(piece_rows_)};
    }
  }

  Index run(const PairLists& lists) {
    count();
    const Index total = group_starts_.back();
    const auto declare = [&](const Output& output, const char* role, DType dtype, Shape shape) {
      return job_.output(output, {.role = role, .dtype = dtype, .shape = std::move(shape), .shares = pair_shares_});
    };
    io::Sink* pair_sink = declare(lists.pairs, "pairs", DType::int64, {total, 2});
    io::Sink* distance_sink = declare(lists.distances, "out", dtype_of<T>, {total});
    io::Sink* offset_sink = declare(lists.offsets, "offsets", dtype_of<T>, {total, columns()});
    const Index most = std::clamp(one_way_.queries.count(), group_rows, most_batch_rows);
    batch_rows_ =
        rows_within(job_.free_memory() / 3, {group_rows, most + 1}, [&](Index rows) { return batch_bytes(rows); });

    Pass pass{.name = "listing pairs", .rows = total, .outputs = {{pair_sink, by_rows(2)}}};
    if (distance_sink) pass.outputs.push_back({distance_sink, by_rows(1)});
    if (offset_sink) pass.outputs.push_back({offset_sink, by_rows(columns())});
    pass.scratch_bytes = [&](Index rows) {
      Scratch scratch;
      scratch.take<nearest::Pair>(rows + 2 * longest_list_);
      scratch.take<T>(rows + 2 * longest_list_);
      if (offset_sink) scratch.take<T>((rows + 2 * longest_list_) * columns());
      return scratch.used() + batch_bytes(batch_rows_);
    };
    pass.compute = [&](const Tile& tile) { list(tile, distance_sink != nullptr, offset_sink != nullptr); };
    job_.run(pass);
    return total;
  }

 private:
  /// Some queries, and how many pairs each has.
  struct Batch {
    nearest::Queries<T> ordered;
    nearest::Pairing<T> pairing;
    std::vector<Index> counts;
  };

  int columns() const { return one_way_.queries.layout.columns; }

  Index piece_bytes(Index rows) const {
    const nearest::Footprint tree = one_way_.target_footprint(rows);
    return one_way_.reference.stored_bytes(rows) + tree.kept + tree.work;
  }

  Index batch_bytes(Index rows) const {
    const nearest::Footprint ordered = one_way_.queries_footprint(rows);
    return one_way_.queries.stored_bytes(rows) + round_up(rows * Index{sizeof(Index)}, device_alignment) +
           ordered.kept + ordered.work;
  }

  /// The pieces' indices ascend, so each query's pairs stay in order.
  void meet_reference(const nearest::Queries<T>& ordered, nearest::Pairing<T> pairing) {
    const Cloud<T>& reference = one_way_.reference;
    for (Index first = 0; first < reference.count(); first += piece_rows_) {
      if (built_.first != first) {
        const Range rows{first, std::min(first + piece_rows_, reference.count())};
        Scratch work(piece_memory_);
        auto* values = work.take<std::byte>(reference.stored_bytes(rows.size()));
        job_.read(reference.source, reference.slicing().part(rows), values);
        const Scratch kept = carve(work, one_way_.target_footprint(rows.size()).kept);
        built_ = {first, one_way_.build(reference.rows(values, rows.size()), kept, work).tree};
      }
      pairing.reference = {first};
      dispatch(device_, [&](const auto& on) { nearest::pair_up(on, built_.second, ordered, pairing); });
    }
  }

  Batch count_batch(Range rows, const void* values, Scratch work) {
    Batch batch{.pairing = {one_way_.matching(nullptr, {rows.begin}), work.take<Index>(rows.size())},
                .counts = std::vector<Index>(rows.size())};
    const Index bytes = rows.size() * Index{sizeof(Index)};
    const Scratch kept = carve(work, one_way_.queries_footprint(rows.size()).kept);
    batch.ordered = one_way_.order(one_way_.queries.rows(values, rows.size()), kept, work);
    device_.set_bytes(batch.pairing.places, 0, bytes);
    meet_reference(batch.ordered, batch.pairing);
    device_.download(batch.counts.data(), batch.pairing.places, bytes);
    return batch;
  }

  void count() {
    const Cloud<T>& queries = one_way_.queries;
    auto totals = Buffer<Index>::zeros(device_, ceil_div(queries.count(), group_rows));
    auto longest = Buffer<Index>::zeros(device_, 1);
    Pass pass{.name = "counting pairs", .rows = queries.count(), .inputs = {{&queries.source, queries.slicing()}}};
    pass.folds = {{totals, comm::Reduction::sum}, {longest, comm::Reduction::max}};
    auto by_rank = Buffer<Index>::zeros(device_, std::ssize(query_shares_));
    if (!query_shares_.empty()) pass.folds.emplace_back(by_rank, comm::Reduction::sum);
    pass.preferred_tile_rows = most_batch_rows;
    pass.scratch_bytes = [&](Index rows) { return batch_bytes(rows); };
    pass.compute = [&](const Tile& tile) {
      const std::vector<Index> counts = count_batch(tile.rows, tile.input(0), tile.scratch).counts;
      const Index first = tile.rows.begin / group_rows;
      std::vector<Index> sums = device_.fetch(totals.data() + first, ceil_div(tile.rows.end, group_rows) - first);
      for (Index i = 0; i < tile.rows.size(); ++i) sums[(tile.rows.begin + i) / group_rows - first] += counts[i];
      device_.upload(totals.data() + first, sums.data(), std::ssize(sums) * Index{sizeof(Index)});
      const Index most = std::max(longest.download().front(), std::ranges::max(counts));
      device_.upload(longest.data(), &most, sizeof most);
      if (!query_shares_.empty()) add_by_rank(tile.rows, counts, by_rank);
    };
    job_.run(pass);
    longest_list_ = longest.download().front();
    const std::vector<Index> sums = totals.download();
    std::partial_sum(sums.begin(), sums.end(), std::back_inserter(group_starts_));
    Index end = 0;
    for (const Index own : by_rank.download()) pair_shares_.push_back({end, end += own});
  }

  void add_by_rank(Range rows, const std::vector<Index>& counts, Buffer<Index>& by_rank) const {
    std::vector<Index> sums = by_rank.download();
    for (std::size_t rank = 0; rank < sums.size(); ++rank) {
      const Range own = query_shares_[rank].within(rows);
      for (Index row = own.begin; row < own.end; ++row) sums[rank] += counts[row - rows.begin];
    }
    device_.upload(by_rank.data(), sums.data(), by_rank.bytes());
  }

  /// The lists at the tile's two ends may stick out of it, so they are made where there is room for that.
  void list(const Tile& tile, bool with_distances, bool with_offsets) {
    const Cloud<T>& queries = one_way_.queries;
    Scratch work = tile.scratch;
    auto* pairs = work.take<nearest::Pair>(tile.rows.size() + 2 * longest_list_);
    T* distances = work.take<T>(tile.rows.size() + 2 * longest_list_);
    T* offsets = with_offsets ? work.take<T>((tile.rows.size() + 2 * longest_list_) * columns()) : nullptr;
    auto* values = work.take<std::byte>(queries.stored_bytes(batch_rows_));
    const Index group = std::ranges::upper_bound(group_starts_, tile.rows.begin) - group_starts_.begin() - 1;
    const Index end = std::min(
        queries.count(), (std::ranges::lower_bound(group_starts_, tile.rows.end) - group_starts_.begin()) * group_rows);
    Index next = group_starts_[group];
    for (Index first = group * group_rows; first < end; first += batch_rows_) {
      const Range rows{first, std::min(first + batch_rows_, end)};
      job_.read(queries.source, queries.slicing().part(rows), values);
      Batch batch = count_batch(rows, values, work);
      for (Index& place : batch.counts) {
        const Range own{next, next + place};
        if (place > longest_list_) io::reject_changed_file(queries.source.name());
        place = own.within(tile.rows).empty() ? -1 : own.begin - tile.rows.begin + longest_list_;
        next = own.end;
      }
      device_.upload(batch.pairing.places, batch.counts.data(), rows.size() * Index{sizeof(Index)});
      batch.pairing.pairs = pairs;
      batch.pairing.distances = distances;
      batch.pairing.offsets = offsets;
      batch.pairing.columns = columns();
      meet_reference(batch.ordered, batch.pairing);
    }
    std::size_t output = 0;
    const auto deliver = [&](const auto* made, Index width) {
      device_.copy(tile.output(output++), made + longest_list_ * width,
                   tile.rows.size() * width * Index{sizeof(*made)});
    };
    deliver(pairs, 1);
    if (with_distances) deliver(distances, 1);
    if (with_offsets) deliver(offsets, columns());
  }

  const OneWaySearch<T>& one_way_;
  Job& job_;
  const Device& device_;
  /// Empty unless the queries were spread.
  std::vector<Range> query_shares_, pair_shares_;
  Index piece_rows_ = 0, batch_rows_ = 0;
  Buffer<std::byte> piece_memory_;
  /// The latest piece's first row, and its tree. If the reference is one piece, it is built just once.
  std::pair<Index, nearest::Tree<T>> built_{-1, {}};
  std::vector<Index> group_starts_{0};
  Index longest_list_ = 0;
};

}  // namespace

Index list_pairs(Job& job, const Direction& direction, const NearestRules& rules, const PairLists& lists,
                 const std::vector<Range>& shares) {
  return working_type(direction.queries, direction.reference) == DType::float32
             ? PairLister(OneWaySearch<float>(job, direction, rules), shares).run(lists)
             : PairLister(OneWaySearch<double>(job, direction, rules), shares).run(lists);
}

}  // namespace rankfold::algorithms
