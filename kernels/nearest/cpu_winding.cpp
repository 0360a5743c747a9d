#include "core/for_each.hpp"
#include "kernels/nearest/winding.hpp"

namespace rankfold::nearest {

template <class T>
void classify(const Cpu& cpu, const Classification<T>& job) {
  for_each(cpu, job.count(), job);
}

template void classify(const Cpu&, const Classification<float>&);
template void classify(const Cpu&, const Classification<double>&);

}  // namespace rankfold::nearest
