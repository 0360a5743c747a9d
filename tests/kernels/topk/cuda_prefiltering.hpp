#pragma once

#include <vector>

#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::topk {

struct OwnedCodes {
  OwnedCodes(const Device& device, Precision precision, Index rows, Index columns) {
    Scratch measure;
    codes = {precision, rows, columns, measure};
    memory = {device, measure.used()};
    Scratch room(memory);
    codes = {precision, rows, columns, room};
  }

  Buffer<std::byte> memory;
  QuantisedCodes codes;
};

/// By probe and row. NaN for a pair that does not reach the pruning threshold.
inline std::vector<std::vector<float>> upper_bounds(const Gpu& gpu, const QuantisedCodes& probes,
                                                    const QuantisedCodes& gallery, float pruning_threshold,
                                                    decltype(prefilter)* how = prefilter) {
  Buffer<float> pruning_thresholds(gpu, std::vector(probes.rows, pruning_threshold));
  auto counts = Buffer<int>::zeros(gpu, probes.rows);
  auto rows = Buffer<int>::zeros(gpu, probes.rows * gallery.rows);
  auto uppers = Buffer<float>::zeros(gpu, rows.size());
  how(gpu, probes, gallery, {pruning_thresholds.data(), counts.data(), rows.data(), uppers.data(), gallery.rows});

  const std::vector<int> found = counts.download(), found_rows = rows.download();
  const std::vector<float> found_uppers = uppers.download();
  std::vector table(probes.rows, std::vector<float>(gallery.rows, NAN));
  for (Index probe = 0; probe < probes.rows; ++probe) {
    for (Index place = probe * gallery.rows; place < probe * gallery.rows + found[probe]; ++place) {
      table[probe].at(found_rows[place]) = found_uppers[place];
    }
  }
  return table;
}

}  // namespace rankfold::topk
