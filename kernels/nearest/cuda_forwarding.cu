#include "kernels/nearest/forwarding.hpp"
#include "kernels/tree/cuda_routing.cuh"

namespace rankfold {

#define RANKFOLD_FORWARDING_STEPS(T)                                                  \
  template tree::Routes tree::route(const Gpu&, const nearest::ToProspects<T>&, int); \
  template tree::Routes tree::route(const Gpu&, const nearest::ToAskers<T>&, int);    \
  template void for_each(const Gpu&, Index, const nearest::ChooseErrands<T>&);        \
  template void for_each(const Gpu&, Index, const nearest::PackQuestions<T>&);        \
  template void for_each(const Gpu&, Index, const nearest::SetBars<T>&);              \
  template void for_each(const Gpu&, Index, const nearest::PackReplies<T>&);          \
  template void for_each(const Gpu&, Index, const nearest::MergeReplies<T>&);         \
  template void for_each(const Gpu&, Index, const nearest::FollowLeaders<T>&)

RANKFOLD_FORWARDING_STEPS(float);
RANKFOLD_FORWARDING_STEPS(double);

}  // namespace rankfold
