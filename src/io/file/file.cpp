#include "io/file/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/error.hpp"
#include "io/file/signal_hold.hpp"

namespace rankfold::io {
namespace {

// A claim locks one byte far past any data, so that it leaves the locks on ranges alone.
constexpr Range claimed_byte{Index{1} << 62, (Index{1} << 62) + 1};
constexpr Index copy_bytes = mebibyte;
// The statfs types of Lustre, GPFS and CephFS.
constexpr std::array<std::uint32_t, 3> coherent_file_systems{0x0bd00bd0, 0x47504653, 0x00c36400};

[[noreturn]] void fail_writing(const std::string& name) {
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  throw RunError("{}: cannot write: {}{}", name, std::strerror(cause), full ? "; make room, or write elsewhere" : "");
}

[[noreturn]] void fail_creating(const std::string& name) {
  if (errno == ENOSPC || errno == EDQUOT) fail_writing(name);
  throw InputError("{}: cannot create: {}", name, errno == ENOENT ? "its folder does not exist" : std::strerror(errno));
}

int open_new(const std::string& path, mode_t permissions) {
  return open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
}

/// These locks belong to the open file and not to the process, so two jobs in one process exclude each other too.
int lock(int descriptor, int command, short& type, Range bytes) {
  struct flock request {
    .l_type = type, .l_whence = SEEK_SET, .l_start = bytes.begin, .l_len = bytes.size()
  };
  const int result = static_cast<int>(TEMP_FAILURE_RETRY(fcntl(descriptor, command, &request)));
  type = request.l_type;
  return result;
}

int set_lock(int descriptor, int command, short type, Range bytes) { return lock(descriptor, command, type, bytes); }

/// Nothing is kept on the numbers of the standard streams, even if they are closed: a message would go into it.
int above_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  return moved;
}

FileState state_in(const struct stat& status) {
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

struct stat status_of(int descriptor, const std::string& name) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw RunError("{}: {}", name, std::strerror(errno));
  return status;
}

}  // namespace

File::File(int descriptor, std::string name)
    : descriptor_(above_standard_streams(descriptor)), name_(std::move(name)) {}

File::File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open_input(const std::string& path) {
  // O_NONBLOCK, or opening a named pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw InputError("{}: cannot open: {}", path, std::strerror(errno));
  File file(descriptor, path);
  const mode_t mode = status_of(file.descriptor_, path).st_mode;
  if (S_ISDIR(mode)) throw InputError("{}: is a folder; name a file", path);
  if (!S_ISREG(mode)) throw InputError("{}: is a pipe or a device, which ranks cannot share; save it to a file", path);
  return file;
}

File File::create(const std::string& path, const std::string& name) {
  unlink(path.c_str());
  const int descriptor = open_new(path, DEFFILEMODE);
  if (descriptor < 0) fail_creating(name);
  return {descriptor, name};
}

std::optional<File> File::create_claimed(const std::string& path, const std::string& name, mode_t permissions) {
  // What a killed run left is claimed too while it is removed, or two runs could each remove the other's new file.
  const File left(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK), name);
  if (left.descriptor_ >= 0 && !(left.claim() && left.is_at(path.c_str()))) return std::nullopt;
  if (left.descriptor_ >= 0 || errno != ENOENT) {
    if (left.descriptor_ < 0 && is_claimed(path)) return std::nullopt;  // by another user
    unlink(path.c_str());
  }
  const int descriptor = open_new(path, permissions);
  if (descriptor < 0 && errno == EEXIST && is_claimed(path)) return std::nullopt;
  if (descriptor < 0) fail_creating(name);
  File file(descriptor, name);
  return file.claim() && file.is_at(path.c_str()) ? std::optional(std::move(file)) : std::nullopt;
}

File File::temporary(const std::string& owner) {
  const char* folder = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/rankfold-XXXXXX", folder ? folder : "/tmp");
  const std::string name = fmt::format("the temporary copy of {} in TMPDIR", owner);
  const SignalHold hold;
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw RunError("{}: cannot create: {}; set TMPDIR to another folder", name, std::strerror(errno));
  unlink(path.c_str());
  return {descriptor, name};
}

File File::in_memory(const char* title, std::string_view contents) {
  constexpr unsigned may_run = 0x10;  // MFD_EXEC, which Linux may ask for from 6.3, and refuses before
  int descriptor = memfd_create(title, MFD_CLOEXEC | may_run);
  if (descriptor < 0 && errno == EINVAL) descriptor = memfd_create(title, MFD_CLOEXEC);
  if (descriptor < 0) throw RunError("{}: cannot make a file in memory: {}", title, std::strerror(errno));
  File file(descriptor, title);
  file.write(0, contents);
  return file;
}

File File::open_existing(const std::string& path, const std::string& name) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) throw RunError("{}: cannot open {}: {}", name, path, std::strerror(errno));
  return {descriptor, name};
}

File File::duplicate() const {
  const int copy = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) throw RunError("{}: cannot open: {}", name_, std::strerror(errno));
  return {copy, name_};
}

FileState FileState::of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? state_in(status) : FileState{};
}

FileState File::state() const { return state_in(status_of(descriptor_, name_)); }

FileIdentity File::identity() const {
  const struct stat status = status_of(descriptor_, name_);
  return {status.st_dev, status.st_ino};
}

bool FileIdentity::is_at(const char* path) const noexcept {
  struct stat named {};
  return stat(path, &named) == 0 && device == named.st_dev && inode == named.st_ino;
}

bool File::claim() const {
  return set_lock(descriptor_, F_OFD_SETLK, F_WRLCK, claimed_byte) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool File::is_claimed(const std::string& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
  short type = F_WRLCK;
  return file.descriptor_ >= 0 && lock(file.descriptor_, F_OFD_GETLK, type, claimed_byte) == 0 && type != F_UNLCK;
}

bool File::is_coherent_across_hosts() const {
  struct statfs system {};
  return fstatfs(descriptor_, &system) == 0 &&
         std::ranges::count(coherent_file_systems, static_cast<std::uint32_t>(system.f_type)) > 0;
}

void File::read(Index offset, void* destination, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (count == 0) throw RunError("{}: the file shrank while it was being read; run again once it is complete", name_);
    if (count < 0 && errno != EINTR) throw RunError("{}: cannot read: {}", name_, std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
}

std::string File::read_up_to(Index offset, Index most) const {
  std::string bytes(std::clamp<Index>(size() - offset, 0, most), '\0');
  read(offset, bytes.data(), std::ssize(bytes));
  return bytes;
}

void File::write(Index offset, const void* source, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count = pwrite(descriptor_, static_cast<const char*>(source) + done, bytes - done, offset + done);
    if (count < 0 && errno != EINTR) fail_writing(name_);
    done += std::max<ssize_t>(count, 0);
  }
}

void File::write_under_lock(Index offset, const void* source, Index bytes) const {
  const Range range{offset, offset + bytes};
  const bool locked = set_lock(descriptor_, F_OFD_SETLKW, F_WRLCK, range) == 0;
  write(offset, source, bytes);  // a lock that a failure leaves goes with the file, and no other rank wants the range
  if (!locked) return flush();
  if (set_lock(descriptor_, F_OFD_SETLK, F_UNLCK, range) != 0) fail_writing(name_);
}

void File::copy(Index offset, const File& other, Range bytes) const {
  for (Index done = 0; done < bytes.size(); done += copy_bytes) {
    std::string piece(std::min(copy_bytes, bytes.size() - done), '\0');
    other.read(bytes.begin + done, piece.data(), std::ssize(piece));
    write(offset + done, piece);
  }
}

void File::truncate(Index bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) fail_writing(name_);
}

void File::reserve(Index bytes) const {
  truncate(bytes);
  if (bytes > 0 && fallocate(descriptor_, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT)) {
    fail_writing(name_);
  }
}

void File::sync() const {
  if (fdatasync(descriptor_) != 0) fail_writing(name_);
}

void File::flush() const {
  if (close(dup(descriptor_)) != 0) fail_writing(name_);
}

void reject_changed_file(const std::string& name) {
  throw RunError("{}: the file changed while it was being read; run again once it is complete", name);
}

void reject_busy_output(const std::string& name) {
  throw InputError("{}: another run is writing this output; wait for it, or choose another name", name);
}

bool exists_now(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::exists(path, error)) return true;
  // Opening a folder makes NFS ask the server about it again.
  const std::filesystem::directory_iterator listing(path.parent_path(), error);
  return std::filesystem::exists(path, error);
}

void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace rankfold::io
