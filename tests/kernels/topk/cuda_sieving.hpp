#pragma once

#include <vector>

#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::select {

struct OwnedSketch {
  OwnedSketch(const Device& device, Precision precision, Index rows, Index columns) {
    Scratch measure;
    sketch = {precision, rows, columns, measure};
    memory = {device, measure.used()};
    Scratch room(memory);
    sketch = {precision, rows, columns, room};
  }

  Buffer<std::byte> memory;
  Sketch sketch;
};

/// By probe and row. NaN for a pair that does not reach the bar.
inline std::vector<std::vector<float>> upper_bounds(const Gpu& gpu, const Sketch& probes, const Sketch& gallery,
                                                    float bar, decltype(sieve)* how = sieve) {
  Buffer<float> bars(gpu, std::vector(probes.rows, bar));
  auto counts = Buffer<int>::zeros(gpu, probes.rows);
  auto rows = Buffer<int>::zeros(gpu, probes.rows * gallery.rows);
  auto uppers = Buffer<float>::zeros(gpu, rows.size());
  how(gpu, probes, gallery, {bars.data(), counts.data(), rows.data(), uppers.data(), gallery.rows});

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

}  // namespace rankfold::select
