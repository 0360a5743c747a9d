#pragma once

// rankfold for C++:
//
//     rankfold::Context context({.communicator = MPI_COMM_WORLD});
//     std::vector<float> distances;
//     auto result = context.nearest(rankfold::view(points.data(), {n, 3}), "surface.ply", {.out = distances});

#include <mpi.h>

#include <memory>

#include "rankfold/jobs.hpp"
#include "rankfold/resources.hpp"

struct CUstream_st;  // cudaStream_t points to one

namespace rankfold {

struct ContextOptions {
  Resources resources;
  /// The stream that the GPU's work goes on; by default, CUDA's default stream.
  CUstream_st* stream = nullptr;
  /// With one, making the context and running a job are collective, and a failure is thrown on every rank.
  MPI_Comm communicator = MPI_COMM_NULL;
  Hooks hooks;
};

/// One file of a job's input, and its rows in that input.
struct SourceFile {
  /// Among the job's inputs that are files, from 1.
  int input = 0;
  std::string path;
  Index first_row = 0;
  Index count = 0;
};

/// Runs jobs, one at a time, and keeps its threads and connections between them. Give each thread its own.
/// A job returns when its outputs are complete, or throws an Error, after which the context still works.
class RANKFOLD_API Context {
 public:
  explicit Context(const ContextOptions& options = {});
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// For the jobs from now on.
  void set_stream(CUstream_st* stream);
  /// The files that the last job read, if it succeeded. They say which file an index into a set of them is from.
  const std::vector<SourceFile>& sources() const;

  /// With `{}` for the probes, the gallery meets itself.
  SearchResult search(const Input& gallery, const Input& probes, const SearchOptions& options);
  /// For any number of calls of `search`. Each rank keeps its share of the rows.
  Gallery gallery(const Input& rows, const GalleryOptions& options = {});
  KmeansResult kmeans(const Input& data, const KmeansOptions& options);
  ScoreResult score(const Input& gallery, const Input& probes, const ScoreOptions& options);
  /// With `{}` for the reference, the queries meet themselves.
  NearestResult nearest(const Input& queries, const Input& reference, const NearestOptions& options = {});
  /// A reference for any number of calls of `nearest`. Every rank gets a tree of all the ranks' points.
  Tree tree(const Input& points, const TreeOptions& options = {});
  ChangeResult change(const Input& after, const Input& before, const ChangeOptions& options);
  AlignResult align(const Input& moving, const Input& reference, const AlignOptions& options);
  DenoiseResult denoise(const Input& signals, const DenoiseOptions& options);
  HistogramResult histogram(const Input& data, const HistogramOptions& options = {});
  /// The joint histogram of two arrays of one shape.
  HistogramResult histogram(const Input& x, const Input& y, const HistogramOptions& options);
  StatsResult stats(const Input& data, const StatsOptions& options = {});
  DotResult dot(const Input& a, const Input& b);
  AddResult add(const Input& a, const Input& b, const AddOptions& options);
  RecurResult recur(const RecurOptions& options = {});
  GenerateResult generate(Pattern kind, const GenerateOptions& options);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Frees the GPU memory, at most 1 GiB on each card, that is kept between jobs. A live context keeps a little.
RANKFOLD_API void release();

}  // namespace rankfold
