#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

[[noreturn]] void fail_writing(const std::string& name) {
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  throw RunError("{}: cannot write: {}{}", name, std::strerror(cause), full ? "; make room, or write elsewhere" : "");
}

struct stat status_of(int descriptor, const std::string& name) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw RunError("{}: {}", name, std::strerror(errno));
  return status;
}

}  // namespace

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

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
  const mode_t mode = status_of(descriptor, path).st_mode;
  if (S_ISDIR(mode)) throw InputError("{}: is a folder; name a file", path);
  if (!S_ISREG(mode)) throw InputError("{}: is a pipe or a device, which ranks cannot share; save it to a file", path);
  return file;
}

File File::create(const std::string& path, const std::string& name) {
  unlink(path.c_str());
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor >= 0) return {descriptor, name};
  if (errno == ENOSPC || errno == EDQUOT) fail_writing(name);
  throw InputError("{}: cannot create: {}", name, errno == ENOENT ? "its folder does not exist" : std::strerror(errno));
}

File File::open_existing(const std::string& path, const std::string& name) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) throw RunError("{}: cannot open {}: {}", name, path, std::strerror(errno));
  return {descriptor, name};
}

Index File::size() const { return status_of(descriptor_, name_).st_size; }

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

}  // namespace rankfold::io
