
#include "core/cpu/simd.hpp"
#include "program/session.hpp"
#include "program/signals.hpp"

namespace rankfold::program {
namespace {

constexpr Index checked_values = 1024;

/// Sums rank-dependent values, too large for a float64 to hold, through the transport that jobs would use.
void check_collective(Runtime& runtime) {
  const Index ranks = runtime.world().size();
  const auto value = [](Index i, Index rank) { return (Index{1} << 53 | 1) * (i % 2) + rank * i; };
  std::vector<Index> own(checked_values);
  std::vector<Index> expected(checked_values);
  for (Index i = 0; i < checked_values; ++i) {
    own[i] = value(i, runtime.world().rank());
    std::uint64_t sum = 0;
    for (Index rank = 0; rank < ranks; ++rank) sum += value(i, rank);
    expected[i] = static_cast<Index>(sum);
  }
  Buffer<Index> values(runtime.device(), own);
  runtime.transport(comm::Traffic::reduction)
      .merge(reinterpret_cast<std::byte*>(values.data()), values.bytes(), comm::Reduction::sum);
  if (values.download() != expected) {
    throw RunError("a sum through {} came out wrong; try the other --comm, and tell the cluster's administrators",
                   runtime.comm_name());
  }
}

void describe_ranks(const Runtime& runtime, Summary& summary) {
  comm::World& world = runtime.world();
  const Device& device = runtime.device();
  const GpuInfo* gpu = device.is_gpu() ? &static_cast<const Gpu&>(device).info() : nullptr;
  const auto hosts = world.gather(comm::host_name());
  const auto gpus =
      world.gather(gpu ? fmt::format("{}: {} ({})", gpu->ordinal, gpu->name, gpu->uuid.substr(0, 8)) : "none");
  const auto threads = world.gather(std::to_string(device.threads()));
  const auto vectors = world.gather(std::string(name_of(best_isa())));
  const auto memory = world.gather(std::to_string(runtime.memory()));

  constexpr const char* row = "{:<5} {:<20} {:<8} {:<9} {:<11} {:<10} {}";
  summary.say(row, "rank", "host", "threads", "vectors", "memory", "transport", "GPU");
  for (int rank = 0; rank < world.size(); ++rank) {
    const Index bytes = std::stoll(memory[rank]);
    summary.say(row, rank, hosts[rank], threads[rank], vectors[rank], format_bytes(bytes), runtime.comm_name(),
                gpus[rank]);
    const std::string key = fmt::format("members/{}/", rank);
    summary.set(key + "host", hosts[rank]);
    summary.set(key + "gpu", gpus[rank]);
    summary.set(key + "threads", Index{std::stoi(threads[rank])});
    summary.set(key + "vectors", vectors[rank]);
    summary.set(key + "memory", bytes);
  }
}

}  // namespace

void run_doctor(Session& session, const Arguments& arguments) {
  stop_gently(false);
  Runtime& runtime = session.runner().runtime(parse_settings(arguments).resources);
  const Runtime::JobScope scope(runtime);
  const Stopwatch merging;
  check_collective(runtime);
  const double merge_seconds = merging.seconds();
  Summary summary = commands::common_summary(
      "doctor", {runtime.world().size(), runtime.backend_name(), runtime.comm_name(), runtime.device().threads()});
  describe_ranks(runtime, summary);
  const bool spans_hosts = runtime.world().spans_hosts();
  summary.say("\nMPI: {}", comm::describe_mpi());
  summary.set("mpi", comm::describe_mpi());
  summary.say(
      "A checked sum over {} rank(s) was right. Outputs are written {}.", runtime.world().size(),
      spans_hosts ? "under locks where the file system needs them, as the ranks are on several hosts" : "directly");

  std::vector<std::string> findings = runtime.take_remarks();
  for (std::string& finding : findings) finding = spelled(finding, Dialect::program);
  for (const std::string& finding : findings) summary.say("Note: {}", finding);
  if (findings.empty()) summary.say("Nothing is wrong.");
  summary.set("writes", spans_hosts ? "locked" : "direct");
  summary.set("findings", findings);
  summary.set("seconds/total", session.clock().seconds());
  summary.set("seconds/merge", merge_seconds);
  session.print(arguments.has("json") ? summary.json() + '\n' : summary.text());
}

Command doctor_command() {
  return {.name = "doctor",
          .purpose = "Show each rank's host, GPU, threads and transport, and check a collective",
          .example = "mpirun -n 4 rankfold doctor"};
}

}  // namespace rankfold::program
