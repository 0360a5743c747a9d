#include "io/staged_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

// A signal handler may neither lock nor allocate. No command has nearly this many outputs.
std::array<std::atomic<const StagedFile*>, 32> removable;

void replace_entry(const StagedFile* old_entry, const StagedFile* new_entry) {
  for (auto& entry : removable) {
    const StagedFile* expected = old_entry;
    if (entry.compare_exchange_strong(expected, new_entry)) return;
  }
}

}  // namespace

std::filesystem::path StagedFile::path_for(const std::filesystem::path& destination, const std::string& suffix) {
  return destination.parent_path() / fmt::format(".{}.{}", destination.filename().string(), suffix);
}

StagedFile::StagedFile(File file, std::filesystem::path path) : file_(std::move(file)), path_(std::move(path)) {
  replace_entry(nullptr, this);
}

StagedFile::~StagedFile() {
  if (!kept_ && is_at_path()) unlink(path_.c_str());
  replace_entry(this, nullptr);
}

void StagedFile::set_kept(bool kept) {
  kept_ = kept;
  replace_entry(this, nullptr);
  if (!kept) replace_entry(nullptr, this);
}

bool StagedFile::is_at_path() const noexcept {
  struct stat opened {};
  struct stat named {};
  return fstat(file_.descriptor(), &opened) == 0 && stat(path_.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

void StagedFile::rename_to(const std::filesystem::path& destination) {
  if (!is_at_path())
    throw RunError("{}: another run is writing the same output, or removed {}", file_.name(), path_.string());
  if (struct stat earlier{}; stat(destination.c_str(), &earlier) == 0) {
    fchmod(file_.descriptor(), earlier.st_mode & ACCESSPERMS);
  }
  if (std::rename(path_.c_str(), destination.c_str()) != 0) {
    throw RunError("{}: cannot put the finished file in place: {}", file_.name(), std::strerror(errno));
  }
}

void remove_staged_files() noexcept {
  for (const auto& entry : removable) {
    const StagedFile* staged = entry;
    if (staged && staged->is_at_path()) unlink(staged->path_.c_str());
  }
}

}  // namespace rankfold::io
