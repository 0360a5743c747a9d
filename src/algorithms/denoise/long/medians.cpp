#include "algorithms/denoise/long/medians.hpp"

#include "algorithms/quantiles.hpp"
#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::algorithms {
namespace {

using denoise::Steps, denoise::Stretch;

std::vector<Index> middle_ranks(Index count) { return {(count - 1) / 2, count / 2}; }

Index places_for(Index band_length) { return ceil_div(band_length, denoise::leaf_length) * Steps::places_per_leaf; }

}  // namespace

BandMedians::BandMedians(Job& job, const Cutting& cutting, const Stage& stage, int level, DType working,
                         const std::vector<quantile::Interval>& sizes)
    : job_(job),
      place_(cutting.place),
      stage_(stage),
      level_(level),
      working_(working),
      signals_(std::ssize(sizes)),
      selection_(job.device(), working, sizes, middle_ranks, cutting.most_bins) {}

Range BandMedians::places_of(Range blocks) const {
  const Range band = stage_.at_level(stage_.samples_of(blocks), level_);
  return {places_for(band.begin), places_for(band.end)};
}

void BandMedians::join(Pass& pass) {
  std::ranges::copy(folds_of(selection_), std::back_inserter(pass.folds));
  if (!selection_.past_first_round()) return;
  std::vector<double> bounds;
  for (Index i = 0; i < signals_; ++i) std::ranges::copy(selection_.bounds(i), std::back_inserter(bounds));
  bounds_ = {job_.device(), bounds};
  const Index most = places_for(denoise::band_length(*stage_.recipe, stage_.block, level_)) * signals_;
  block_shortlist_ = {job_.device(), most * size_of(working_)};
  std::vector<Range> shares;
  for (const Range blocks : balanced_parts(stage_.blocks(), job_.ranks()))
    shares.push_back({shares.empty() ? 0 : shares.back().end, places_of({0, blocks.end}).end});
  shortlist_ = job_.scratch().array(place_, working_, {shares.back().end, signals_}, shares);
  output_ = pass.outputs.size();
  const auto part = [this](Range blocks) { return by_rows(signals_).part(places_of(blocks)); };
  pass.outputs.push_back({&shortlist_->sink(), {most, part, true}});
}

void BandMedians::count(const Stretch& sizes) {
  selection_.add({sizes.values, working_, sizes.length, sizes.rows, sizes.pitch, true});
}

void BandMedians::add(const Tile& tile, const WindowWork& held, const Stretch& band) {
  count(band);
  if (!shortlist_) return;
  Scratch room(block_shortlist_);
  const Stretch places = Stretch::take(room, working_, signals_, places_for(band.length));
  held.steps().shortlist(band, bounds_.data(), places);
  held.store(places, tile.outputs[output_]);
}

void BandMedians::count_shortlist() {
  const std::unique_ptr<Steps> steps = Steps::on(job_.device(), working_);
  const auto compute = [&](const Tile& tile) {
    Scratch room = tile.scratch;
    const Stretch sizes = Stretch::take(room, working_, signals_, tile.rows.size());
    steps->transpose_to_rows({const_cast<std::byte*>(tile.inputs[0]), working_, 1, sizes.length, signals_, signals_},
                             sizes);
    count(sizes);
  };
  job_.run({.name = "finding the noise",
            .rows = shortlist_->source().shape()[0],
            .inputs = {{&shortlist_->source(), by_rows(signals_)}},
            .folds = folds_of(selection_),
            .scratch_bytes = [&](Index rows) { return rows * signals_ * size_of(working_); },
            .compute = compute,
            .work_per_row = 0});
}

void BandMedians::narrow() {
  selection_.narrow();
  if (!shortlist_) return;
  shortlist_->seal();
  while (!selection_.finished()) {
    count_shortlist();
    if (!selection_.try_to_narrow()) break;  // the shortlist overflowed
  }
  shortlist_.reset();
}

}  // namespace rankfold::algorithms
