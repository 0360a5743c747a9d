#include "io/file/original_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

constexpr const char* being_written =
    "{}: another program has the file open for writing; close it there, or choose another file";

/// These refuse a lease unless their server has granted one, whoever has the file open.
bool is_remote(const File& file) {
  constexpr std::uint32_t cifs = 0xFF534D42, smb2 = 0xFE534D42;
  struct statfs system {};
  fstatfs(file.descriptor(), &system);
  const auto type = static_cast<std::uint32_t>(system.f_type);
  return type == NFS_SUPER_MAGIC || type == cifs || type == smb2;
}

}  // namespace

OriginalFile::OriginalFile(const std::string& path, const std::string& name)
    : file_(File::open_input(path)), name_(name) {
  struct stat status {};
  fstat(file_.descriptor(), &status);
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 || faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0)
    throw InputError("{}: the file is read-only; make it writable, or choose another", name);
  if (status.st_nlink > 1) {
    throw InputError("{}: the file has {} hard links, and the others would keep its old contents; write to a copy",
                     name, status.st_nlink);
  }
  if ((flock(file_.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !take_lease())
    throw InputError(being_written, name);
  end_lease();  // a writer would wait for it
}

bool OriginalFile::take_lease() const {
  if (is_remote(file_)) return true;
  fcntl(file_.descriptor(), F_SETSIG, SIGURG);  // by default a writer's coming sends SIGIO, which kills
  has_lease_ = fcntl(file_.descriptor(), F_SETLEASE, F_RDLCK) == 0;
  return has_lease_ || errno != EAGAIN;
}

void OriginalFile::end_lease() const {
  if (std::exchange(has_lease_, false)) fcntl(file_.descriptor(), F_SETLEASE, F_UNLCK);
}

void OriginalFile::watch() const {
  if (!take_lease()) throw RunError(being_written, name_);
}

void OriginalFile::require_unopened() const {
  if (has_lease_ && fcntl(file_.descriptor(), F_GETLEASE) != F_RDLCK) throw RunError(being_written, name_);
  end_lease();
}

}  // namespace rankfold::io
