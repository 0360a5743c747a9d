#include "io/helpers/helper_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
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

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t spawn(const std::string& program, std::vector<std::string> words, int socket, int file) {
  // Only what finds libraries is passed on, so that the host's preloaded tools stay out.
  std::vector<std::string> settings{"OPENBLAS_NUM_THREADS=1"};
  for (const char* name : {"LD_LIBRARY_PATH", "PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "HOME"}) {
    if (const char* value = std::getenv(name)) settings.push_back(fmt::format("{}={}", name, value));
  }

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
  const int error = posix_spawnp(&id, program.c_str(), &actions, &attributes, pointers_to(words).data(),
                                 pointers_to(settings).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return id;
}

}  // namespace

HelperProcess::HelperProcess(const char* title, std::string_view image, std::vector<std::string> words,
                             const File& file)
    : title_(title), owner_(getpid()) {
  try {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
    const Descriptor our_end(ends[0]);
    const Descriptor its_end(ends[1]);
    Descriptor kept = raised(our_end);
    const Descriptor executable = raised(File::in_memory(title, image).descriptor());
    const std::string program = image.empty() ? words.front() : fmt::format("/proc/self/fd/{}", int{executable});
    id_ = spawn(program, std::move(words), raised(its_end), raised(file.descriptor()));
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
