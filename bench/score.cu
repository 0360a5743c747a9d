// Times `score` with the gallery on the GPU, counting everything from the stored int8 rows to the lists or scores.
//
//     --fraction F    of each case's gallery: 1 by default, which takes 30 GB

#include <cublas_v2.h>
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "../tests/kernels/score/reference.hpp"
#include "bench/harness.hpp"
#include "kernels/score/score.hpp"

namespace rankfold::bench {
namespace {

using namespace score;

constexpr Index checked_probes = 3;

struct Case {
  std::string name;
  reference::Geometry geometry;
  Index rows;
  Index probes;
  Index top;
  bool pruned = false;
  /// The share of values that are not zero.
  double density = 1;
};

Buffer<std::int8_t> random_items(const Gpu& gpu, Index values, std::uint64_t seed, double density) {
  return tabulate<std::int8_t>(gpu, values, [=] __device__(Index i) {
    const std::uint64_t bits = random_bits(seed, i);
    return static_cast<std::int8_t>((bits >> 40) < density * (1 << 24) ? bits : 0);
  });
}

class Workload {
 public:
  Workload(const Gpu& gpu, const Case& job)
      : gpu_(gpu),
        job_(job),
        width_(job.geometry.members * job.geometry.dims),
        gallery_(random_items(gpu, job.rows * width_, 1, job.density)),
        probes_(random_items(gpu, job.probes * width_, 2, job.density)),
        plan_{.layout = {job.geometry.members, job.geometry.dims, job.geometry.step, job.geometry.prefix},
              .probes = {0, job.probes},
              .top = job.top},
        result_(gpu, std::max(Lists::bytes(job.probes, job.top), job.probes * tile_rows() * 8)) {
    plan_.pruning.enabled = true;
    scratch_ = Buffer<std::byte>(gpu, footprint(gpu, plan_, tile_rows()).scratch_bytes);
  }

  PruningCounts launch(bool pruned) {
    plan_.pruning.enabled = pruned;
    const auto scorer = make_scorer(gpu_, plan_);
    scorer->add_probes({plan_.probes, probes_.data()});
    if (job_.top > 0) clear(gpu_, lists());
    for (Index row = 0; row < job_.rows; row += tile_rows()) {
      last_tile_ = {row, std::min(row + tile_rows(), job_.rows)};
      const Items tile{last_tile_, gallery_.data() + row * width_};
      if (job_.top > 0) {
        scorer->keep_top(tile, lists(), Scratch(scratch_));
      } else {
        scorer->score_all(tile, reinterpret_cast<double*>(result_.data()), Scratch(scratch_));
      }
    }
    gpu_.synchronize();
    return scorer->pruning_counts();
  }

  /// Holds some scores to the serial reference, and pruned lists to the exact kernel's.
  void check() {
    launch(false);
    for (Index i = 0; i < checked_probes; ++i) check_probe(i * (job_.probes - 1) / (checked_probes - 1));
    if (!job_.pruned) return;
    const auto exact = gpu_.fetch(result_.data(), Lists::bytes(job_.probes, job_.top));
    const PruningCounts counts = launch(true);
    verify(gpu_.fetch(result_.data(), std::ssize(exact)) == exact, job_.name);
    fmt::print(stderr, "  bounded {} of {} rows, and gave up on {}; {:.1f} survivors a probe\n", counts.rows, job_.rows,
               counts.rows_given_up, static_cast<double>(counts.survivors) / job_.probes);
  }

 private:
  /// A few probes take the gallery whole, as it is on the GPU already.
  Index tile_rows() const { return job_.probes < 16 ? job_.rows : footprint(gpu_, plan_, 1).preferred_rows; }
  Lists lists() { return Lists::in(result_.data(), job_.probes, job_.top); }

  void check_probe(Index probe) {
    const auto values = gpu_.fetch(probes_.data() + probe * width_, width_);
    const auto serial = [&](Index row) {
      return reference::score(job_.geometry, {gpu_.fetch(gallery_.data() + row * width_, width_).data()},
                              {values.data()});
    };
    if (job_.top == 0) {
      const auto scores =
          gpu_.fetch(reinterpret_cast<double*>(result_.data()) + probe * last_tile_.size(), last_tile_.size());
      for (Index i = 0; i < last_tile_.size(); i += 97) verify(scores[i] == serial(last_tile_.begin + i), job_.name);
      return;
    }
    const auto scores = gpu_.fetch(lists().of(probe).scores, job_.top);
    const auto rows = gpu_.fetch(lists().of(probe).indices, job_.top);
    verify(std::is_sorted(scores.rbegin(), scores.rend()), job_.name);
    for (Index i = 0; i < job_.top; i += ceil_div(job_.top, 1000)) {
      verify(rows[i] >= 0 && scores[i] == serial(rows[i]), job_.name);
    }
    for (Index row = 0; row < job_.rows; row += ceil_div(job_.rows, 100)) {
      verify(serial(row) <= scores.back() || std::count(rows.begin(), rows.end(), row) == 1, job_.name);
    }
  }

  const Gpu& gpu_;
  Case job_;
  Index width_;
  Buffer<std::int8_t> gallery_;
  Buffer<std::int8_t> probes_;
  Plan plan_;
  Buffer<std::byte> result_;
  Buffer<std::byte> scratch_;
  Range last_tile_;
};

/// A float16 matrix product of the same size. It gives no exact score, and is the floor of the pruned path.
void time_cublas(const Bench& bench, const Case& job, const std::string& name, const Work& work) {
  constexpr int tile_rows = 8192;
  const int columns = job.geometry.members * job.geometry.dims;
  const auto random_half = [] __device__(Index i) {
    return Half::from(static_cast<float>(random_uniform(3, i) - 0.5));
  };
  const Buffer<Half> rows = tabulate<Half>(bench.gpu(), (tile_rows + job.probes) * columns, random_half);
  Buffer<float> products(bench.gpu(), tile_rows * job.probes);
  cublasHandle_t handle = nullptr;
  verify(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS, "cuBLAS");
  cublasSetStream(handle, bench.gpu().stream());
  const float one = 1;
  const float zero = 0;
  bench.time(name, "cuBLAS fp16", work, [&] {
    for (Index row = 0; row < job.rows; row += tile_rows) {
      const cublasStatus_t status = cublasGemmEx(
          handle, CUBLAS_OP_T, CUBLAS_OP_N, std::min<Index>(tile_rows, job.rows - row), job.probes, columns, &one,
          rows.data(), CUDA_R_16F, columns, rows.data() + Index{tile_rows} * columns, CUDA_R_16F, columns, &zero,
          products.data(), CUDA_R_32F, tile_rows, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      verify(status == CUBLAS_STATUS_SUCCESS, "cuBLAS");
    }
  });
  cublasDestroy(handle);
}

}  // namespace

void run(const Bench& bench) {
  constexpr reference::Geometry full{12, 2048, 16, 2048};
  constexpr Index million = Index{1} << 20;
  const Case cases[] = {
      {"top 10, bound on", full, million, 8192, 10, true},
      {"top 10, bound off", full, million / 8, 8192, 10},
      {"every score", full, million, 8192, 0},
      {"every score, step 64", {4, 512, 64, 512}, million / 4, 4000, 0},
      {"every score, plain cosine", {1, 768, 768, 768}, million, 5000, 0},
      {"one probe", full, million, 1, 10},
      {"eight probes", full, million / 8, 8, 10},
      {"top 10, 7% not zero", full, million / 8, 8192, 10, true, 0.07},
      {"top 100, plain cosine", {1, 768, 768, 768}, million, 5000, 100, true},
      {"top 5, step 20", {3, 100, 20, 100}, million / 2, 3000, 5, true},
      {"half the gallery, ranked", {1, 64, 16, 64}, million, 16, million / 2},
  };
  for (Case job : cases) {
    job.rows = std::max<Index>(job.rows * bench.setting("fraction", 1), job.top + 1);
    const std::string name = fmt::format("score {} x {}, {} x {}: {}", job.rows, job.probes, job.geometry.members,
                                         job.geometry.dims, job.name);
    if (!bench.wants(name)) continue;
    const double values = static_cast<double>(job.rows) * job.geometry.members * job.geometry.dims;
    const Work work = job.probes == 1 ? Work{values, "GB/s"} : Work{values * job.probes, "G/s"};
    Workload workload(bench.gpu(), job);
    workload.check();
    bench.time(name, "rankfold", work, [&] { workload.launch(job.pruned); });
    if (job.name.ends_with("bound on")) time_cublas(bench, job, name, work);
  }
}

}  // namespace rankfold::bench
