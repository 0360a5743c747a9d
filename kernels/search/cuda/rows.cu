#include "core/gpu/cuda_for_each.cuh"
#include "kernels/search/centroids.hpp"
#include "kernels/search/copies.hpp"
#include "kernels/search/duplicates.hpp"
#include "kernels/search/rows.hpp"

namespace rankfold {

template void for_each(const Gpu&, Index, const search::ClassifyRows&);
template void for_each(const Gpu&, Index, const search::FinishAssignments&);
template void for_each(const Gpu&, Index, const search::ListFirstMatches&);
template void for_each(const Gpu&, Index, const search::ListGains&);
template void for_each(const Gpu&, Index, const search::MatchPatterns&);
template void for_each(const Gpu&, Index, const search::MeasureMeans&);
template void for_each(const Gpu&, Index, const search::MoveCentroids&);
template void for_each(const Gpu&, Index, const search::StartCentroids&);
template void for_each(const Gpu&, Index, const search::NameKeptRows&);
template void for_each(const Gpu&, Index, const search::NumberPlaces&);
template void for_each(const Gpu&, Index, const search::UnpackLists&);
template void for_each(const Gpu&, Index, const search::WeighRows&);

namespace search {
namespace {

template <class Word>
struct PackWord {
  ListedRows listed;
  Word* packed;

  __device__ void operator()(Index row, Index word) const {
    const Index words = listed.row_bytes / Index{sizeof(Word)};
    packed[row * words + word] =
        static_cast<const Word*>(listed.rows)[(listed.numbers[row] - listed.first) * words + word];
  }
};

template <class Word>
void pack_words(const Gpu& gpu, const ListedRows& listed, void* packed) {
  for_each(gpu, listed.count, listed.row_bytes / Index{sizeof(Word)},
           PackWord<Word>{listed, static_cast<Word*>(packed)});
}

}  // namespace

void pack(const Gpu& gpu, const ListedRows& listed, void* packed) {
  if (listed.count > 0)
    (listed.row_bytes % sizeof(int4) == 0 ? pack_words<int4> : pack_words<char>)(gpu, listed, packed);
}

}  // namespace search
}  // namespace rankfold
