#include "kernels/exact/operand.hpp"

#include "core/cpu/simd.hpp"

namespace rankfold::exact {
namespace {

template <class To, class From>
void widen(const From* values, Index count, To* __restrict wide) {
  for (Index i = 0; i < count; ++i) wide[i] = widened<To>(values[i]);
}

}  // namespace

const void* elements_as(DType dtype, Operand operand, Range elements, void* room) {
  if (operand.data == nullptr) {
    visit(dtype, [&]<class To>(To) { std::fill_n(static_cast<To*>(room), elements.size(), widened<To>(1)); });
    return room;
  }
  const void* first = static_cast<const char*>(operand.data) + elements.begin * size_of(operand.dtype);
  if (operand.dtype == dtype) return first;
  visit(dtype, [&]<class To>(To) {
    visit(operand.dtype, [&]<class From>(From) {
      if constexpr (promotes_to<From, To> && !std::is_same_v<From, To>) {
        vectorised([&](auto) { widen(static_cast<const From*>(first), elements.size(), static_cast<To*>(room)); });
      }
    });
  });
  return room;
}

}  // namespace rankfold::exact
