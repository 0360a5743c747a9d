"""C libraries to preload into the program, each of which stands in for a system that the tests do not have."""

PREAMBLE = """
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
"""

NO_LOCKS = """
int fcntl(int descriptor, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  if (command == F_OFD_SETLK || command == F_OFD_SETLKW || command == F_OFD_GETLK) return errno = ENOLCK, -1;
  return REAL(fcntl)(descriptor, command, argument);
}
"""

# Renaming to the name $REFUSED fails or, if $FATAL is set, kills.
FAILING_RENAME = """
int rename(const char* from, const char* to) {
  if (strcmp(basename(to), getenv("REFUSED")) != 0) return REAL(rename)(from, to);
  if (getenv("FATAL")) raise(SIGKILL);
  return errno = EPERM, -1;
}
"""

# Lists the syncs, renames and removals in the file `trace`.
TRACE = r"""
static void note(const char* call, const char* path) {
  FILE* trace = fopen("trace", "a");
  fprintf(trace, "%s %s\n", call, basename(path));
  fclose(trace);
}
static void note_descriptor(const char* call, int descriptor) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) > 0) note(call, path);
}
int fsync(int descriptor) { return note_descriptor("sync", descriptor), REAL(fsync)(descriptor); }
int fdatasync(int descriptor) { return note_descriptor("sync", descriptor), REAL(fdatasync)(descriptor); }
int rename(const char* from, const char* to) { return note("rename", to), REAL(rename)(from, to); }
int remove(const char* path) { return note("remove", path), REAL(remove)(path); }
"""

# SIGTERM comes while MPI is starting.
SLOW_MPI_START = """
int MPI_Init_thread(int* count, char*** words, int wanted, int* granted) {
  raise(SIGTERM);
  return REAL(MPI_Init_thread)(count, words, wanted, granted);
}
"""

# SIGHUP comes just after the call that gives a file a name for the $NTH time, and another thread takes it.
SIGNAL_AFTER_NAMING = """
#include <pthread.h>
static void* hang_up(void* nothing) { return raise(SIGHUP), nothing; }
static int named(int result) {
  static _Atomic int count;
  pthread_t other;
  if (result < 0 || ++count != atoi(getenv("NTH"))) return result;
  pthread_create(&other, NULL, hang_up, NULL);
  return pthread_join(other, NULL), result;
}
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  if (!(flags & O_CREAT)) return REAL(open)(path, flags);
  return named(REAL(open)(path, flags, va_arg(rest, mode_t)));
}
int mkostemp(char* path, int flags) { return named(REAL(mkostemp)(path, flags)); }
int link(const char* from, const char* to) { return named(REAL(link)(from, to)); }
int rename(const char* from, const char* to) { return named(REAL(rename)(from, to)); }
"""

NO_THREADS_IN_MPI = """
int MPI_Init_thread(int* count, char*** words, int wanted, int* granted) {
  return REAL(MPI_Init_thread)(count, words, 0, granted);
}
"""

# As NFS may on rank 1: what rank 0 has just made is absent until a folder has been opened.
HIDDEN_UNTIL_LISTED = """
static int listed;
DIR* fdopendir(int folder) { return listed = 1, REAL(fdopendir)(folder); }
DIR* opendir(const char* path) { return listed = 1, REAL(opendir)(path); }
int stat(const char* path, struct stat* status) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  const int fresh = strstr(path, ".resumable") || strstr(path, "rankfold-manifest");
  if (!rank || *rank != '1' || !fresh) return listed = 0, REAL(stat)(path, status);
  if (!listed) return errno = ENOENT, -1;
  return listed = 0, REAL(stat)(path, status);
}
"""

# Each rank is alone on its host.
SEPARATE_HOSTS = """
int MPI_Comm_split(void* all, int colour, int key, void** part);
int MPI_Comm_split_type(void* all, int type, int rank, void* info, void** part) {
  return REAL(MPI_Comm_split)(all, rank, 0, part);
}
"""


def preloading(rankfold, *shims):
    """The environment that loads them."""
    return {"LD_PRELOAD": str(rankfold.compile_library(PREAMBLE + "".join(shims)))}
