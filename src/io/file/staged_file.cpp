#include "io/file/staged_file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

#include "core/error.hpp"
#include "io/file/signal_hold.hpp"

namespace rankfold::io {
namespace {

namespace fs = std::filesystem;

constexpr int most_links = 40;

/// The live staged files. A signal handler may neither lock nor allocate, so it walks a list that only grows.
class Registry {
 public:
  using Entry = std::atomic<const StagedFile*>;

  Entry& take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return (first_ = new Node{.next = first_})->entry;
    Entry& entry = *spare_.back();
    spare_.pop_back();
    return entry;
  }

  void give_back(Entry& entry) {
    entry = nullptr;
    const std::lock_guard lock(mutex_);
    spare_.push_back(&entry);
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Node* node = first_; node; node = node->next) {
      if (const StagedFile* staged = node->entry) visit(*staged);
    }
  }

 private:
  struct Node {
    Entry entry;
    Node* next;
  };

  std::atomic<Node*> first_ = nullptr;
  std::mutex mutex_;
  std::vector<Entry*> spare_;
};

Registry registry;

/// Access control lists are among them.
void copy_extended_attributes(const fs::path& from, const File& to) {
  if (listxattr(from.c_str(), nullptr, 0) <= 0) return;
  std::vector<char> names(XATTR_LIST_MAX), value(XATTR_SIZE_MAX);
  const char* end = names.data() + std::max<ssize_t>(listxattr(from.c_str(), names.data(), names.size()), 0);
  for (const char* name = names.data(); name < end; name += std::strlen(name) + 1) {
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    if (size >= 0) fsetxattr(to.descriptor(), name, value.data(), size, 0);
  }
}

/// The permissions of `other` for `file`, without the group's if that is another group.
mode_t permissions_like(const struct stat& other, const File& file) {
  struct stat own {};
  fstat(file.descriptor(), &own);
  const mode_t as_for_others = other.st_mode & (S_IRWXU | (other.st_mode & S_IRWXO) << 3 | S_IRWXO);
  return own.st_gid == other.st_gid ? other.st_mode & ACCESSPERMS : as_for_others;
}

}  // namespace

fs::path destination_of(const std::string& name) {
  std::error_code error;
  fs::path path = fs::absolute(name, error);
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  path = fs::weakly_canonical(path, error);
  if (error) throw InputError("{}: cannot create: {}", name, error.message());
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw InputError("{}: is a folder, a pipe or a device; name a file for the output", name);
  }
  return path;
}

fs::path StagedFile::path_for(const fs::path& destination, const std::string& suffix) {
  return destination.parent_path() / fmt::format(".{}.{}", destination.filename().string(), suffix);
}

std::unique_ptr<StagedFile> StagedFile::create(const fs::path& destination, const std::string& suffix,
                                               const std::string& name) {
  const bool earlier = FileState::of(destination).size >= 0;
  std::unique_ptr<StagedFile> staged =
      try_to_create(path_for(destination, suffix), name, earlier ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!staged) reject_busy_output(name);
  if (earlier) staged->take_owner_of(destination);
  return staged;
}

bool StagedFile::take_owner_of(const fs::path& other) const {
  struct stat status {};
  if (stat(other.c_str(), &status) != 0) return true;
  const File file = reopen();
  const bool has_group = fchown(file.descriptor(), -1, status.st_gid) == 0;
  if (has_group) copy_extended_attributes(other, file);
  fchmod(file.descriptor(), permissions_like(status, file) | S_IRUSR | S_IWUSR);
  return fchown(file.descriptor(), status.st_uid, -1) == 0 && has_group;
}

void StagedFile::remove_earlier(const fs::path& destination) { unlink(path_for(destination, "earlier").c_str()); }

std::unique_ptr<StagedFile> StagedFile::try_to_create(const fs::path& path, const std::string& name,
                                                      mode_t permissions) {
  const SignalHold hold;  // until the registry knows of the file
  std::optional<File> file = File::create_claimed(path, name, permissions);
  return file ? std::make_unique<StagedFile>(std::move(*file), path) : nullptr;
}

StagedFile::StagedFile(File file, const fs::path& path)
    : file_(std::move(file)),
      name_(file_->name()),
      identity_(file_->identity()),
      path_(path),
      earlier_path_(fs::path(path).replace_extension("earlier")),
      entry_(registry.take()) {
  entry_ = this;
}

StagedFile::~StagedFile() {
  remove();
  registry.give_back(entry_);
}

bool StagedFile::is_at_path() const noexcept { return identity_.is_at(path_.c_str()); }

void StagedFile::remove() const noexcept {
  if (!kept_ && is_at_path()) unlink(path_.c_str());
  if (holds_earlier_) unlink(earlier_path_.c_str());
}

// Where there are no locks, this is how a second run shows.
void StagedFile::require_at_path() const {
  if (is_at_path()) return;
  throw RunError("{}: another run is writing the same output, or removed {}", name_, path_);
}

File StagedFile::reopen() const {
  require_at_path();
  File again = File::open_existing(path_, name_);
  require_at_path();
  return again;
}

void StagedFile::rename_to(const fs::path& destination, bool may_replace) {
  require_at_path();
  struct stat earlier {};
  replaced_ = may_replace && stat(destination.c_str(), &earlier) == 0;
  remove_earlier(destination);
  if (replaced_) {
    const File file = reopen();
    fchmod(file.descriptor(), permissions_like(earlier, file));
    file.sync();  // or a power cut could leave neither the old file nor the new
    holds_earlier_ = link(destination.c_str(), earlier_path_.c_str()) == 0;
  }
  const bool is_placed =
      !may_replace && renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, destination.c_str(), RENAME_NOREPLACE) == 0;
  // Some file systems, NFS among them, do not take that flag.
  if (!is_placed && ((!may_replace && errno == EEXIST) || std::rename(path_.c_str(), destination.c_str()) != 0)) {
    throw RunError("{}: cannot put the finished file in place: {}", name_, std::strerror(errno));
  }
  destination_ = destination;
}

void StagedFile::take_back() noexcept {
  // Without hard links the earlier file is gone, and the new one is better than none.
  if (!destination_ || (replaced_ && !holds_earlier_)) return;
  if (std::rename(destination_->c_str(), path_.c_str()) != 0) return;
  if (holds_earlier_.exchange(false)) std::rename(earlier_path_.c_str(), destination_->c_str());
  destination_.reset();
}

void remove_staged_files() noexcept {
  registry.for_each([](const StagedFile& staged) { staged.remove(); });
}

}  // namespace rankfold::io
