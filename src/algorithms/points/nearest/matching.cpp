// A task's queries first meet the reference's points in their own region, which settles nearly all of them. The rest
// meet any other region that they still reach: they go to its rank, or it is loaded here, nearest first.

#include <algorithm>
#include <numeric>

#include "algorithms/points/nearest/one_way_search.hpp"
#include "kernels/nearest/forwarding.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Box;

template <class T>
class Matcher {
 public:
  Matcher(const OneWaySearch<T>& one_way, SpatialIndex<T>& index, const nearest::Listing<T>* listing)
      : one_way_(one_way), job_(one_way.job), index_(index), listing_(listing) {}

  void operator()(const Task<T>& task) const {
    nearest::Matching<T> matching = one_way_.matching(static_cast<nearest::Match<T>*>(task.answers), task.indices);
    matching.is_listed = listing_ != nullptr;
    if (listing_) matching.listing = *listing_;
    if (!index_.trees(0).is_one_tree()) return visit_regions(index_.trees(0), task, matching);
    search_own_tree(task.ordered, matching, task.scratch);
    if (const std::optional<Peers<T>> peers = index_.peers(0)) forward(task.ordered, matching, *peers);
  }

 private:
  struct Visit {
    int region;
    /// No query wants a greater squared distance.
    T reach = nearest::infinity<T>;
  };

  void search_own_tree(const nearest::Queries<T>& queries, nearest::Matching<T> matching, Scratch work) const {
    index_.trees(0).visit(0, {}, [&](const nearest::Target<T>& target, const nearest::Numbering& rows) {
      matching.reference = rows;
      one_way_.search(target, queries, matching, work);
    });
  }

  /// Collective.
  void forward(const nearest::Queries<T>& queries, nearest::Matching<T> matching, const Peers<T>& peers) const {
    Buffer<int> errands(job_.device(), queries.count);
    matching.improves = true;
    const nearest::Forwarding<T> forwarding{queries, matching, peers.top_tree, job_.rank(), errands.data()};
    take_steps(job_, queries.count, nearest::ChooseErrands<T>{forwarding});
    for (const bool is_first_round : {true, false}) {
      Distributor::of(job_, nearest::ToProspects<T>{forwarding, is_first_round})
          .in_rounds(peers.capacity, [&](const Distributor& round) { ask(round, forwarding); });
    }
    take_steps(job_, queries.count, nearest::FollowLeaders<T>{forwarding});
  }

  /// Collective. Sends questions, answers those that come, and merges the replies.
  void ask(const Distributor& round, const nearest::Forwarding<T>& forwarding) const {
    const Device& device = job_.device();
    const Index sent = round.sent(), received = round.received(), with_indices = forwarding.matching.excludes_self;
    Buffer<tree::Vector<T>> points(device, sent + received);
    Buffer<nearest::Question<T>> questions(device, sent + received);
    Buffer<Index> indices(device, with_indices * (sent + received));
    // In each, what comes follows what goes.
    const auto column = [&](auto& both) {
      return Distributor::Column{both.data(), both.data() + sent, sizeof *both.data()};
    };
    std::vector columns{column(points), column(questions)};
    if (indices.size() > 0) columns.push_back(column(indices));
    take_steps(
        job_, sent,
        nearest::PackQuestions<T>{forwarding, round.items().data(), points.data(), questions.data(), indices.data()});
    round.send(columns);

    const int top = forwarding.matching.top;
    Buffer<nearest::Match<T>> lists(device, received * top);
    const nearest::Answering<T> answering{questions.data() + sent, lists.data(), top};
    if (received > 0)
      answer(answering, one_way_.queries.sorted_rows(&points.data()[sent].x, received),
             {0, with_indices ? indices.data() + sent : nullptr});
    reply(round, answering, forwarding.matching.matches);
  }

  void answer(const nearest::Answering<T>& answering, const nearest::Rows<T>& rows, nearest::Numbering indices) const {
    take_steps(job_, rows.count * answering.top, nearest::SetBars<T>{answering});
    Buffer<std::byte> order;
    const nearest::Queries<T> ordered = one_way_.order(rows, order);
    Buffer<std::byte> work(job_.device(), one_way_.search_bytes(rows.count));
    nearest::Matching<T> matching = one_way_.matching(answering.matches, indices);
    matching.improves = true;
    search_own_tree(ordered, matching, Scratch(work));
    job_.count_work(rows.count);
  }

  /// Collective.
  void reply(const Distributor& round, const nearest::Answering<T>& answering, nearest::Match<T>* matches) const {
    std::vector<Index> ends = round.received_from();
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    const Buffer<Index> on_device(job_.device(), ends);
    const Distributor back = Distributor::of(
        job_, nearest::ToAskers<T>{answering, on_device.data(), job_.ranks(), ends.back() * answering.top});
    Buffer<nearest::Reply<T>> made(job_.device(), back.sent()), replies(job_.device(), back.received());
    take_steps(job_, back.sent(), nearest::PackReplies<T>{answering, back.items().data(), made.data()});
    back.send({{made.data(), replies.data(), sizeof(nearest::Reply<T>)}});
    const nearest::Reply<T>* next = replies.data();
    for (const Index count : back.received_from())
      take_steps(job_, count,
                 nearest::MergeReplies<T>{std::exchange(next, next + count), count, matches, answering.top});
  }

  /// Drops the regions that no query reaches, and takes the first of the rest.
  std::optional<Visit> choose(const PartitionedBvh<T>& bvh, std::vector<int>& unvisited,
                              const nearest::Queries<T>& queries, const nearest::Matching<T>& matching) const {
    if (unvisited.empty()) return std::nullopt;
    std::vector<nearest::Prospect<T>> prospects;
    for (const int region : unvisited) {
      const tree::Extent& extent = bvh.regions()[region].extent;
      prospects.push_back({extent.box<T>(), extent.least_index() * (one_way_.direction.mesh ? 2 : 1)});
    }
    Buffer<nearest::Prospect<T>> marked(job_.device(), prospects);
    dispatch(job_.device(), [&](const auto& on) {
      nearest::mark_wanted(on, queries, matching, marked.data(), static_cast<int>(marked.size()));
    });
    prospects = marked.download();
    std::optional<Visit> first;
    std::vector<int> later;
    for (std::size_t i = 0; i < prospects.size(); ++i) {
      if (!prospects[i].is_wanted()) continue;
      if (first) later.push_back(unvisited[i]);
      if (!first) first = {unvisited[i], prospects[i].reach()};
    }
    unvisited = std::move(later);
    return first;
  }

  void visit_regions(PartitionedBvh<T>& bvh, const Task<T>& task, nearest::Matching<T> matching) const {
    const nearest::Queries<T>& queries = task.ordered;
    const Box<T>& extent = task.extent;
    const std::optional<int> home = task.home;
    const auto box_of = [&](int region) { return bvh.regions()[region].extent.template box<T>(); };
    std::vector<int> unvisited;
    for (int region = 0; region < std::ssize(bvh.regions()) && queries.count > 0; ++region) {
      if (region != home && !bvh.regions()[region].extent.is_empty()) unvisited.push_back(region);
    }
    std::ranges::sort(unvisited, {}, [&](int region) {
      const Box<T> box = box_of(region);
      return std::tuple(matching.period.least_squared(box, extent), squared_length(box.centre() - extent.centre()),
                        region);
    });
    const auto visit = [&](const Visit& next) {
      matching.extent = box_of(next.region);
      bvh.visit(next.region, {extent, next.reach},
                [&](const nearest::Target<T>& target, const nearest::Numbering& rows) {
                  matching.reference = rows;
                  one_way_.search(target, queries, matching, task.scratch);
                });
    };
    one_way_.clear(matching.matches, task.rows.count);
    matching.improves = true;
    if (home) {
      visit({*home});
      matching.covered = bvh.regions()[*home].cover;
    }
    while (const std::optional<Visit> next = choose(bvh, unvisited, queries, matching)) visit(*next);
  }

  const OneWaySearch<T>& one_way_;
  Job& job_;
  SpatialIndex<T>& index_;
  const nearest::Listing<T>* listing_;
};

}  // namespace

template <class T>
Solver<T> matcher_for(const OneWaySearch<T>& one_way, SpatialIndex<T>& index, const nearest::Listing<T>* listing) {
  return Matcher<T>(one_way, index, listing);
}

template Solver<float> matcher_for(const OneWaySearch<float>&, SpatialIndex<float>&, const nearest::Listing<float>*);
template Solver<double> matcher_for(const OneWaySearch<double>&, SpatialIndex<double>&,
                                    const nearest::Listing<double>*);

}  // namespace rankfold::algorithms
