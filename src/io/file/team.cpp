#include "io/file/team.hpp"

#include <algorithm>

#include "core/cpu/parallel.hpp"
#include "core/error.hpp"
#include "io/file/file.hpp"

namespace rankfold::io {

void Team::scan(const std::string& file, Index pieces, const std::function<void(Index, int)>& scan_one) const {
  const Range own = share(pieces);
  std::vector<Index> faulty(threads, pieces);
  try {
    parallel_for(threads, own.size(), 1, [&](Range one, int thread) {
      faulty[thread] = own.begin + one.begin;
      scan_one(faulty[thread], thread);
      faulty[thread] = pieces;
    });
  } catch (const InputError&) {
    if (size == 1) throw;
  }
  const Index first = std::ranges::min(join({std::ranges::min(faulty)}));
  if (first == pieces) return;
  if (first < pieces) scan_one(first, 0);
  reject_changed_file(file);
}

}  // namespace rankfold::io
