#include "algorithms/denoise/long/sure.hpp"

namespace rankfold::algorithms {
namespace {

struct Room {
  denoise::Stretch rows;
  denoise::RowFacts* facts;
  std::int64_t* uncounted;

  Room(Scratch& scratch, const DenoiseWork& work, Index signals)
      : rows(denoise::Stretch::take(scratch, work.working(), signals, work.samples())),
        facts(scratch.take<denoise::RowFacts>(signals)),
        uncounted(scratch.take<std::int64_t>(1)) {}
};

Index scratch_bytes(const Device& device, const DenoiseWork& work, Index signals) {
  Scratch scratch;
  [[maybe_unused]] const Room room(scratch, work, signals);
  const Index transform = dispatch(
      device, [&](const auto& on) { return denoise::scratch_bytes(on, work.recipe, work.working(), signals); });
  return scratch.used() + std::max(transform, denoise::Steps::outline_bytes(signals, work.samples()));
}

}  // namespace

Index sure_bytes(const Device& device, const DenoiseWork& work, Index signals) {
  return signals * work.samples() * size_of(work.source->dtype()) + scratch_bytes(device, work, signals);
}

Buffer<double> sure_cutoffs(Job& job, const DenoiseWork& work, const SignalColumns& signals, bool has_gaps) {
  const Device& device = job.device();
  const int levels = work.recipe.levels;
  const auto steps = denoise::Steps::on(device, work.working());
  // Each cutoff is written by one rank, and is zero on the others.
  auto fold = Buffer<std::int64_t>::zeros(device, signals.width * levels);
  const auto part = [&](Range some) {
    return SignalColumns{signals.first + some.begin, some.size(), signals.pitch}.part({0, work.samples()});
  };
  const auto compute = [&](const Tile& tile) {
    const Index count = tile.rows.size();
    Scratch rest = tile.scratch;
    const Room room(rest, work, count);
    steps->transpose_to_rows(
        {const_cast<std::byte*>(tile.inputs[0]), work.source->dtype(), 1, work.samples(), count, count}, room.rows);
    if (has_gaps) steps->bridge(room.rows, 0, nullptr, rest);
    const denoise::Findings found{room.facts, reinterpret_cast<double*>(fold.data()) + tile.rows.begin * levels,
                                  levels};
    dispatch(device, [&](const auto& on) {
      denoise::apply(on, work.recipe, {room.rows.values, work.working(), count, room.rows.values, found},
                     room.uncounted, rest);
    });
  };
  job.run({.name = "finding the noise",
           .rows = signals.width,
           .inputs = {{work.source, {work.samples(), part}}},
           .folds = {{fold, comm::Reduction::sum}},
           .scratch_bytes = [&](Index count) { return scratch_bytes(device, work, count); },
           .granule = device.is_gpu() ? 1 : device.threads(),
           .compute = compute});
  Buffer<double> cutoffs(device, fold.size());
  device.copy(cutoffs.data(), fold.data(), fold.bytes());
  return cutoffs;
}

}  // namespace rankfold::algorithms
