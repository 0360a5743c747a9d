// Times `denoise` beside a device copy of the same signals. Some rows of each result are first held to the CPU's.

#include <cstdio>
#include <cstring>

#include "bench/harness.hpp"
#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::bench {
namespace {

using namespace denoise;

/// About this many samples at each end of a result are checked.
constexpr Index checked_samples = 1 << 18;

struct Case {
  std::string options;
  Index rows;
  Recipe recipe;
};

std::string wavelet_option(const std::string& wavelet) { return wavelet == "db3" ? "" : wavelet + ", "; }

/// Drops the finest `details` bands, and perhaps the approximation.
Case filtering(Index rows, Index samples, const std::string& wavelet = "db3", int details = 1, bool baseline = true) {
  Recipe recipe{find_wavelet(wavelet), samples, 0, Boundary::symmetric, {}, LevelSet::up_to(details), baseline};
  recipe.levels = default_levels(recipe);
  std::string bands = baseline ? ",a" : "";
  for (int level = details; level >= 1; --level) bands.insert(0, ",d" + std::to_string(level));
  return {wavelet_option(wavelet) + "--drop " + bands.substr(1), rows, recipe};
}

Case circular(Case job) {
  job.options += " --boundary circular";
  job.recipe.boundary = Boundary::circular;
  return job;
}

Case thresholding(Index rows, Index samples, const std::string& wavelet = "db3", Rule rule = Rule::bayes) {
  Recipe recipe{find_wavelet(wavelet), samples, 0, Boundary::symmetric, {rule}};
  recipe.levels = default_levels(recipe);
  return {wavelet_option(wavelet) + (rule == Rule::bayes ? "bayes" : "sure"), rows, recipe};
}

Case stationary(Index rows, Index samples, const std::string& wavelet = "sym4") {
  Recipe recipe{find_wavelet(wavelet),           samples, 0,     Boundary::symmetric,
                {Rule::universal, Shrink::hard}, {},      false, true};
  recipe.levels = default_levels(recipe);
  return {wavelet + ", --stationary", rows, recipe};
}

Case highpass(Index rows, Index samples, int levels) {
  return {"--highpass, " + std::to_string(levels) + " levels",
          rows,
          {find_wavelet("sym4"), samples, levels, Boundary::symmetric, {}, {}, true, true}};
}

template <class On>
Index bytes_for(const On& on, const Recipe& recipe, DType dtype, Index rows) {
  return recipe.stationary ? stationary_bytes(on, recipe, dtype, rows) : scratch_bytes(on, recipe, dtype, rows);
}

template <class On>
void transform(const On& on, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch) {
  recipe.stationary ? apply_stationary(on, recipe, signals, invalid, scratch)
                    : apply(on, recipe, signals, invalid, scratch);
}

template <class Real>
bool matches_cpu(const Gpu& gpu, const Recipe& recipe, const Real* input, const Real* output, Index rows) {
  const Cpu cpu(gpu.threads());
  const std::vector<Real> signals = gpu.fetch(input, rows * recipe.samples);
  const std::vector<Real> found = gpu.fetch(output, rows * recipe.samples);
  std::vector<Real> expected(signals.size());
  Buffer<std::byte> scratch(cpu, bytes_for(cpu, recipe, dtype_of<Real>, rows));
  std::int64_t invalid = 0;
  transform(cpu, recipe, {signals.data(), dtype_of<Real>, rows, expected.data()}, &invalid, Scratch(scratch));
  return std::memcmp(found.data(), expected.data(), found.size() * sizeof(Real)) == 0;
}

/// Slow waves with steps, and noise.
template <class Real>
struct Signal {
  __device__ Real operator()(Index i) const {
    return 5 * sinpi(static_cast<double>(i) / 300) + (i % 1009 < 400 ? 4 : 0) + random_normal(1, i);
  }
};

template <class Real>
void measure(const Bench& bench, const Case& job) {
  const Recipe& recipe = job.recipe;
  const std::string name = "denoise: " + std::to_string(job.rows) + " x " + std::to_string(recipe.samples) + " " +
                           std::string(name_of(dtype_of<Real>)) + ", " + job.options;
  if (!bench.wants(name)) return;
  const Gpu& gpu = bench.gpu();
  const auto input = tabulate<Real>(gpu, job.rows * recipe.samples, Signal<Real>{});
  auto output = Buffer<Real>::zeros(gpu, input.size());
  auto invalid = Buffer<std::int64_t>::zeros(gpu, 1);
  Buffer<std::byte> scratch(gpu, bytes_for(gpu, recipe, dtype_of<Real>, job.rows));
  const auto launch = [&] {
    transform(gpu, recipe, {input.data(), dtype_of<Real>, job.rows, output.data()}, invalid.data(), Scratch(scratch));
  };

  launch();
  const Index checked_rows = ceil_div(checked_samples, recipe.samples);
  for (const Index first : {Index{0}, (job.rows - checked_rows) * recipe.samples}) {
    verify(matches_cpu(gpu, recipe, input.data() + first, output.data() + first, checked_rows), name);
  }
  const Work work{2.0 * input.bytes(), "GB/s"};
  const double seconds = bench.time(name, "rankfold", work, launch);
  const double copy = bench.time(name, "copy", work, [&] { gpu.copy(output.data(), input.data(), input.bytes()); });
  std::fprintf(stderr, "%s: %.2f times a copy\n", name.c_str(), seconds / copy);
}

}  // namespace

void run(const Bench& bench) {
  // The band filter, and then its neighbours in bands, wavelet and length.
  measure<float>(bench, circular(filtering(160'000, 128)));
  for (const Case& job :
       {filtering(160'000, 128), filtering(160'000, 128, "db3", 1, false), filtering(160'000, 128, "db3", 0)})
    measure<float>(bench, job);
  for (const char* wavelet : {"haar", "sym4", "bior4.4", "sym8"})
    measure<float>(bench, filtering(160'000, 128, wavelet));
  for (const Index samples : {32, 64, 100, 127, 129, 256, 1000, 4096, 10'000, 20'000})
    measure<float>(bench, filtering(160'000 * 128 / samples, samples));
  for (const Case& job :
       {circular(filtering(40'000, 512, "sym8")), filtering(40'000, 512, "sym8"), filtering(32, 1'000'000),
        highpass(8192, 4096, 9), highpass(32, 1'000'000, 9), highpass(32, 1'000'000, 10)}) {
    measure<float>(bench, job);
  }
  for (const Case& job :
       {thresholding(16'384, 4096), thresholding(32, 1'000'000), thresholding(160'000, 128),
        thresholding(40'000, 1000, "sym4"), thresholding(8192, 5000, "sym8"), thresholding(2000, 20'000),
        thresholding(1, 30'000'000), thresholding(8192, 4096, "db3", Rule::sure), stationary(16'384, 4096),
        stationary(32, 1'000'000), stationary(8192, 5000, "sym8")}) {
    measure<float>(bench, job);
  }
  for (const Case& job :
       {circular(filtering(160'000, 128)), filtering(160'000, 128), filtering(40'000, 512), filtering(20'000, 1000),
        thresholding(8192, 4096), thresholding(16, 1'000'000), stationary(8192, 4096)}) {
    measure<double>(bench, job);
  }
}

}  // namespace rankfold::bench
