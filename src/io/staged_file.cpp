#include "io/staged_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

#include "core/error.hpp"
#include "io/signal_hold.hpp"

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

std::optional<mode_t> permissions_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status.st_mode & ACCESSPERMS) : std::nullopt;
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
  const std::optional<mode_t> earlier = permissions_of(destination);
  std::unique_ptr<StagedFile> staged =
      try_to_create(path_for(destination, suffix), name, earlier ? *earlier | S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!staged) reject_busy_output(name);
  return staged;
}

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

void StagedFile::rename_to(const fs::path& destination) {
  require_at_path();
  const std::optional<mode_t> earlier = permissions_of(destination);
  replaced_ = earlier.has_value();
  unlink(earlier_path_.c_str());  // left by a run that was killed here
  if (earlier) {
    const File file = reopen();
    fchmod(file.descriptor(), *earlier);
    file.sync();  // or a power cut could leave neither the old file nor the new
    holds_earlier_ = link(destination.c_str(), earlier_path_.c_str()) == 0;
  }
  if (std::rename(path_.c_str(), destination.c_str()) != 0) {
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
