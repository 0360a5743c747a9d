// The C++ door: each call is one algorithm on the context's runner.

#include "algorithms/denoise/denoise.hpp"
#include "algorithms/histogram.hpp"
#include "algorithms/points/align/align.hpp"
#include "algorithms/points/change/change.hpp"
#include "algorithms/points/nearest/nearest.hpp"
#include "algorithms/small_jobs.hpp"
#include "algorithms/stats/stats.hpp"
#include "algorithms/vectors/galleries.hpp"
#include "algorithms/vectors/kmeans/kmeans.hpp"
#include "algorithms/vectors/score.hpp"
#include "algorithms/vectors/search.hpp"
#include "pipeline/runner.hpp"
#include "rankfold/rankfold.hpp"

namespace rankfold {
namespace {

Hooks speaking_cpp(Hooks hooks) {
  for (auto* hook : {&hooks.notice, &hooks.remark}) {
    if (*hook) *hook = [told = *hook](const std::string& message) { told(spelled(message, Dialect::cpp)); };
  }
  return hooks;
}

comm::World world_of(MPI_Comm communicator) {
  if (communicator == MPI_COMM_NULL) return {};
  comm::require_usable_mpi();
  return comm::World(comm::Communicator{MPI_Comm_c2f(communicator)});
}

}  // namespace

struct Context::Parts {
  template <class Result, class Algorithm>
  Result run(const char* name, const Algorithm& algorithm) {
    settings.description = name;
    Result result;
    sources.clear();
    std::vector<FileRows> files;
    runner.run(settings, hooks, [&](Job& job) {
      result = algorithm(job);
      files = job.input_files();
    });
    for (FileRows& file : files)
      sources.push_back({file.input, std::move(file.path), file.rows.begin, file.rows.size()});
    return result;
  }

  Settings settings;
  Hooks hooks;
  comm::World world;
  Runner runner{world};
  std::vector<SourceFile> sources;
};

Context::Context(const ContextOptions& options)
    : parts_(new Parts{
          {options.resources, options.stream}, speaking_cpp(options.hooks), world_of(options.communicator)}) {}

Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

const std::vector<SourceFile>& Context::sources() const { return parts_->sources; }

void Context::set_stream(CUstream_st* stream) { parts_->settings.stream = stream; }

SearchResult Context::search(const Input& gallery, const Input& probes, const SearchOptions& options) {
  return parts_->run<SearchResult>("search",
                                   [&](Job& job) { return algorithms::search(job, gallery, probes, options); });
}

Gallery Context::gallery(const Input& rows, const GalleryOptions& options) {
  return parts_->run<Gallery>("gallery", [&](Job& job) { return algorithms::gallery(job, rows, options); });
}

KmeansResult Context::kmeans(const Input& data, const KmeansOptions& options) {
  return parts_->run<KmeansResult>("kmeans", [&](Job& job) { return algorithms::kmeans(job, data, options); });
}

ScoreResult Context::score(const Input& gallery, const Input& probes, const ScoreOptions& options) {
  return parts_->run<ScoreResult>("score", [&](Job& job) { return algorithms::score(job, gallery, probes, options); });
}

NearestResult Context::nearest(const Input& queries, const Input& reference, const NearestOptions& options) {
  return parts_->run<NearestResult>("nearest",
                                    [&](Job& job) { return algorithms::nearest(job, queries, reference, options); });
}

Tree Context::tree(const Input& points, const TreeOptions& options) {
  return parts_->run<Tree>("tree", [&](Job& job) { return algorithms::tree(job, points, options); });
}

ChangeResult Context::change(const Input& after, const Input& before, const ChangeOptions& options) {
  return parts_->run<ChangeResult>("change", [&](Job& job) { return algorithms::change(job, after, before, options); });
}

AlignResult Context::align(const Input& moving, const Input& reference, const AlignOptions& options) {
  return parts_->run<AlignResult>("align",
                                  [&](Job& job) { return algorithms::align(job, moving, reference, options); });
}

DenoiseResult Context::denoise(const Input& signals, const DenoiseOptions& options) {
  return parts_->run<DenoiseResult>("denoise", [&](Job& job) { return algorithms::denoise(job, signals, options); });
}

HistogramResult Context::histogram(const Input& data, const HistogramOptions& options) {
  return histogram(data, {}, options);
}

HistogramResult Context::histogram(const Input& x, const Input& y, const HistogramOptions& options) {
  return parts_->run<HistogramResult>("histogram", [&](Job& job) { return algorithms::histogram(job, x, y, options); });
}

StatsResult Context::stats(const Input& data, const StatsOptions& options) {
  return parts_->run<StatsResult>("stats", [&](Job& job) { return algorithms::stats(job, data, options); });
}

DotResult Context::dot(const Input& a, const Input& b) {
  return parts_->run<DotResult>("dot", [&](Job& job) { return algorithms::dot(job, a, b); });
}

AddResult Context::add(const Input& a, const Input& b, const AddOptions& options) {
  return parts_->run<AddResult>("add", [&](Job& job) { return algorithms::add(job, a, b, options); });
}

RecurResult Context::recur(const RecurOptions& options) {
  return parts_->run<RecurResult>("recur", [&](Job& job) { return algorithms::recur(job, options); });
}

GenerateResult Context::generate(Pattern kind, const GenerateOptions& options) {
  return parts_->run<GenerateResult>("generate", [&](Job& job) { return algorithms::generate(job, kind, options); });
}

void release() { release_cached_memory(); }

}  // namespace rankfold
