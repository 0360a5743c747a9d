#include "core/cpu/parallel.hpp"
#include "core/cpu/simd.hpp"
#include "kernels/add/add.hpp"

namespace rankfold::add {
namespace {

// Widened operands wait in the first-level cache.
constexpr Index block_bytes = 8 * kibibyte;
constexpr Index chunk_bytes = 256 * kibibyte;

template <class T>
void add_block(const T* a, const T* b, Index count, T* __restrict sums) {
  for (Index i = 0; i < count; ++i) sums[i] = sum_of(a[i], b[i]);
}

template <class T>
void add_chunk(Operand a, Operand b, Range elements, T* sums) {
  constexpr Index block_size = block_bytes / sizeof(T);
  alignas(64) T a_room[block_size];
  alignas(64) T b_room[block_size];
  for (Index first = elements.begin; first < elements.end; first += block_size) {
    const Range block{first, std::min(first + block_size, elements.end)};
    const T* x = exact::elements_as(a, block, a_room);
    const T* y = exact::elements_as(b, block, b_room);
    vectorised([&](auto) { add_block(x, y, block.size(), sums + first); });
  }
}

}  // namespace

void add(const Cpu& cpu, Operand a, Operand b, Index count, void* sums) {
  visit(promoted(a.dtype, b.dtype), [&]<class T>(T) {
    parallel_for(cpu.threads(), count, chunk_bytes / sizeof(T),
                 [&](Range chunk, int) { add_chunk(a, b, chunk, static_cast<T*>(sums)); });
  });
}

}  // namespace rankfold::add
