// Each thread takes one long signal at a time, or a cache line's width of short ones side by side.

#include <algorithm>
#include <atomic>
#include <functional>

#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/denoise/dwt/cpu_filters.hpp"
#include "kernels/denoise/steps/cpu_transposer.hpp"
#include "kernels/denoise/thresholds/cpu_statistics.hpp"

namespace rankfold::denoise {
namespace {

constexpr Index longest_side_by_side = 256;
constexpr int side_by_side_bytes = 64;
/// Threads take about this many samples at a time.
constexpr Index samples_per_task = 1 << 17;

/// Where a worker's arrays are in its part of the scratch memory, in values.
struct Workspace {
  std::array<Index, max_levels + 1> length{};
  std::array<Index, max_levels + 1> detail{};
  /// For the even levels and the odd ones. A lone signal is read and written where it is.
  std::array<Index, 2> approximation{};
  /// For several signals, or one band of each, as separate rows.
  Index apart = 0;
  /// Room to rearrange one band, and for a bin number for each of its values.
  Index spare = 0;
  Index bins = 0;
  Index size = 0;

  Workspace(const Recipe& recipe, Index value_bytes, Index lanes) {
    const Index slack = std::max(sum_block_bytes / value_bytes, Transposer<float>::side * lanes);
    const auto take = [&](Index count) {
      return std::exchange(size, size + round_up(count + 2 * slack, slack)) + slack;
    };
    const LevelSet needed = needed_details(recipe);
    std::array<Index, 2> longest{};
    for (int j = 0; j <= recipe.levels; ++j) {
      length[j] = band_length(recipe, recipe.samples, j);
      if (j > 0 || lanes > 1) longest[j % 2] = std::max(longest[j % 2], length[j]);
      if (needed.has(j)) detail[j] = take(length[j] * lanes);
    }
    approximation = {take(longest[0] * lanes), take(longest[1] * lanes)};
    if (lanes > 1) apart = take(std::max(longest[0], longest[1]) * lanes);
    if (recipe.thresholding.rule == Rule::none) return;
    const Index longest_band = std::max(length[1], length[recipe.levels]);
    spare = take(longest_band);
    bins = take(ceil_div(longest_band * Index{sizeof(Bin)}, value_bytes));
  }
};

struct Unchanged {
  void operator()(const void* /*values*/, Index /*count*/) const {}
};

template <class Real, int Lanes>
class Worker {
 public:
  Worker(const Recipe& recipe, const Workspace& space, Real* memory)
      : recipe_(recipe), rule_(CutoffRule::of(recipe)), space_(space), memory_(memory), filter_(recipe) {}

  /// Takes up to Lanes rows as far as their cutoffs, and returns how many were invalid.
  Index survey(const Real* input, int rows) {
    vectorised([&](auto) {
      analyse_rows(input, rows);
      for (int j = 2; j <= recipe_.levels; ++j) analyse(j, approximation(j - 1));
    });
    if (rule_.shrunk.bits != 0) choose_cutoffs(rows);
    return std::count_if(peaks_.begin(), peaks_.begin() + rows, std::not_fn(Centring<Real>::fits));
  }

  /// After `survey`. `output` may be its input.
  void finish(Real* output, int rows) {
    vectorised([&](auto) {
      for (int j = recipe_.levels; j > 1; --j) synthesise(j, approximation(j - 1));
      synthesise_rows(output, rows);
    });
  }

  void report(const Findings& findings, Index first_row, int rows) const {
    for (int lane = 0; lane < rows; ++lane) {
      const double sigma = rule_.estimated.has(1) && valid(lane) ? sigmas_[lane][0] : 0;
      findings.rows[first_row + lane] = centrings_[lane].facts(peaks_[lane], sigma);
      for (int j = 1; j <= recipe_.levels; ++j) findings.cutoff(first_row + lane, j) = cutoffs_[j][lane];
    }
  }

 private:
  Real* approximation(int level) const { return memory_ + space_.approximation[level % 2]; }
  Real* detail(int level) const { return memory_ + space_.detail[level]; }
  bool valid(int lane) const { return Centring<Real>::fits(peaks_[lane]); }

  static Index pitch(Index length) { return round_up(length, Transposer<Real>::side); }

  /// Interleaved values as rows, `pitch(length)` apart.
  const Real* take_apart(const Real* values, Index length) const {
    if constexpr (Lanes == 1) return values;
    Transposer<Real>::copy(values, pitch(length), Lanes, memory_ + space_.apart);
    return memory_ + space_.apart;
  }

  /// Runs `centre_row`, and once more with damping if the peak that it leaves is out of range.
  template <class CentreRow>
  void fit_in_range(int lane, Real first_sample, CentreRow centre_row) {
    for (const bool damped : {false, true}) {
      centrings_[lane] = {first_sample, damped};
      peaks_[lane] = 0;
      centre_row();
      if (valid(lane)) break;
    }
  }

  void centre(int lane, const Real* samples, Index count, Real* centred) {
    const Centring<Real> centring = centrings_[lane];
    using Signed = std::make_signed_t<Key<Real>>;  // which every instruction set can compare
    auto peak = static_cast<Signed>(peaks_[lane]);
#pragma omp simd reduction(max : peak)
    for (Index t = 0; t < count; ++t) {
      const Real value = centring.centre(samples[t]);
      centred[t] = value;
      const auto key = static_cast<Signed>(magnitude_key(value));
      peak = peak < key ? key : peak;
    }
    peaks_[lane] = peak;
  }

  /// The first level. Lanes without a row of their own repeat the last.
  void analyse_rows(const Real* input, int rows) {
    const Index samples = recipe_.samples;
    if constexpr (Lanes == 1) {
      const auto centre_strip = [&](Real* values, Index count) { centre(0, values, count, values); };
      fit_in_range(0, input[0], [&] { analyse(1, input, centre_strip); });
    } else {
      Real* centred = memory_ + space_.apart;
      for (int lane = 0; lane < Lanes; ++lane) {
        const Real* row = input + std::min(lane, rows - 1) * samples;
        fit_in_range(lane, row[0], [&] { centre(lane, row, samples, centred + lane * pitch(samples)); });
      }
      Transposer<Real>::copy(centred, Lanes, pitch(samples), approximation(0));
      analyse(1, approximation(0));
    }
  }

  auto restorer(int lane) const {
    return [centring = centrings_[lane], with_offset = !recipe_.drops_approximation](Real value) {
      return centring.restore(value, with_offset);
    };
  }

  /// The first level.
  void synthesise_rows(Real* output, int rows) {
    const Index samples = recipe_.samples;
    if constexpr (Lanes == 1) {
      synthesise(1, output, restorer(0));
    } else {
      synthesise(1, approximation(0));
      const Real* signals = take_apart(approximation(0), samples);
      for (int lane = 0; lane < rows; ++lane) {
        const Real* signal = signals + lane * pitch(samples);
        std::transform(signal, signal + samples, output + lane * samples, restorer(lane));
      }
    }
    for (int lane = 0; lane < rows; ++lane) {
      if (!valid(lane)) std::fill_n(output + lane * samples, samples, quiet_nan<Real>());
    }
  }

  template <class Prepare = Unchanged>
  void analyse(int j, const Real* signal, Prepare prepare = {}) {
    filter_.analyse(signal, space_.length[j - 1], approximation(j), needed_.has(j) ? detail(j) : nullptr,
                    space_.length[j], prepare);
  }

  template <class Finish = std::identity>
  void synthesise(int j, Real* signal, Finish finish = {}) {
    const bool dropped = j == recipe_.levels && recipe_.drops_approximation;
    filter_.synthesise(dropped ? nullptr : approximation(j), recipe_.dropped_details.has(j) ? nullptr : detail(j),
                       rule_.shrunk.has(j) ? &cutoffs_[j] : nullptr, space_.length[j], signal, space_.length[j - 1],
                       finish);
  }

  void choose_cutoffs(int rows) {
    for (int j = 1; j <= recipe_.levels; ++j) {
      if (!needed_.has(j)) continue;
      const Index length = space_.length[j];
      const Real* bands = take_apart(detail(j), length);
      for (int lane = 0; lane < rows; ++lane) {
        if (valid(lane)) choose_cutoff(std::span(bands + lane * pitch(length), length), j, lane);
      }
    }
  }

  void choose_cutoff(std::span<const Real> band, int j, int lane) {
    const auto peak = bits_as<Real>(peaks_[lane]);
    const Real gain = centrings_[lane].gain();
    Real* spare = memory_ + space_.spare;
    if (rule_.estimated.has(j)) {
      sigmas_[lane][j - 1] = Statistics<Real>::sigma(band, KeyRange<Real>::above_rounding(peak, j), spare,
                                                     reinterpret_cast<Bin*>(memory_ + space_.bins));
    }
    if (!rule_.shrunk.has(j)) return;
    const double sigma = rule_.sigma_for(j, sigmas_[lane].data(), gain);
    const double energy = rule_.rule == Rule::bayes ? Statistics<Real>::energy(band, energy_unit(peak)) : 0;
    cutoffs_[j][lane] = rule_.rule == Rule::sure
                            ? Statistics<Real>::sure_cutoff(band, sigma, spare)
                            : rule_.cutoff_for(BandFacts<Real>{space_.length[j], gain, peak, sigma, energy});
  }

  const Recipe& recipe_;
  CutoffRule rule_;
  LevelSet needed_ = needed_details(recipe_);
  const Workspace& space_;
  Real* memory_;
  LevelFilter<Real, Lanes> filter_;
  std::array<Centring<Real>, Lanes> centrings_;
  std::array<Key<Real>, Lanes> peaks_;
  std::array<std::array<double, max_levels>, Lanes> sigmas_;
  std::array<std::array<Real, Lanes>, max_levels + 1> cutoffs_{};
};

/// How rows are shared out.
struct Schedule {
  Index lanes;
  Workspace space;
  Index rows_per_task;
  int threads;

  Schedule(const Cpu& cpu, const Recipe& recipe, Index value_bytes, Index rows)
      : lanes(recipe.samples <= longest_side_by_side ? side_by_side_bytes / value_bytes : 1),
        space(recipe, value_bytes, lanes),
        rows_per_task(round_up(ceil_div(samples_per_task, recipe.samples), lanes)),
        threads(static_cast<int>(std::clamp<Index>(ceil_div(rows, rows_per_task), 1, cpu.threads()))) {}
};

template <class Real>
void convert_range(const Signals& signals, Range values) {
  visit(signals.dtype, [&]<class Stored>(Stored) {
    if constexpr (std::is_same_v<WorkingType<Stored>, Real>) {
      const auto* input = static_cast<const Stored*>(signals.input);
      std::transform(input + values.begin, input + values.end, static_cast<Real*>(signals.output) + values.begin,
                     [](Stored value) { return converted<Real>(value); });
    }
  });
}

template <class Real, int Lanes>
Index denoise_rows(const Recipe& recipe, const Signals& signals, Range rows, const Workspace& space, Real* memory) {
  const bool as_stored = signals.dtype == dtype_of<Real>;
  auto* output = static_cast<Real*>(signals.output);
  const Real* input = as_stored ? static_cast<const Real*>(signals.input) : output;
  Worker<Real, Lanes> worker(recipe, space, memory);
  Index invalid = 0;
  for (Index row = rows.begin; row < rows.end; row += Lanes) {
    const auto count = static_cast<int>(std::min<Index>(Lanes, rows.end - row));
    const Index first = row * recipe.samples;
    if (!as_stored) convert_range<Real>(signals, {first, first + count * recipe.samples});
    invalid += worker.survey(input + first, count);
    signals.findings.rows ? worker.report(signals.findings, row, count) : worker.finish(output + first, count);
  }
  return invalid;
}

template <class Real>
Index denoise_all(const Cpu& cpu, const Recipe& recipe, const Signals& signals, Scratch scratch) {
  const Schedule schedule(cpu, recipe, sizeof(Real), signals.rows);
  Real* memory = scratch.take<Real>(schedule.threads * schedule.space.size);
  const auto run = schedule.lanes == 1 ? denoise_rows<Real, 1> : denoise_rows<Real, side_by_side_bytes / sizeof(Real)>;
  std::atomic<Index> invalid = 0;
  parallel_for(schedule.threads, signals.rows, schedule.rows_per_task, [&](Range rows, int thread) {
    invalid += run(recipe, signals, rows, schedule.space, memory + thread * schedule.space.size);
  });
  return invalid;
}

}  // namespace

Index scratch_bytes(const Cpu& cpu, const Recipe& recipe, DType dtype, Index rows) {
  const Index value_bytes = size_of(working_type(dtype));
  const Schedule schedule(cpu, recipe, value_bytes, rows);
  return round_up(schedule.threads * schedule.space.size * value_bytes, device_alignment);
}

void apply(const Cpu& cpu, const Recipe& recipe, const Signals& signals, std::int64_t* invalid, Scratch scratch) {
  const auto run = working_type(signals.dtype) == DType::float32 ? denoise_all<float> : denoise_all<double>;
  *invalid += run(cpu, recipe, signals, scratch);
}

void convert(const Cpu& cpu, const Signals& signals, Index samples) {
  const auto run = working_type(signals.dtype) == DType::float32 ? convert_range<float> : convert_range<double>;
  parallel_for(cpu.threads(), signals.rows * samples, samples_per_task,
               [&](Range values, int) { run(signals, values); });
}

}  // namespace rankfold::denoise
