#include "kernels/denoise/swt/stationary.hpp"

#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::denoise {

Recipe surveyed(const Recipe& recipe) {
  const CutoffRule rule = CutoffRule::of(recipe);
  const bool by_level = rule.rule == Rule::bayes || rule.rule == Rule::sure || (rule.estimated.bits >> 2) != 0;
  if (by_level) return recipe;
  return {recipe.wavelet, recipe.samples, 1, recipe.boundary, recipe.thresholding};
}

Index stationary_bytes(const Device& device, const Recipe& recipe, DType dtype, Index rows) {
  const Recipe survey = surveyed(recipe);
  Scratch scratch;
  Findings::take(scratch, rows, survey.levels);
  return scratch.used() + dispatch(device, [&](const auto& on) {
           return std::max(scratch_bytes(on, survey, dtype, rows), averaging_bytes(on, recipe, dtype, rows));
         });
}

void apply_stationary(const Device& device, const Recipe& recipe, const Signals& signals, std::int64_t* invalid,
                      Scratch scratch) {
  const Recipe survey = surveyed(recipe);
  Signals known = signals;
  known.findings = Findings::take(scratch, signals.rows, survey.levels);
  dispatch(device, [&](const auto& on) {
    apply(on, survey, known, invalid, scratch);
    average_shifts(on, recipe, known, scratch);
  });
}

}  // namespace rankfold::denoise
