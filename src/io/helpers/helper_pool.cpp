#include "io/helpers/helper_pool.hpp"

#include <algorithm>

namespace rankfold::io {

HelperPool::Helper HelperPool::take(std::string_view title, const std::string& path, Index row, bool may_change_files) {
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_, [](const Helper& helper) { return !helper.process->is_ours(); });
  const auto best = std::ranges::min_element(idle_, {}, [&](const Helper& helper) {
    const bool has_file = helper.path == path;
    return std::tuple(helper.process->title() != title, !has_file,
                      has_file ? static_cast<std::uint64_t>(row - helper.row) : 0);
  });
  if (best == idle_.end() || best->process->title() != title || (best->path != path && !may_change_files)) return {};
  Helper taken = std::move(*best);
  idle_.erase(best);
  return taken;
}

void HelperPool::give_back(Helper helper) {
  std::list<Helper> ending;  // outside the lock, since that waits
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(helper));
  if (idle_.size() > most_) ending.splice(ending.end(), idle_, idle_.begin());
}

}  // namespace rankfold::io
