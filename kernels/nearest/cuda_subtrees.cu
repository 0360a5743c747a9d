// A batch's clouds share one tree, so that they are built and searched by a few launches in all.

#include "kernels/nearest/batch.hpp"
#include "kernels/nearest/lists.hpp"
#include "kernels/nearest/nearest.hpp"
#include "kernels/tree/cuda_support.hpp"

namespace rankfold::nearest {
namespace {

/// It is `no_link` for a cloud that is all padding.
template <class T>
__global__ void find_subtrees(Tree<T> whole, Place cloud_rows, Index clouds, tree::Link* roots) {
  const Place cloud = tree::thread_number();
  if (cloud >= clouds) return;
  const auto cloud_at = [&](Place place) { return whole.points[place].row / cloud_rows; };
  tree::Link link = whole.root;
  tree::Span span{0, static_cast<Place>(whole.count)};
  while (cloud_at(span.begin) != cloud_at(span.end - 1)) {
    const int side = cloud >= cloud_at(whole.spans[2 * link + 1].begin);
    span = whole.spans[2 * link + side];
    link = whole.nodes[link].children[side];
  }
  roots[cloud] = cloud_at(span.begin) == cloud ? link : tree::no_link;
}

/// A thread for each query. The heaps of lists are interleaved: in shared memory, unless there is room at `heaps`.
template <class T, bool has_lists>
__global__ void __launch_bounds__(tree::block_threads)
    search_subtrees(Target<T> target, Queries<T> queries, MatchInClouds<T> job, const tree::Link* roots,
                    Candidate<T>* heaps) {
  extern __shared__ Candidate<double> shared_room[];
  if (tree::thread_number() >= queries.count) return;
  const Point<T> query = queries.points[tree::thread_number()];
  const Index cloud = query.row / static_cast<Place>(job.query_rows);
  target.tree.root = roots[cloud];
  if (target.tree.root == tree::no_link) return;
  const Matching<T> matching{{.greatest_square = job.greatest_square,
                              .reference = {-cloud * job.reference_rows},
                              .excludes_self = job.excludes_self,
                              .queries = {-cloud * job.query_rows},
                              .period = job.reference.period},
                             job.matches,
                             job.top};
  if constexpr (has_lists) {
    Candidate<T>* of_block = heaps ? heaps + Index{blockIdx.x} * tree::block_threads * job.top
                                   : reinterpret_cast<Candidate<T>*>(shared_room);
    find_list<BestFew, true>(target, query, matching, of_block + threadIdx.x, tree::block_threads);
  } else {
    find_best<OtherPointFormula<T>, true>(target, query, matching, nowhere);
  }
}

template <class T>
struct SubtreeRoom {
  static constexpr Index most_shared_heap_bytes = 64 * kibibyte;

  SubtreeRoom(const Gpu& gpu, Index clouds, Index query_rows, Index reference_rows, int top, Scratch& memory)
      : of_tree(tree::tree_footprint<T>(gpu, clouds * reference_rows)),
        of_queries(tree::queries_footprint<T>(gpu, clouds * query_rows)),
        tree(carve(memory, of_tree.kept)),
        queries(carve(memory, of_queries.kept)),
        work(carve(memory, std::max(of_tree.work, of_queries.work))),
        roots(memory.take<tree::Link>(clouds)),
        shared_bytes(top > 1 ? top * tree::block_threads * Index{sizeof(Candidate<T>)} : 0) {
    if (shared_bytes <= most_shared_heap_bytes) return;
    shared_bytes = 0;
    heaps = memory.take<Candidate<T>>(round_up(clouds * query_rows, tree::block_threads) * top);
  }

  Footprint of_tree, of_queries;
  Scratch tree, queries, work;
  tree::Link* roots;
  Index shared_bytes;
  Candidate<T>* heaps = nullptr;
};

}  // namespace

template <class T>
Index subtrees_bytes(const Gpu& gpu, Index clouds, Index query_rows, Index reference_rows, int top) {
  Scratch memory;
  const SubtreeRoom<T> room(gpu, clouds, query_rows, reference_rows, top, memory);
  return memory.used();
}

template <class T>
void match_in_subtrees(const Gpu& gpu, const MatchInClouds<T>& job, Index clouds, Scratch work) {
  const SubtreeRoom<T> room(gpu, clouds, job.query_rows, job.reference_rows, job.top, work);
  Rows<T> reference = job.reference, rows = job.queries;
  reference.cloud_rows = job.reference_rows;
  // The queries' order only saves time.
  if (job.query_rows >= tree::least_cloud_rows) rows.cloud_rows = job.query_rows;
  const Target<T> target{tree::build_tree(gpu, reference, room.tree, room.work)};
  if (target.tree.count == 0) return;
  tree::launch_threads(gpu, "finding subtrees", find_subtrees<T>, clouds, target.tree,
                       static_cast<Place>(job.reference_rows), clouds, room.roots);
  const Queries<T> queries = tree::order_queries(gpu, rows, room.queries, room.work);
  launch(gpu, "searching the tree", job.top > 1 ? search_subtrees<T, true> : search_subtrees<T, false>,
         {ceil_div(queries.count, tree::block_threads), tree::block_threads, room.shared_bytes}, target, queries, job,
         room.roots, room.heaps);
}

template Index subtrees_bytes<float>(const Gpu&, Index, Index, Index, int);
template Index subtrees_bytes<double>(const Gpu&, Index, Index, Index, int);
template void match_in_subtrees(const Gpu&, const MatchInClouds<float>&, Index, Scratch);
template void match_in_subtrees(const Gpu&, const MatchInClouds<double>&, Index, Scratch);

}  // namespace rankfold::nearest
