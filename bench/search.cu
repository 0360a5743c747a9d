// Times `search` with the rows on the GPU, counting everything from the stored float32 values to the lists.
//
//     --fraction F     of each case's gallery
//     --precision P    8 or 16, to force the prefilter's
//     --seed S

#include <fmt/core.h>

#include "../tests/kernels/search/reference.hpp"
#include "bench/harness.hpp"
#include "kernels/search/search.hpp"

namespace rankfold::bench {
namespace {

using namespace search;

enum class Data { embeddings, noise, clusters, far, sparse, equal, two_points };

struct Case {
  std::string name;
  Measure measure = Measure::cosine;
  Index dims = 768;
  Index top = 10;
  Data data = Data::embeddings;
  Index probes = 10000;
  bool kept = false;
};

constexpr int hidden_dims = 96;

// A shared mean, and a falling spectrum along random directions, as embeddings have.
__device__ float embedding(std::uint64_t seed, Index row, Index dim, const float* hidden, const float* basis,
                           Index dims) {
  float value =
      0.7F * basis[hidden_dims * dims + dim] + 0.45F * static_cast<float>(random_normal(seed, row * dims + dim));
  for (int k = 0; k < hidden_dims; ++k) value += hidden[row * hidden_dims + k] * basis[k * dims + dim];
  return value;
}

Buffer<float> make_rows(const Gpu& gpu, const Case& job, Index rows, std::uint64_t space, std::uint64_t seed) {
  const Index dims = job.dims;
  const auto basis =
      tabulate<float>(gpu, (hidden_dims + 1) * dims, [=] __device__(Index i) { return random_normal(space, i); });
  const auto hidden = tabulate<float>(gpu, rows * hidden_dims, [=] __device__(Index i) {
    return random_normal(seed + 7, i) * 0.4 / sqrt(i % hidden_dims + 1.0);
  });
  return tabulate<float>(
      gpu, rows * dims,
      [=, data = job.data, basis = basis.data(), hidden = hidden.data()] __device__(Index i) -> float {
        const Index row = i / dims, dim = i % dims;
        const auto noise = static_cast<float>(random_normal(seed, i));
        switch (data) {
          case Data::embeddings:
            return embedding(seed, row, dim, hidden, basis, dims);
          case Data::noise:
            return noise;
          case Data::clusters:
            return static_cast<float>(random_normal(space, row * 200 / rows * dims + dim)) + noise;
          case Data::far:
            return 1000 + noise / 100;
          case Data::sparse:
            return random_uniform(seed + 1, i) < 0.02 ? noise : 0;
          case Data::equal:
            return basis[dim];
          default:
            return (row % 2 ? 1000 : -1000) + noise / 100;
        }
      });
}

class Workload {
 public:
  Workload(const Bench& bench, const Case& job, Index rows)
      : gpu_(bench.gpu()),
        plan_{job.measure, job.dims, job.probes, job.top},
        result_(gpu_, topk::Lists::bytes(job.probes, job.top)),
        lists_(topk::Lists::in(result_.data(), job.probes, job.top)) {
    const auto seed = static_cast<std::uint64_t>(bench.setting("seed", 1)) * 100;
    gallery_ = make_rows(gpu_, job, rows, seed, seed + 20);
    probes_ = make_rows(gpu_, job, job.probes, seed, seed + 40);
    if (const double bits = bench.setting("precision", 0); bits > 0) {
      plan_.tuning.precision = bits == 8 ? topk::Precision::int8 : topk::Precision::float16;
    }
    whole_ = {{0, rows}, gallery_.data()};
    if (job.kept) whole_.kept = &kept_.emplace(keep_codes(gpu_, job.measure, job.dims, whole_));
    scratch_ = {gpu_, footprint(gpu_, plan_, rows).scratch_bytes};
  }

  PrefilterCounts launch() { return launch(plan_); }

  /// Holds the first probes' lists to the dense kernel's, and the first list's values to the serial reference.
  void check(const std::string& name) {
    const PrefilterCounts counts = launch();
    const auto pairs = static_cast<double>(plan_.probes * whole_.rows.size());
    fmt::print(stderr, "  int8 {:.3f} and float16 {:.3f} of the pairs; {:.1f} computed for a probe\n",
               counts.bounded[0] / pairs, counts.bounded[1] / pairs,
               static_cast<double>(counts.computed) / plan_.probes);
    Plan dense = plan_;
    dense.probes = std::min<Index>(plan_.probes, 128);
    dense.tuning.least_prefiltered_rows = most_tile_rows;
    const Index places = dense.probes * plan_.top;
    const auto indices = gpu_.fetch(lists_.indices, places);
    const auto keys = gpu_.fetch(lists_.scores, places);
    launch(dense);
    verify(indices == gpu_.fetch(lists_.indices, places) && keys == gpu_.fetch(lists_.scores, places), name);
    for (Index place = 0; place < plan_.top; ++place) {
      const double serial = reference::value(plan_.measure, row_of(gallery_, indices[place]), row_of(probes_, 0));
      verify(turned(plan_.measure, keys[place]) == serial, name);
    }
  }

 private:
  PrefilterCounts launch(const Plan& plan) {
    const auto searcher = make_searcher(gpu_, plan, {{0, plan.probes}, probes_.data()});
    topk::Lists lists = lists_;
    lists.probes = plan.probes;
    clear(gpu_, lists);
    searcher->search(whole_, {lists}, Scratch(scratch_));
    return searcher->counts();
  }

  reference::Row row_of(const Buffer<float>& rows, Index row) const {
    const std::vector<float> narrow = gpu_.fetch(rows.data() + row * plan_.dims, plan_.dims);
    return {narrow.begin(), narrow.end()};
  }

  const Gpu& gpu_;
  Plan plan_;
  Buffer<std::byte> result_;
  topk::Lists lists_;
  Buffer<float> gallery_;
  Buffer<float> probes_;
  Vectors whole_;
  std::optional<KeptCodes> kept_;
  Buffer<std::byte> scratch_;
};

}  // namespace

void run(const Bench& bench) {
  constexpr Measure cosine = Measure::cosine, l2 = Measure::l2;
  const Case cases[] = {
      {"cosine"},
      {"ip", Measure::ip},
      {"l2", l2},
      {"l2sq", Measure::l2sq},
      {"cosine", cosine, 128},
      {"l2", l2, 128},
      {"cosine", cosine, 768, 100},
      {"cosine, white noise", cosine, 768, 10, Data::noise},
      {"cosine, white noise", cosine, 768, 100, Data::noise},
      {"l2, sorted clusters", l2, 384, 10, Data::clusters},
      {"cosine, one probe", cosine, 768, 10, Data::embeddings, 1},
      {"cosine, one probe, kept codes", cosine, 768, 10, Data::embeddings, 1, true},
      {"cosine, hard: far from the origin", cosine, 768, 10, Data::far},
      {"l2, hard: far from the origin", l2, 768, 10, Data::far},
      {"cosine, hard: sparse", cosine, 768, 10, Data::sparse},
      {"l2, hard: sparse", l2, 768, 10, Data::sparse},
      {"cosine, hard: all rows equal", cosine, 768, 10, Data::equal},
      {"l2, hard: all rows equal", l2, 768, 10, Data::equal},
      {"cosine, hard: two tight clusters", cosine, 768, 10, Data::two_points},
      {"l2, hard: two tight clusters", l2, 768, 10, Data::two_points},
  };
  for (const Case& job : cases) {
    const auto rows = static_cast<Index>((Index{1} << 20) * bench.setting("fraction", 1));
    const std::string name =
        fmt::format("search {} x {} x {}, top {}: {}.", rows, job.probes, job.dims, job.top, job.name);
    if (!bench.wants(name)) continue;
    Workload workload(bench, job, rows);
    workload.check(name);
    bench.time(name, "rankfold", {static_cast<double>(rows) * job.probes * job.dims, "G/s"},
               [&] { workload.launch(); });
  }
}

}  // namespace rankfold::bench
