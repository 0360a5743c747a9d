#include "algorithms/denoise/gaps.hpp"
#include "algorithms/denoise/routes.hpp"
#include "kernels/denoise/swt/stationary.hpp"
#include "kernels/dot/dot.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Columns, denoise::Moments, denoise::Stretch;

/// Of a wide table, about this much is transposed at a time, so that the rows need little memory and stay in a cache.
constexpr Index gpu_transposed_bytes = 64 * mebibyte;
constexpr Index cpu_transposed_bytes_per_thread = 512 * kibibyte;
constexpr Index least_transposed_columns = 16;

/// The kernels of a pass.
class Denoiser {
 public:
  Denoiser(const Job& job, const DenoiseWork& work)
      : device_(job.device()),
        work_(work),
        steps_(denoise::Steps::on(device_, work.working())),
        gaps_(job, work, *steps_),
        shares_folds_(job.reads_folds()) {}

  /// The run that saved a checkpoint may not have measured.
  std::vector<Fold> start_folds() {
    invalid_ = Buffer<std::int64_t>::zeros(device_, 1);
    if (!shares_folds_ && work_.bridges) known_invalid_ = 0;
    std::vector<Fold> folds{{invalid_, comm::Reduction::sum}};
    if (!work_.measures) return folds;
    sums_ = Buffer<std::int64_t>::zeros(device_, 3 * exact::limb_count);
    folds.emplace_back(sums_, comm::Reduction::sum).is_optional = true;
    return folds;
  }

  /// Returns how many signals were measured.
  Index add_folds_to(DenoiseTotals& totals) const {
    totals.invalid += known_invalid_ && !shares_folds_ ? *known_invalid_ : invalid_.download()[0];
    if (!work_.measures) return 0;
    const std::vector<std::int64_t> limbs = sums_.download();
    const auto sum = [&](int which) { return exact::from_limbs(std::span(limbs).subspan(which * exact::limb_count)); };
    for (int which = 0; which < 2; ++which) exact::merge(totals.deviations[which], sum(which));
    return static_cast<Index>(exact::to_double(sum(2)));
  }

  Index scratch_bytes(Index slabs, Index width) const {
    const Index rows = slabs * columns_at_once(slabs, width);
    Scratch scratch;
    take_room(scratch, rows);
    const Index transform = work_.recipe.stationary
                                ? denoise::stationary_bytes(device_, work_.recipe, work_.working(), rows)
                                : bytes_for(work_.recipe, rows);
    return scratch.used() + std::max(transform, work_.estimates_sigmas ? bytes_for(noise_recipe(), rows) : 0);
  }

  /// The tile's signals count from `first`. `output` and `sigmas` are null if they are not wanted.
  void compute(Index first, const Columns& input, std::byte* output, double* sigmas, Scratch scratch) {
    const Index value_bytes = size_of(work_.working());
    const Index step = columns_at_once(input.slabs, input.width);
    for (Index column = 0; column < input.width; column += step) {
      Columns part = input;
      part.values += column * size_of(input.dtype);
      part.width = std::min(step, input.width - column);
      Scratch rest = scratch;
      Room room = take_room(rest, part.slabs * part.width);
      if (!turns() && output) room.result.values = output;
      if (turns()) steps_->transpose_to_rows(part, room.original);
      if (!turns() && converts()) convert({part.values, part.dtype, part.slabs, room.original.values});
      if (!turns() && !converts()) room.original.values = part.values;

      denoise_rows(first + column, room, sigmas ? sigmas + column : nullptr, rest);
      if (!turns() || !output) continue;
      part.values = output + column * value_bytes;
      steps_->transpose_to_columns(room.result, part);
    }
  }

 private:
  struct Room {
    Stretch original;
    Stretch result;
    GapMender::Room gaps;
    denoise::Findings noise;
    std::int64_t* uncounted = nullptr;
    Moments* leaves = nullptr;
    double* deviations = nullptr;
  };

  bool turns() const { return work_.width > 1; }
  /// The decimated transform reads any type, and the other steps only the working one.
  bool converts() const {
    return work_.source->dtype() != work_.working() &&
           (work_.recipe.stationary || work_.measures || work_.estimates_sigmas);
  }
  DType original_type() const { return turns() || converts() ? work_.working() : work_.source->dtype(); }
  Index leaves_per_row() const { return ceil_div(work_.samples(), Moments::leaf_length); }

  Index columns_at_once(Index slabs, Index width) const {
    if (slabs > 1 || width == 1) return width;
    const Index bytes = device_.is_gpu() ? gpu_transposed_bytes : cpu_transposed_bytes_per_thread * device_.threads();
    const Index least = std::max<Index>(least_transposed_columns, device_.threads());
    return std::min(width, round_up(ceil_div(bytes, work_.samples() * size_of(work_.working())), least));
  }

  denoise::Recipe noise_recipe() const {
    return {work_.recipe.wavelet, work_.samples(), 1, work_.recipe.boundary, {denoise::Rule::universal}};
  }

  Index bytes_for(const denoise::Recipe& recipe, Index rows) const {
    return dispatch(device_, [&](const auto& on) { return denoise::scratch_bytes(on, recipe, original_type(), rows); });
  }

  Room take_room(Scratch& scratch, Index rows) const {
    const auto rows_if = [&](bool needed) {
      Stretch taken = Stretch::take(scratch, work_.working(), needed ? rows : 0, work_.samples());
      taken.rows = rows;
      return taken;
    };
    Room room{rows_if(turns() || converts()), rows_if(turns() || !work_.output), gaps_.take_room(scratch, rows)};
    room.original.value_bytes = size_of(original_type());
    if (work_.estimates_sigmas) {
      room.noise = denoise::Findings::take(scratch, rows, 1);
      room.uncounted = scratch.take<std::int64_t>(1);
    }
    if (work_.measures) {
      room.leaves = scratch.take<Moments>(rows * leaves_per_row());
      room.deviations = scratch.take<double>(2 * rows);
    }
    return room;
  }

  void convert(const denoise::Signals& signals) const {
    dispatch(device_, [&](const auto& on) { denoise::convert(on, signals, work_.samples()); });
  }

  void denoise_rows(Index first, const Room& room, double* sigmas, Scratch scratch) {
    const Index end = first + room.result.rows;
    Index next = 0;
    for (auto kept = work_.kept.lower_bound(first); kept != work_.kept.lower_bound(end); ++kept) {
      const Range row{*kept - first, *kept - first + 1};
      denoise_run({next, row.begin}, room, sigmas, scratch);
      convert({room.original.signals(row).values, original_type(), 1, room.result.signals(row).values});
      const auto none = quiet_nan<double>();
      if (sigmas) device_.upload(sigmas + row.begin, &none, sizeof none);
      next = row.end;
    }
    denoise_run({next, room.result.rows}, room, sigmas, scratch);
  }

  void transform(const denoise::Signals& signals, const Room& room, double* sigmas, Scratch scratch) {
    dispatch(device_, [&](const auto& on) {
      if (sigmas) {
        denoise::apply(on, noise_recipe(), {signals.input, signals.dtype, signals.rows, signals.output, room.noise},
                       room.uncounted, scratch);
        steps_->sigmas(room.noise.rows, signals.rows, sigmas);
      }
      if (!work_.recipe.stationary) return denoise::apply(on, work_.recipe, signals, invalid_.data(), scratch);
      denoise::apply_stationary(on, work_.recipe, signals, invalid_.data(), scratch);
    });
  }

  void denoise_run(Range rows, const Room& room, double* sigmas, Scratch scratch) {
    if (rows.empty()) return;
    const Stretch original = room.original.signals(rows);
    const Stretch result = room.result.signals(rows);
    const auto transform_from = [&](const Stretch& input, DType dtype, Range some) {
      transform({input.values, dtype, some.size(), result.signals(some).values}, room,
                sigmas ? sigmas + rows.begin + some.begin : nullptr, scratch);
    };
    // The transform counts the signals that are not finite anyway, so gaps are looked for only if it has met one.
    if (work_.bridges && !known_invalid_) known_invalid_ = invalid_.download()[0];
    transform_from(original, original_type(), {0, rows.size()});
    Stretch centres = original;
    if (known_invalid_ && invalid_.download()[0] != *known_invalid_) {
      device_.upload(invalid_.data(), &*known_invalid_, invalid_.bytes());
      gaps_.mend(original, original_type(), result, room.gaps,
                 [&](const Stretch& bridged, Range some) { transform_from(bridged, work_.working(), some); });
      centres = room.gaps.centres;
      known_invalid_ = invalid_.download()[0];
    }
    if (!work_.measures) return;

    steps_->moments(original, result, centres, !work_.recipe.drops_approximation, room.leaves, leaves_per_row());
    steps_->deviations(room.leaves, rows.size(), leaves_per_row(), room.deviations);
    for (int which = 0; which < 3; ++which) {
      const dot::Operand terms =
          which < 2 ? dot::Operand{room.deviations + which * rows.size(), DType::float64} : dot::ones;
      dispatch(device_, [&](const auto& on) {
        dot::accumulate(on, terms, dot::ones, rows.size(), sums_.data() + which * exact::limb_count);
      });
    }
  }

  const Device& device_;
  const DenoiseWork& work_;
  std::unique_ptr<denoise::Steps> steps_;
  GapMender gaps_;
  /// Whether the folds are merged or saved, so that only the device knows their values.
  bool shares_folds_;
  Buffer<std::int64_t> invalid_;
  /// What that held after the last signals, if gaps are bridged. A resumed pass starts with its own.
  std::optional<std::int64_t> known_invalid_;
  /// Accumulators for the two deviations, and for the number of signals in them.
  Buffer<std::int64_t> sums_;
};

/// Kernels only read a tile's input.
Columns input_of(const Tile& tile, const DenoiseWork& work, Index slabs, Index width) {
  return {const_cast<std::byte*>(tile.inputs[0]), work.source->dtype(), slabs, work.samples(), width, width};
}

/// The pass over all slabs or, if one is named, over its columns. Returns how many signals it measured.
Index run_pass(Job& job, const DenoiseWork& work, std::optional<Index> slab, Index tile_rows, DenoiseTotals& totals) {
  const Index samples = work.samples();
  const Slicing slicing =
      slab ? by_columns({*slab * samples, (*slab + 1) * samples}, work.width) : by_rows(samples * work.width);
  const Index first = slab.value_or(0) * work.width;
  const Index per_row = slab ? 1 : work.width;
  Denoiser denoiser(job, work);
  Pass pass{
      .name = work.output ? "denoising" : "measuring",
      .rows = slab ? work.width : work.slabs,
      .inputs = {{work.source, slicing}},
      .folds = denoiser.start_folds(),
      .scratch_bytes =
          [&](Index rows) { return slab ? denoiser.scratch_bytes(1, rows) : denoiser.scratch_bytes(rows, work.width); },
      .preferred_tile_rows = tile_rows,
      // A CPU thread takes whole signals.
      .granule = job.device().is_gpu() ? 1 : ceil_div(job.device().threads(), per_row)};
  if (work.output) pass.outputs.push_back({work.output, slicing});
  if (work.sigmas) pass.outputs.push_back({work.sigmas, by_rows(per_row, first)});
  pass.compute = [&](const Tile& tile) {
    const Columns input =
        slab ? input_of(tile, work, 1, tile.rows.size()) : input_of(tile, work, tile.rows.size(), work.width);
    denoiser.compute(first + tile.rows.begin * per_row, input, work.output ? tile.outputs[0] : nullptr,
                     work.sigmas ? tile.output<double>(1) : nullptr, tile.scratch);
  };
  job.run(pass);
  return denoiser.add_folds_to(totals);
}

/// An earlier run of a resumed job may not have measured its signals. All are then denoised again, to no output.
template <class Passes>
DenoiseTotals with_all_measured(const DenoiseWork& work, const Passes& passes) {
  DenoiseTotals totals;
  const Index measured = passes(work, totals);
  if (!work.measures || measured == work.slabs * work.width - std::ssize(work.kept)) return totals;
  DenoiseWork again = work;
  again.output = again.sigmas = nullptr;
  totals = {};
  passes(again, totals);
  return totals;
}

}  // namespace

Index whole_signal_bytes(const Job& job, const DenoiseWork& work, Index columns) {
  const Index tile_bytes = columns * work.samples() * (size_of(work.source->dtype()) + size_of(work.working()));
  return tile_bytes + Denoiser(job, work).scratch_bytes(1, columns);
}

DenoiseTotals denoise_slabs(Job& job, const DenoiseWork& work) {
  return with_all_measured(
      work, [&](const DenoiseWork& own, DenoiseTotals& totals) { return run_pass(job, own, std::nullopt, 0, totals); });
}

DenoiseTotals denoise_columns(Job& job, const DenoiseWork& work, Index least_columns) {
  const Index columns = std::max(least_columns, gpu_transposed_bytes / (work.samples() * size_of(work.working())));
  return with_all_measured(work, [&](const DenoiseWork& own, DenoiseTotals& totals) {
    Index measured = 0;
    for (Index slab = 0; slab < work.slabs; ++slab) measured += run_pass(job, own, slab, columns, totals);
    return measured;
  });
}

void add_whole_signal(Job& job, const DenoiseWork& work, Envelope& envelope) {
  const Device& device = job.device();
  const Index column = envelope.signal() % work.width;
  const Resident stored =
      job.gather(*work.source, work.part(envelope.signal() / work.width, {column, column + 1}, {0, work.samples()}));
  DenoiseWork lone = work;
  lone.width = 1;
  lone.measures = lone.estimates_sigmas = false;
  Denoiser denoiser(job, lone);
  denoiser.start_folds();
  const Index value_bytes = size_of(work.working());
  const auto as_row = [&](Buffer<std::byte>& values) {
    return Stretch{values.data(), value_bytes, 1, work.samples(), work.samples()};
  };
  Buffer<std::byte> before(device, work.samples() * value_bytes);
  Buffer<std::byte> after(device, before.size());
  Buffer<std::byte> scratch(device, denoiser.scratch_bytes(1, 1));
  const Columns input = input_of({.inputs = {stored.data}}, lone, 1, 1);
  denoise::Steps::on(device, work.working())->transpose_to_rows(input, as_row(before));
  denoiser.compute(envelope.signal(), input, after.data(), nullptr, Scratch(scratch));
  envelope.add(device, 0, as_row(before), as_row(after));
}

}  // namespace rankfold::algorithms
