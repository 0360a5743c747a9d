#pragma once

// The exact dot product of two arrays of any element types.
//
// Method: exact products, summed in a Kulisch accumulator and rounded once.

#include "core/device.hpp"
#include "kernels/exact/accumulator.hpp"
#include "kernels/exact/operand.hpp"

namespace rankfold::dot {

using exact::Operand;

/// The operand that turns a dot product into the other operand's sum.
inline constexpr Operand ones{nullptr, DType::int8};

/// Adds a[i] * b[i] for every i below `count` to a long accumulator, with no rounding, and carries it. A product that
/// is NaN or infinite because a factor is, is counted apart from the rest. The limbs then depend only on the terms so
/// far: not on the device, the order or how they were cut into calls.
///
/// `limbs` is exact::limb_count values in the device's memory, zero at first: fold them with Reduction::sum, and read
/// them with exact::from_limbs.
void accumulate(const Cpu& cpu, Operand a, Operand b, Index count, std::int64_t* limbs);
void accumulate(const Gpu& gpu, Operand a, Operand b, Index count, std::int64_t* limbs);

}  // namespace rankfold::dot
