#pragma once

// What the program of a HelperProcess does itself. The build puts its executable inside one of rankfold's objects,
// where no installer can mend its links, so this needs no library but the system's.

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "io/helpers/helper_process.hpp"

namespace rankfold::io::helper {

inline constexpr int host = HelperProcess::socket_descriptor;
inline constexpr int milliseconds_between_looks = 1000;

inline void send_all(const void* bytes, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t sent = send(host, static_cast<const char*>(bytes) + done, size - done, MSG_NOSIGNAL);
    if (sent < 0) _exit(0);
    done += sent;
  }
}

inline bool receive(void* bytes, std::size_t size) {
  return recv(host, bytes, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

/// The host's descriptors may hold locks, or keep its pipes from ending.
inline void close_inherited_descriptors() {
  DIR* folder = opendir("/proc/self/fd");
  if (!folder) _exit(1);
  while (const dirent* entry = readdir(folder)) {
    const int descriptor = std::atoi(entry->d_name);
    if (descriptor > HelperProcess::file_descriptor && descriptor != dirfd(folder)) close(descriptor);
  }
  closedir(folder);
}

/// Damaged data can crash a library. The host must be told so, since it may never get the exit status, and must tell
/// damage from a kill.
inline void report_crashes(void (*report)(int signal)) {
  prctl(PR_SET_DUMPABLE, 0);
  struct sigaction action {};
  action.sa_handler = report;
  sigset_t faults;
  sigemptyset(&faults);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    sigaction(fault, &action, nullptr);
    sigaddset(&faults, fault);
  }
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

/// Even in a long seek, or while a fork of the host holds the socket open. PR_SET_PDEATHSIG would not do: it fires
/// when the thread that started this process ends.
inline void end_with_host() {
  const auto watch = [](void* /*nothing*/) -> void* {
    const pid_t parent = getppid();
    pollfd hangup{.fd = host};
    while (poll(&hangup, 1, milliseconds_between_looks) <= 0 && getppid() == parent) continue;
    _exit(0);
  };
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, watch, nullptr) != 0) _exit(1);
}

/// Call it first. `report_crash` must not return.
inline void start(const char* title, void (*report_crash)(int signal)) {
  prctl(PR_SET_NAME, title);
  close_inherited_descriptors();
  end_with_host();
  report_crashes(report_crash);
}

}  // namespace rankfold::io::helper
