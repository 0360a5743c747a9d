// Each thread takes a window of a signal through every level and back, with a few vectors of sums in registers.

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::denoise {
namespace {

/// Sums are formed in blocks of four vectors, which on the widest CPU are this many bytes.
constexpr int longest_block_bytes = 256;
constexpr Index least_width = 4096;
constexpr Index width_per_reach = 8;
constexpr Index samples_per_task = 1 << 15;

/// How rows are cut into windows and shared out.
struct Schedule {
  Index windows;
  Index width;
  Ring ring;
  /// Of a thread's arrays. Each is followed by a block that repeats its start, so that a block of a ring is
  /// consecutive.
  Index pitch;
  Index values_per_thread;
  Index windows_per_task;
  int threads;

  Schedule(const Cpu& cpu, const Recipe& recipe, Index value_bytes, Index rows)
      : windows(ceil_div(recipe.samples,
                         std::max(least_width, width_per_reach * reach_of(recipe.wavelet.taps(), recipe.levels)))),
        width(ceil_div(recipe.samples, windows)),
        ring(Ring::of(recipe, width)),
        pitch(round_up(ring.length, longest_block_bytes / value_bytes) + longest_block_bytes / value_bytes),
        values_per_thread((recipe.levels + 2) * pitch),
        windows_per_task(ceil_div(samples_per_task, width)),
        threads(static_cast<int>(std::clamp<Index>(ceil_div(rows * windows, windows_per_task), 1, cpu.threads()))) {}
};

template <class Real, int vector_bytes>
class Window {
 public:
  Window(const Stationary<Real>& plan, const Schedule& schedule, Real* memory)
      : plan_(plan), ring_(schedule.ring), pitch_(schedule.pitch), memory_(memory) {}

  void denoise(const Signals& signals, Index row, Range outputs) const {
    const RowFacts facts = signals.findings.rows[row];
    load(static_cast<const Real*>(signals.input) + row * plan_.samples, outputs.begin - ring_.halo,
         Centring<Real>::of(facts));
    for (int j = 1; j <= plan_.levels; ++j) analyse(j, plan_.cutoff(signals.findings, row, j));
    for (int j = plan_.levels; j >= 1; --j) synthesise(j);
    const Real* result = approximation(0) + ring_.halo;
    Real* output = static_cast<Real*>(signals.output) + row * plan_.samples + outputs.begin;
    for (Index i = 0, count = outputs.size(); i < count; ++i) output[i] = plan_.restore(result[i], facts);
  }

 private:
  static constexpr int block = 4 * vector_bytes / sizeof(Real);

  Real* approximation(int level) const { return memory_ + level % 2 * pitch_; }
  Real* detail(int level) const { return memory_ + (level + 1) * pitch_; }

  /// The places from which the levels up to this one make the outputs.
  Range behind_outputs(int level) const {
    if (ring_.halo == 0) return {0, ring_.length};
    return {(ring_.halo - plan_.reach(level)) / block * block, ring_.length - ring_.halo};
  }

  void close_ring(Real* values) const {
    for (Index i = 0; ring_.halo == 0 && i < block; ++i) values[ring_.length + i] = values[i];
  }

  void load(const Real* signal, Index first, Centring<Real> centring) const {
    Real* values = approximation(0);
    const Range inside = Range{0, ring_.length}.within({-first, plan_.samples - first});
    for (Index i = inside.begin; i < inside.end; ++i) values[i] = centring.centre(signal[first + i]);
    for (const Range outside : {Range{0, inside.begin}, Range{inside.end, ring_.length}}) {
      for (Index i = outside.begin; i < outside.end; ++i)
        values[i] = centring.centre(signal[plan_.sample_at(first + i)]);
    }
    close_ring(values);
  }

  /// Calls `body(k, values)` with the block that each tap weighs. They are `step` apart around the ring.
  template <class Body>
  void for_each_tap(const Real* ring, Index first, Index step, const Body& body) const {
    for (int k = 0; k < plan_.taps; ++k, first += first + step < ring_.length ? step : step - ring_.length) {
      body(k, ring + first);
    }
  }

  static void add(Real (&sums)[block], Real weight, const Real* values) {
#pragma GCC unroll 64
    for (int i = 0; i < block; ++i) sums[i] = std::fma(weight, values[i], sums[i]);
  }

  void analyse(int j, Real cutoff) const {
    const FilterPair<Real>& filters = plan_.filters.analysis;
    const Index step = (Index{1} << (j - 1)) % ring_.length;
    const Range details = plan_.kept.has(j) ? behind_outputs(j) : Range{};
    const Shrink how = plan_.shrink;
    for (Index first = 0; first < ring_.length - (ring_.halo == 0 ? 0 : plan_.reach(j)); first += block) {
      Real smooth[block] = {};
      Real sharp[block] = {};
      for_each_tap(approximation(j - 1), first, step, [&](int k, const Real* values) {
        add(smooth, filters.low[k], values);
        add(sharp, filters.high[k], values);
      });
      std::copy_n(smooth, block, approximation(j) + first);
      if (first < details.begin || first >= details.end) continue;
      for (int i = 0; i < block; ++i) detail(j)[first + i] = shrunk(sharp[i], cutoff, how);
    }
    close_ring(approximation(j));
    if (plan_.kept.has(j)) close_ring(detail(j));
  }

  void synthesise(int j) const {
    const FilterPair<Real>& filters = plan_.filters.synthesis;
    const Index step = ring_.length - (Index{1} << (j - 1)) % ring_.length;
    const Range made = behind_outputs(j - 1);
    // Blocks start where they are needed, since one that started before the ring would not wrap around.
    for (Index first = ring_.halo == 0 ? 0 : ring_.halo - plan_.reach(j - 1); first < made.end; first += block) {
      Real sums[block] = {};
      if (j < plan_.levels || plan_.keeps_approximation) {
        for_each_tap(approximation(j), first, step,
                     [&](int k, const Real* values) { add(sums, filters.low[k], values); });
      }
      if (plan_.kept.has(j)) {
        for_each_tap(detail(j), first, step, [&](int k, const Real* values) { add(sums, filters.high[k], values); });
      }
      std::copy_n(sums, block, approximation(j - 1) + first);
    }
    close_ring(approximation(j - 1));
  }

  const Stationary<Real>& plan_;
  Ring ring_;
  Index pitch_;
  Real* memory_;
};

template <class Real>
void average_as(const Cpu& cpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  const Stationary<Real> plan(recipe);
  const Schedule schedule(cpu, recipe, sizeof(Real), signals.rows);
  Real* memory = scratch.take<Real>(schedule.threads * schedule.values_per_thread);
  parallel_for(
      schedule.threads, signals.rows * schedule.windows, schedule.windows_per_task, [&](Range task, int thread) {
        vectorised([&](auto tag) {
          const Window<Real, tag.vector_bytes> window(plan, schedule, memory + thread * schedule.values_per_thread);
          for (Index i = task.begin; i < task.end; ++i) {
            window.denoise(signals, i / schedule.windows,
                           balanced_part(recipe.samples, schedule.windows, i % schedule.windows));
          }
        });
      });
}

}  // namespace

Index averaging_bytes(const Cpu& cpu, const Recipe& recipe, DType dtype, Index rows) {
  const Schedule schedule(cpu, recipe, size_of(dtype), rows);
  return round_up(schedule.threads * schedule.values_per_thread * size_of(dtype), device_alignment);
}

void average_shifts(const Cpu& cpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  (signals.dtype == DType::float32 ? average_as<float> : average_as<double>)(cpu, recipe, signals, scratch);
}

}  // namespace rankfold::denoise
