#pragma once

// The stationary transform for filters that reach too far for shared memory: each level is a sweep through device
// memory.

#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::denoise {

Index sweeping_bytes(const Recipe& recipe, DType dtype, Index rows);
void sweep_levels(const Gpu& gpu, const Recipe& recipe, const Signals& signals, Scratch scratch);

}  // namespace rankfold::denoise
