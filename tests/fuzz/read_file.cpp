// The libFuzzer target of every parser. It saves each input as RANKFOLD_FUZZ_FILE, whose extension picks the parser.

#include <cstdlib>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/meshes/mesh.hpp"

namespace rankfold {

// In turn, so that a run can be repeated, and needs no OpenMP for clang.
void parallel_for(int /*threads*/, Index count, Index chunk, const std::function<void(Range, int)>& body) {
  for (Index first = 0; first < count; first += chunk) body({first, std::min(count, first + chunk)}, 0);
}

namespace {

/// The only failure allowed is an InputError, and a part must agree with the whole.
void read_all(const std::string& path, bool points) {
  std::unique_ptr<io::Source> source;
  std::vector<std::byte> whole;
  try {
    source = io::open_source(path, {.points = points});
    whole.resize(source->size() * size_of(source->dtype()));
    source->read({0, source->size()}, whole.data());
    if (points) io::read_faces(path);
  } catch (const InputError&) {
    return;
  }
  const Range middle = balanced_part(source->size(), 3, 1);
  std::vector<std::byte> part(middle.size() * size_of(source->dtype()));
  source->read(middle, part.data());
  if (!std::equal(part.begin(), part.end(), whole.begin() + middle.begin * size_of(source->dtype()))) std::abort();
}

}  // namespace
}  // namespace rankfold

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string path = std::getenv("RANKFOLD_FUZZ_FILE");
  rankfold::io::File::create(path, path).write(0, data, static_cast<rankfold::Index>(size));
  rankfold::read_all(path, false);
  rankfold::read_all(path, true);
  return 0;
}
