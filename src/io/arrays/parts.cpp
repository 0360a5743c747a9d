#include <algorithm>

#include "core/checks.hpp"
#include "core/error.hpp"
#include "io/arrays/views.hpp"
#include "io/lines/cells.hpp"

namespace rankfold::io {

void reject_part(const std::string& path, const std::string& wanted, std::string_view kind,
                 const std::vector<std::string>& names, const std::function<std::string(std::size_t)>& describe) {
  constexpr std::size_t most_listed = 30;
  if (names.empty()) throw InputError("{}: holds no {}s", path, kind);
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most_listed); ++i) {
    list += fmt::format("\n  {}  {}", printable(names[i]), printable(describe(i)));
  }
  if (names.size() > most_listed) list += fmt::format("\n  and {} more", names.size() - most_listed);
  if (wanted.empty()) {
    throw InputError("{0}: holds several {1}s; name one as {0}:{2}NAME{3}", path, kind,
                     names[0].starts_with('/') ? "/" : "", list);
  }
  const std::string hint = printable(suggestion(wanted, names));
  throw InputError("{}: has no {} {}{} It holds:{}", path, kind, wanted, hint.empty() ? "." : hint, list);
}

}  // namespace rankfold::io
