#include "comm/mpi_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include "core/error.hpp"
#include "core/python_host.hpp"

namespace rankfold::comm {
namespace {

static_assert(sizeof(MpiHandle) == 8 && std::endian::native == std::endian::little);

std::atomic<const MpiLibrary*> chosen_library;

bool says(void* is_so) {
  int answer = 0;
  reinterpret_cast<int (*)(int*)>(is_so)(&answer);
  return answer != 0;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

/// The likeliest first. Under Slurm either family may be meant, and then the build's own comes first.
std::vector<std::string> library_candidates(MpiFamily family, bool is_family_sure) {
  if (const char* named = std::getenv("RANKFOLD_MPI")) return {named};
  const auto is_of_family = [&](const std::string& name) {
    return name.ends_with(".so.12") == (family == MpiFamily::mpich);
  };
  std::vector<std::string> names{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  std::ranges::stable_partition(names, is_of_family);
  if (const std::string built = RANKFOLD_MPI_NAME; !built.empty() && (!is_family_sure || is_of_family(built)))
    names.insert(names.begin(), built);

  // A launcher knows how to talk to the library that it was installed with.
  std::error_code unknown;
  const std::filesystem::path prefix =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", getppid()), unknown).parent_path().parent_path();
  for (const std::string& name : names) {
    const std::filesystem::path own = prefix / "lib" / name;
    const bool is_system = prefix == "/usr" || prefix.empty();
    if (is_family_sure && is_of_family(name) && !is_system && exists(own, unknown)) return {own.string()};
  }
  const std::string of_pip = brought_by_python({family == MpiFamily::mpich ? "lib/libmpi.so.12" : "lib/libmpi.so.40"});
  if (!of_pip.empty()) names.insert(std::ranges::find_if_not(names, is_of_family), of_pip);
  return names;
}

}  // namespace

MpiLibrary::MpiLibrary(void* handle) : handle_(handle) {
  family = find("ompi_mpi_comm_world") ? MpiFamily::open_mpi : MpiFamily::mpich;
  int standard_abi = -1, minor = 0;
  if (void* ask = find("MPI_Abi_get_version")) reinterpret_cast<int (*)(int*, int*)>(ask)(&standard_abi, &minor);
  if (family == MpiFamily::mpich && standard_abi > 0)
    throw InputError("{} has the binary interface of MPI 5; use Open MPI's or MPICH's own", description());
  const auto either = [&](const char* of_open_mpi, MpiHandle of_mpich) {
    return family == MpiFamily::mpich ? of_mpich : reinterpret_cast<MpiHandle>(function(of_open_mpi));
  };
  world = either("ompi_mpi_comm_world", 0x44000000);
  null_communicator = either("ompi_mpi_comm_null", 0x04000000);
  null_info = either("ompi_mpi_info_null", 0x1c000000);
  byte = either("ompi_mpi_byte", 0x4c00010d);
  int64 = either("ompi_mpi_int64_t", 0x4c00083a);
  uint64 = either("ompi_mpi_uint64_t", 0x4c00083e);
  max = either("ompi_mpi_op_max", 0x58000001);
  min = either("ompi_mpi_op_min", 0x58000002);
  sum = either("ompi_mpi_op_sum", 0x58000003);
  in_place = family == MpiFamily::mpich ? ~MpiHandle{0} : 1;
  any_source = family == MpiFamily::mpich ? -2 : -1;
  shared_memory = family == MpiFamily::mpich ? 1 : 0;
}

const MpiLibrary* MpiLibrary::running() {
  if (const MpiLibrary* known = chosen_library) return known->is_running() ? known : nullptr;
  // Python keeps a module's libraries to itself, so each must be asked.
  for (const std::string& path : loaded_libraries()) {
    if (!path.empty() && !std::filesystem::path(path).filename().string().starts_with("libmpi")) continue;
    void* handle = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    void* has_started = handle ? dlsym(handle, "MPI_Initialized") : nullptr;
    if (!has_started || !says(has_started)) continue;
    static const MpiLibrary found(handle);
    chosen_library = &found;
    return running();
  }
  return nullptr;
}

const MpiLibrary& MpiLibrary::open(MpiFamily family, bool is_family_sure) {
  std::string first_failure;
  for (const std::string& name : library_candidates(family, is_family_sure)) {
    // Open MPI's plugins look for its symbols among the program's.
    if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_GLOBAL)) {
      static const MpiLibrary opened(handle);
      chosen_library = &opened;
      return opened;
    }
    if (first_failure.empty()) first_failure = dlerror();
  }
  throw InputError(
      "several ranks need MPI, but {}; add its folder to LD_LIBRARY_PATH, set RANKFOLD_MPI to the file, or "
      "pip install 'rankfold[mpi]' and use its mpirun",
      first_failure);
}

const MpiLibrary& MpiLibrary::get() { return *chosen_library; }

/// In the linker's order, so that a profiler that is preloaded sees the calls.
void* MpiLibrary::find(const char* name) const {
  void* address = dlsym(RTLD_DEFAULT, name);
  return address ? address : dlsym(handle_, name);
}

void* MpiLibrary::function(const char* name) const {
  if (void* address = find(name)) return address;
  throw InputError("the MPI library has no {}; use Open MPI 4 or later, or one with MPICH's binary interface", name);
}

bool MpiLibrary::is_running() const {
  static void *const has_started = function("MPI_Initialized"), *const has_ended = function("MPI_Finalized");
  return says(has_started) && !says(has_ended);
}

MpiHandle MpiLibrary::from_fortran(int communicator) const {
  if (family == MpiFamily::mpich) return static_cast<unsigned>(communicator);
  return reinterpret_cast<MpiHandle (*)(int)>(function("MPI_Comm_f2c"))(communicator);
}

std::string MpiLibrary::description() const {
  std::array<char, 8192> version{};
  int length = 0;
  void* ask = function("MPI_Get_library_version");
  reinterpret_cast<int (*)(char*, int*)>(ask)(version.data(), &length);
  std::string name(version.data(), std::strcspn(version.data(), ",\n"));
  std::ranges::replace(name, '\t', ' ');
  Dl_info origin{};
  dladdr(ask, &origin);
  return fmt::format("{}, from {}", name, origin.dli_fname);
}

}  // namespace rankfold::comm
