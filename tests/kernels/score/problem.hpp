#pragma once

// A scoring problem on the host, with the serial answer and a way to get a device's.

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/score/score.hpp"
#include "reference.hpp"
#include "support/devices.hpp"

namespace rankfold::score {

struct Side {
  Index count = 0;
  std::vector<std::int8_t> values;
  std::vector<double> weights;

  Index width() const { return std::ssize(values) / count; }
  Index weight_width() const { return std::ssize(weights) / count; }
  reference::Item item(Index row) const {
    return {&values[row * width()], weights.empty() ? nullptr : &weights[row * weight_width()]};
  }
};

/// Some rows of a side, on a device.
struct Uploaded {
  Uploaded(const Device& device, const Side& side, Range rows, Index first_number = 0)
      : values(device,
               {side.values.begin() + rows.begin * side.width(), side.values.begin() + rows.end * side.width()}),
        weights(device, {side.weights.begin() + rows.begin * side.weight_width(),
                         side.weights.begin() + rows.end * side.weight_width()}),
        items{.rows = {first_number + rows.begin, first_number + rows.end},
              .values = values.data(),
              .weights = {weights.data()}} {}

  Buffer<std::int8_t> values;
  Buffer<double> weights;
  Items items;
};

/// Scores as bits, so that comparing them tells -0 from +0.
struct Answer {
  std::vector<Index> score_bits;
  std::vector<Index> indices;

  bool operator==(const Answer&) const = default;
};

struct Problem {
  Problem(reference::Geometry shape, Index probe_count, Index rows, unsigned seed = 1)
      : geometry(shape),
        plan{.layout = {shape.members, shape.dims, shape.step, shape.prefix}, .probes = {0, probe_count}},
        random(seed),
        probes(uniform_side(probe_count)),
        gallery(uniform_side(rows)),
        tile_rows(rows) {}

  Side uniform_side(Index count) {
    Side side{count, std::vector<std::int8_t>(count * geometry.members * geometry.dims)};
    for (std::int8_t& value : side.values) value = static_cast<std::int8_t>(random());
    return side;
  }

  template <class Draw>
  void supply_weights(Draw draw) {
    for (Side* side : {&probes, &gallery}) {
      side->weights.resize(side->count * geometry.members * geometry.segments());
      std::generate(side->weights.begin(), side->weights.end(), draw);
    }
  }

  /// Zero, either limit, or anything between them, with either sign.
  double wild_weight() {
    const double choices[] = {0, 1e-100, 1e100, std::pow(10, std::uniform_real_distribution<>(-99, 99)(random))};
    const double magnitude = choices[std::min<Index>(random() % 12, 3)];
    return random() % 2 ? magnitude : -magnitude;
  }

  double serial_score(Index probe, Index row) const {
    return reference::score(geometry, gallery.item(row), probes.item(probe));
  }

  Answer serial_answer() const {
    Answer answer;
    for (Index probe = 0; probe < probes.count; ++probe) {
      std::vector<std::pair<double, Index>> negated;
      for (Index row = 0; row < gallery.count; ++row) {
        const double score = serial_score(probe, row);
        if (plan.top == 0) answer.score_bits.push_back(bits_as<Index>(score));
        const bool own = plan.exclude_self && row == plan.probes.begin + probe;
        if (!own && score >= plan.min_score) negated.emplace_back(-score, row);
      }
      std::sort(negated.begin(), negated.end());
      negated.resize(plan.top, {INFINITY, -1});
      for (const auto& [score, row] : negated) {
        answer.score_bits.push_back(bits_as<Index>(-score));
        answer.indices.push_back(row);
      }
    }
    return answer;
  }

  /// With a `top`, the tiles are dealt out in turn to `ranks` sets of lists, which are then merged.
  Answer answer(const Device& device, Index ranks = 1);

  reference::Geometry geometry;
  Plan plan;
  std::mt19937_64 random;
  Side probes;
  Side gallery;
  Index tile_rows;
  PruningCounts counts;
};

inline Answer Problem::answer(const Device& device, Index ranks) {
  const auto scorer = dispatch(device, [&](const auto& on) { return make_scorer(on, plan); });
  for (const Range part : {balanced_part(probes.count, 2, 1), balanced_part(probes.count, 2, 0)}) {
    if (part.empty()) continue;
    const Uploaded some(device, probes, part, plan.probes.begin);
    scorer->add_probes(some.items);
    device.synchronize();
  }
  Buffer<std::byte> scratch(
      device, dispatch(device, [&](const auto& on) { return footprint(on, plan, tile_rows); }).scratch_bytes);
  device.set_bytes(scratch.data(), 0xff, scratch.bytes());
  if (plan.top == 0) {
    Buffer<Index> scores(device, probes.count * gallery.count);
    const Uploaded all(device, gallery, {0, gallery.count});
    scorer->score_all(all.items, reinterpret_cast<double*>(scores.data()), Scratch(scratch));
    return {scores.download()};
  }
  const Index places = probes.count * plan.top;
  Buffer<Index> blocks(device, ranks * 2 * places);
  const auto lists = [&](Index rank) {
    return Lists::in(reinterpret_cast<std::byte*>(blocks.data() + rank * 2 * places), probes.count, plan.top);
  };
  for (Index rank = 0; rank < ranks; ++rank) dispatch(device, [&](const auto& on) { clear(on, lists(rank)); });
  for (Index row = 0; row < gallery.count; row += tile_rows) {
    const Uploaded tile(device, gallery, {row, std::min(row + tile_rows, gallery.count)});
    scorer->keep_top(tile.items, lists(row / tile_rows % ranks), Scratch(scratch));
    device.synchronize();
  }
  for (Index rank = 1; rank < ranks; ++rank)
    dispatch(device, [&](const auto& on) { merge(on, lists(0), lists(rank)); });
  counts = scorer->pruning_counts();
  const std::vector<Index> words = blocks.download();
  return {{words.begin(), words.begin() + places}, {words.begin() + places, words.begin() + 2 * places}};
}

}  // namespace rankfold::score
