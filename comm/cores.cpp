#include "comm/cores.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <hwloc/linux.h>
#include <sched.h>

#include <array>

#include "core/cpu/parallel.hpp"

namespace rankfold::comm {
namespace {

/// Room for 8192 CPUs. Binding does without a topology, since even an empty one loads hwloc's plugins.
using SystemSet = std::array<cpu_set_t, 8>;

}  // namespace

Cpus::Cpus() : set_(hwloc_bitmap_alloc(), hwloc_bitmap_free) {}

Cpus::Cpus(const std::string& list) : Cpus() { hwloc_bitmap_list_sscanf(set_.get(), list.c_str()); }

Cpus Cpus::allowed() {
  Cpus cpus;
  SystemSet bound{};
  if (sched_getaffinity(0, sizeof bound, bound.data()) != 0) CPU_SET(0, bound.data());
  hwloc_cpuset_from_glibc_sched_affinity(nullptr, cpus.set_.get(), bound.data(), sizeof bound);
  for (const int cpu : cpus_of_openmp_places()) hwloc_bitmap_set(cpus.set_.get(), cpu);
  return cpus;
}

std::string Cpus::text() const {
  std::string list(hwloc_bitmap_list_snprintf(nullptr, 0, set_.get()), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, set_.get());
  return list;
}

std::vector<int> Cpus::numbers() const {
  std::vector<int> cpus;
  for (int cpu = hwloc_bitmap_first(set_.get()); cpu >= 0; cpu = hwloc_bitmap_next(set_.get(), cpu))
    cpus.push_back(cpu);
  return cpus;
}

Cpus Cpus::near(const std::string& device_folder, int wanted) const {
  Cpus local;
  if (hwloc_linux_read_path_as_cpumask((device_folder + "/local_cpus").c_str(), local.set_.get()) != 0) return *this;
  hwloc_bitmap_and(local.set_.get(), local.set_.get(), set_.get());
  return hwloc_bitmap_weight(local.set_.get()) >= wanted ? local : *this;
}

bool Cpus::are_one_core() const {
  constexpr int most_threads_of_a_core = 8;
  const int count = hwloc_bitmap_weight(set_.get());
  if (count == 1 || count > most_threads_of_a_core) return count == 1;
  hwloc_topology_t made = nullptr;
  if (hwloc_topology_init(&made) != 0) return false;
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology(made, hwloc_topology_destroy);
  if (hwloc_topology_load(topology.get()) != 0) return false;
  const hwloc_obj* core =
      hwloc_get_next_obj_covering_cpuset_by_type(topology.get(), set_.get(), HWLOC_OBJ_CORE, nullptr);
  return core && hwloc_bitmap_isincluded(set_.get(), core->cpuset);
}

void Cpus::bind_this_thread() const {
  SystemSet wanted{};
  hwloc_cpuset_to_glibc_sched_affinity(nullptr, set_.get(), wanted.data(), sizeof wanted);
  sched_setaffinity(0, sizeof wanted, wanted.data());
}

}  // namespace rankfold::comm
