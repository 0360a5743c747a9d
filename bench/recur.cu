// The recurrence beside cuRAND, which only generates as many Philox values and stores them.

#include <curand.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <string>

#include "bench/harness.hpp"
#include "kernels/recur/recur.hpp"

namespace rankfold::bench {
namespace {

constexpr Index checked_values = 1 << 22;

// All the work of a run, on either device.
class Recurrence {
 public:
  Recurrence(const Device& device, const std::vector<int>& permutation, const recur::Window& window)
      : device_(device),
        tables_(device, permutation),
        window_(window),
        rows_(window.steps.size() / window.stride),
        sums_(device, rows_ * window.chains.size() * std::ssize(permutation)),
        states_(device, sums_.size()) {}

  void launch() {
    device_.set_bytes(sums_.data(), 0, sums_.bytes());
    dispatch(device_, [&](const auto& on) {
      const recur::Snapshots snapshots{window_.chains.size(), rows_, window_.stride, window_.stride};
      recur::add_increments(on, tables_.tracks(), {}, window_, sums_.data());
      recur::accumulate_rows(on, rows_, sums_.size() / rows_, sums_.data());
      recur::write_states(on, tables_.tracks(), {}, snapshots, sums_.data(), states_.data());
    });
  }

  std::vector<std::int64_t> result() {
    launch();
    return states_.download();
  }

 private:
  const Device& device_;
  recur::TrackTables tables_;
  recur::Window window_;
  Index rows_;
  Buffer<std::int64_t> sums_;
  Buffer<std::int64_t> states_;
};

void measure(const Bench& bench, const std::string& name, const std::vector<int>& permutation, Index chains,
             Index steps, Index every) {
  if (!bench.wants(name)) return;
  const Index lanes = std::ssize(permutation);
  const Index few_steps = std::min(steps, checked_values / lanes);
  const recur::Window part{{0, checked_values / (few_steps * lanes)}, {0, few_steps}, std::min(every, few_steps)};
  const Cpu cpu(1);
  verify(Recurrence(bench.gpu(), permutation, part).result() == Recurrence(cpu, permutation, part).result(), name);
  Recurrence whole(bench.gpu(), permutation, {{0, chains}, {0, steps}, every});
  bench.time(name, "rankfold", {1.0 * chains * steps * lanes, "G/s"}, [&] { whole.launch(); });
}

void time_curand(const Bench& bench, const std::string& name) {
  if (!bench.wants(name)) return;
  Buffer<unsigned> values(bench.gpu(), Index{1} << 30);
  curandGenerator_t generator = nullptr;
  verify(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10) == CURAND_STATUS_SUCCESS,
         "starting cuRAND");
  curandSetStream(generator, bench.gpu().stream());
  bench.time(name, "cuRAND", {1.0 * values.size(), "G/s"}, [&] {
    verify(curandGenerate(generator, values.data(), values.size()) == CURAND_STATUS_SUCCESS, "cuRAND");
  });
  curandDestroyGenerator(generator);
}

std::vector<int> random_permutation(int lanes) {
  std::vector<int> permutation(lanes);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::ranges::shuffle(permutation, std::mt19937(1));
  return permutation;
}

}  // namespace

void run(const Bench& bench) {
  const std::vector<int> shuffle = recur::perfect_shuffle(32);
  measure(bench, "recur one chain of 2^28 steps", shuffle, 1, 1 << 28, 1 << 28);
  time_curand(bench, "recur one chain of 2^28 steps");
  measure(bench, "recur 2^18 chains of 1024 steps", shuffle, 1 << 18, 1024, 1024);
  measure(bench, "recur 65536 shuffled lanes", recur::perfect_shuffle(65536), 1, 1 << 16, 1 << 16);
  measure(bench, "recur 31 lanes, random permutation", random_permutation(31), 1, 1 << 27, 1 << 27);
  measure(bench, "recur 65536 lanes, random permutation", random_permutation(65536), 1, 1 << 15, 1 << 15);
  measure(bench, "recur history of every step", shuffle, 1, 1 << 21, 1);
}

}  // namespace rankfold::bench
