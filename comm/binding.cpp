#include "comm/binding.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <set>
#include <sstream>

#include "comm/launch.hpp"

namespace rankfold::comm {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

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

constexpr const char* visible_devices = "CUDA_VISIBLE_DEVICES";

/// Empty unless the process is to run on MIG instances.
std::string visible_mig_instances() {
  const char* visible = std::getenv(visible_devices);
  return visible && std::strstr(visible, "MIG-") ? visible : "";
}

}  // namespace

const GpuInfo& choose_gpu(std::optional<int> ordinal, int turn) {
  const GpuSearch& search = find_gpus();
  if (search.usable.empty()) throw InputError("{}", search.why_none);
  if (!ordinal) return search.usable[turn % search.usable.size()];
  const auto named = std::ranges::find(search.usable, *ordinal, &GpuInfo::ordinal);
  if (named == search.usable.end()) throw InputError("{}: there is no such usable GPU", mention("device", *ordinal));
  return *named;
}

std::vector<int> deal_gpus(const std::vector<int>& places, int gpus) {
  std::vector<int> dealt;
  std::vector<int> users(gpus);
  for (const int place : places) {
    int gpu = place % gpus;
    while (users[gpu] > std::ranges::min(users)) gpu = (gpu + 1) % gpus;
    ++users[gpu];
    dealt.push_back(gpu);
  }
  return dealt;
}

GpuBinding bind_gpu(World& world, bool wanted, std::optional<int> ordinal) {
  const GpuSearch& search = wanted ? find_gpus() : GpuSearch{{}, mention("backend", "cpu") + " was given"};
  const std::vector<std::string> reasons = world.gather(search.usable.empty() ? search.why_none : "");
  const auto lacking = std::find_if(reasons.begin(), reasons.end(), [](const auto& reason) { return !reason.empty(); });
  if (lacking == reasons.begin()) return {.why_none = *lacking};
  if (lacking != reasons.end()) return {.why_none = fmt::format("on rank {}, {}", lacking - reasons.begin(), *lacking)};

  std::vector<int> places;
  for (const std::string& place : world.gather_on_host(std::to_string(world.place_on_host())))
    places.push_back(std::stoi(place));
  const int turn = deal_gpus(places, static_cast<int>(search.usable.size()))[world.rank_on_host()];
  const GpuInfo& gpu = choose_gpu(ordinal, turn);
  // With `srun --gpus-per-task` every rank sees a device 0 of its own, so only UUIDs tell cards apart.
  // MIG instances may all report their card's.
  const auto identity_of = [](const GpuInfo& visible) { return visible.uuid + visible_mig_instances(); };
  const std::vector<std::string> uuids = world.gather(identity_of(gpu));
  const std::set<std::string> in_use(uuids.begin(), uuids.end());
  const auto idle = [&](const GpuInfo& visible) {
    return world.size() >= world.launched_ranks() && !in_use.contains(identity_of(visible));
  };
  return {.gpu = gpu,
          .sharers = static_cast<int>(std::count(uuids.begin(), uuids.end(), identity_of(gpu))),
          .any_shared = in_use.size() < uuids.size(),
          .idle_gpus = static_cast<int>(std::count_if(search.usable.begin(), search.usable.end(), idle))};
}

void take_own_mig_instance(int rank_on_host) {
  std::vector<std::string> instances;
  std::istringstream list(visible_mig_instances());
  for (std::string instance; std::getline(list, instance, ',');) instances.push_back(instance);
  if (!instances.empty()) setenv(visible_devices, instances[rank_on_host % instances.size()].c_str(), 1);
}

HostShare share_host(World& world) {
  const Cpus own = Cpus::allowed();
  std::map<int, int> users;
  for (const std::string& list : world.gather_on_host(own.text())) {
    for (const int cpu : Cpus(list).numbers()) ++users[cpu];
  }
  double cores = 0;
  for (const int cpu : own.numbers()) cores += 1.0 / users[cpu];
  const CgroupLimits limits = cgroup_limits();
  const double host_cores = std::min(static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN)), limits.cores);
  constexpr double rounding = 1e-6;
  return {.cpus = own,
          .threads = std::max(1, static_cast<int>(std::min(cores, limits.cores / world.ranks_on_host()) + rounding)),
          .memory = static_cast<Index>(std::min(available_memory(), limits.memory) / world.ranks_on_host()),
          .starved = launched() && 2.0 * users.size() <= host_cores && own.are_one_core()};
}

}  // namespace rankfold::comm
