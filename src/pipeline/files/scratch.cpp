#include "pipeline/files/scratch.hpp"

#include <cstdlib>
#include <random>

#include "pipeline/distributed/held_arrays.hpp"
#include "pipeline/runtime.hpp"

namespace rankfold {
namespace {

namespace fs = std::filesystem;

constexpr const char* suffix = "tmp";

/// On rank 0; the others leave the choice to it.
Index random_on_leader(const comm::World& world) {
  std::random_device entropy;
  return world.leads() ? static_cast<Index>((std::uint64_t{entropy()} << 32 | entropy()) >> 1) : INT64_MAX;
}

fs::path path_in(const fs::path& folder, Index token) {
  return folder / fmt::format("rankfold-scratch-{:016x}", token);
}

std::unique_ptr<io::StagedFile> create(const fs::path& path) {
  return io::StagedFile::create(path, suffix, "scratch in " + path.parent_path().string());
}

}  // namespace

void remove_scratch_file(const fs::path& folder, Index token) {
  std::error_code ignored;
  fs::remove(io::StagedFile::path_for(path_in(folder, token), suffix), ignored);
}

bool ScratchSpace::is_usable(const fs::path& folder) const {
  comm::World& world = runtime_.world();
  const fs::path path = path_in(folder, world.least(random_on_leader(world)));
  std::unique_ptr<io::StagedFile> probe;
  try {
    if (world.leads()) probe = create(path);
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): the answer is no
  }
  world.barrier();
  return world.least(io::exists_now(io::StagedFile::path_for(path, suffix))) != 0;
}

bool ScratchSpace::fits_in_memory(const ScratchNeeds& needs) const {
  const bool fits = static_cast<double>(needs.bytes) <= needs.memory_share * static_cast<double>(job_.free_memory());
  return checkpoint_.empty() && runtime_.world().least(fits) != 0;
}

std::optional<ScratchPlace> ScratchSpace::find_place(const ScratchNeeds& needs) const {
  if (!needs.folder.empty() && !is_usable(needs.folder)) {
    throw InputError("{}: is not a folder that every host sees, and that can be written to",
                     mention("scratch", needs.folder));
  }
  if (fits_in_memory(needs)) return ScratchPlace{};
  if (!needs.folder.empty()) return ScratchPlace{needs.folder};
  if (!checkpoint_.empty()) return ScratchPlace{checkpoint_};

  std::vector<fs::path> folders;
  for (const Output& output : needs.outputs) {
    const auto* name = std::get_if<std::string>(&output.destination);
    if (name && folders.empty()) folders.push_back((fs::path(".") / io::output_file_of(*name)).parent_path());
  }
  const char* temporary = std::getenv("TMPDIR");
  folders.emplace_back(runtime_.world().broadcast_text(temporary && *temporary ? temporary : "/tmp"));
  for (const fs::path& folder : folders) {
    if (is_usable(folder)) return ScratchPlace{folder};
  }
  return std::nullopt;
}

ScratchPlace ScratchSpace::place(const ScratchNeeds& needs) const {
  if (const std::optional<ScratchPlace> found = find_place(needs)) return *found;
  throw InputError("the job needs scratch space; give {} a folder that all hosts share", mention("scratch"));
}

std::unique_ptr<SpillArray> ScratchSpace::array(const ScratchPlace& place, DType dtype, const Shape& shape,
                                                std::vector<Range> shares) {
  comm::World& world = runtime_.world();
  if (place.in_memory()) {
    for (int rank = static_cast<int>(shares.size()); rank < world.size(); ++rank) {
      shares.push_back(balanced_part(shape.front(), world.size(), rank));
    }
    return scratch_in_memory(runtime_, dtype, shape, shares);
  }

  const fs::path base = path_in(place.folder, job_.plan(random_on_leader(world)));
  const fs::path path = io::StagedFile::path_for(base, suffix);
  const Index bytes = element_count(shape, "scratch") * size_of(dtype);
  ScratchFile file{.name = "scratch in " + place.folder.string(), .is_resumable = !checkpoint_.empty()};
  const auto open = [&] { return std::make_unique<io::StagedFile>(io::File::open_existing(path, file.name), path); };

  // The file ends in a mark that the checkpoint holds too, which tells one that a killed run had yet to make from one
  // that has been lost.
  Index mark = random_on_leader(world);
  if (world.leads() && io::FileState::of(path).size == bytes + Index{sizeof mark}) {
    file.staged = open();
    file.staged->file().read(bytes, &mark, sizeof mark);
  } else if (world.leads()) {
    file.staged = create(base);
    file.staged->file().reserve(bytes);
    file.staged->file().write(bytes, &mark, sizeof mark);
    if (file.is_resumable || world.spans_hosts()) file.staged->file().sync();
  }
  if (world.leads() && file.is_resumable) {
    file.staged->set_kept(true);
    kept_files_.push_back(path);
  }
  const Index planned = job_.plan(mark);
  if (job_.anywhere(world.leads() && planned != mark)) {
    if (file.staged) file.staged->set_kept(false);
    file.staged.reset();
  } else if (!world.leads()) {
    io::exists_now(path);
    file.staged = open();
    file.staged->set_kept(true);
  }
  // On one host it needs no name, and so cannot outlive even a killed run.
  world.barrier();
  if (world.leads() && !file.is_resumable && !world.spans_hosts()) fs::remove(path);
  return scratch_in_file(runtime_, seconds_, dtype, shape, std::move(file));
}

void ScratchSpace::remove_kept_files() {
  std::error_code ignored;
  for (const fs::path& path : std::exchange(kept_files_, {})) fs::remove(path, ignored);
}

}  // namespace rankfold
