#include "comm/binding.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>

#include "comm/launch.hpp"

namespace rankfold::comm {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();
constexpr int hardware_threads_per_core = 2;

/// The numbers at the start of a file. Missing ones, and words such as "max", are not positive.
std::pair<double, double> numbers_in(const std::filesystem::path& path) {
  std::pair<double, double> numbers{0, 0};
  std::ifstream(path) >> numbers.first >> numbers.second;
  return numbers;
}

struct CgroupLimits {
  double memory = unlimited;
  double cores = unlimited;
};

/// The tightest limits on this process's cgroups and their parents, in version 1 or 2.
CgroupLimits cgroup_limits() {
  CgroupLimits limits;
  const auto tighten = [](double& limit, double value) { limit = value > 0 ? std::min(limit, value) : limit; };
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    const std::filesystem::path root = std::filesystem::path("/sys/fs/cgroup") / controllers;
    for (auto path = std::filesystem::path(group).relative_path();; path = path.parent_path()) {
      const auto folder = root / path;
      tighten(limits.memory, numbers_in(folder / "memory.max").first);
      tighten(limits.memory, numbers_in(folder / "memory.limit_in_bytes").first);
      const auto [quota, period] = numbers_in(folder / "cpu.max");
      tighten(limits.cores, quota / period);
      tighten(limits.cores,
              numbers_in(folder / "cpu.cfs_quota_us").first / numbers_in(folder / "cpu.cfs_period_us").first);
      if (path.empty()) break;
    }
  }
  return limits;
}

double available_memory() {
  std::ifstream report("/proc/meminfo");
  for (std::string line; std::getline(report, line);) {
    if (line.starts_with("MemAvailable:")) return std::stod(line.substr(line.find(':') + 1)) * kibibyte;
  }
  return static_cast<double>(sysconf(_SC_AVPHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// A '1' for each CPU that this process may run on.
std::string affinity() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  std::string mask(CPU_SETSIZE, '0');
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) mask[cpu] = !known || CPU_ISSET(cpu, &allowed) ? '1' : '0';
  return mask;
}

}  // namespace

GpuBinding bind_gpu(World& world) {
  const GpuSearch search = find_gpus();
  const std::vector<std::string> reasons = world.gather(search.usable.empty() ? search.why_none : "");
  const auto lacking = std::find_if(reasons.begin(), reasons.end(), [](const auto& reason) { return !reason.empty(); });
  if (lacking == reasons.begin()) return {.why_none = *lacking};
  if (lacking != reasons.end()) return {.why_none = fmt::format("on rank {}, {}", lacking - reasons.begin(), *lacking)};

  // With `srun --gpus-per-task` every rank sees a device 0 of its own, so only UUIDs tell cards apart.
  const GpuInfo& gpu = search.usable[world.rank_on_host() % search.usable.size()];
  const std::vector<std::string> uuids = world.gather(gpu.uuid);
  const std::set<std::string> in_use(uuids.begin(), uuids.end());
  const auto idle = [&](const GpuInfo& visible) { return !in_use.contains(visible.uuid); };
  return {.gpu = gpu,
          .sharers = static_cast<int>(std::count(uuids.begin(), uuids.end(), gpu.uuid)),
          .any_shared = in_use.size() < uuids.size(),
          .idle_gpus = static_cast<int>(std::count_if(search.usable.begin(), search.usable.end(), idle))};
}

HostShare share_host(World& world) {
  const std::string own = affinity();
  const std::vector<std::string> masks = world.gather_on_host(own);
  double cores = 0;
  int cpus_in_use = 0;
  for (std::size_t cpu = 0; cpu < own.size(); ++cpu) {
    const auto users = std::count_if(masks.begin(), masks.end(), [&](const auto& mask) { return mask[cpu] == '1'; });
    if (own[cpu] == '1') cores += 1.0 / static_cast<double>(users);
    cpus_in_use += users > 0;
  }
  const CgroupLimits limits = cgroup_limits();
  const double host_cores = std::min(static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN)), limits.cores);
  const bool on_one_core = std::count(own.begin(), own.end(), '1') <= hardware_threads_per_core;
  constexpr double rounding = 1e-6;
  return {.threads = std::max(1, static_cast<int>(std::min(cores, limits.cores / world.ranks_on_host()) + rounding)),
          .memory = static_cast<Index>(std::min(available_memory(), limits.memory) / world.ranks_on_host()),
          .starved = launched() && on_one_core && 2 * cpus_in_use <= host_cores};
}

}  // namespace rankfold::comm
