#include "io/helpers/helper_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/error.hpp"

namespace rankfold::io {
namespace {

/// The result of a system call, or its errno as a std::system_error.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(checked(number)) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  operator int() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// A copy above the numbers that the helper is given, any of which the host may have left free.
Descriptor raised(int descriptor) {
  return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, HelperProcess::file_descriptor + 1));
}

pid_t spawn(std::string title, int executable, int socket, int file) {
  const std::string path = fmt::format("/proc/self/fd/{}", executable);
  const std::array<char*, 2> arguments{title.data(), nullptr};
  // Nothing else is passed on, so that the host's preloaded tools stay out.
  const char* folders = std::getenv("LD_LIBRARY_PATH");
  std::string library_path = fmt::format("LD_LIBRARY_PATH={}", folders ? folders : "");
  const std::array<char*, 2> environment{folders ? library_path.data() : nullptr, nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, HelperProcess::socket_descriptor);
  posix_spawn_file_actions_adddup2(&actions, file, HelperProcess::file_descriptor);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

  // What a signal to the whole job means is for the host to decide.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t id = 0;
  const int error = posix_spawn(&id, path.c_str(), &actions, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return id;
}

}  // namespace

HelperProcess::HelperProcess(const char* title, std::string_view image, const File& file)
    : title_(title), owner_(getpid()) {
  try {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
    const Descriptor our_end(ends[0]);
    const Descriptor its_end(ends[1]);
    Descriptor kept = raised(our_end);
    id_ = spawn(title, raised(File::in_memory(title, image).descriptor()), raised(its_end), raised(file.descriptor()));
    socket_ = kept.release();
  } catch (const std::system_error& error) {
    throw RunError("{}: cannot start the process {}: {}", file.name(), title, error.code().message());
  }
}

HelperProcess::~HelperProcess() {
  if (is_ours()) {
    shutdown(socket_, SHUT_RDWR);  // closing would not do, since a fork of the host may hold the socket too
    // ECHILD will do: the host ignores SIGCHLD, or has reaped the helper itself.
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  close(socket_);
}

bool HelperProcess::is_ours() const { return getpid() == owner_; }

void HelperProcess::send(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) {
      shutdown(socket_, SHUT_WR);  // so that a helper that still runs does not wait for the rest
      return;
    }
    bytes = bytes.subspan(sent);
  }
}

bool HelperProcess::receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t received = recv(socket_, bytes.data(), bytes.size(), 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return false;
    bytes = bytes.subspan(received);
  }
  return true;
}

}  // namespace rankfold::io
