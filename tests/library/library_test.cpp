// The public C++ interface, held to the program.

#include <unistd.h>

#include <fstream>
#include <random>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "rankfold/rankfold.hpp"
#include "support/devices.hpp"
#include "support/folder.hpp"

namespace rankfold {
namespace {

using Bytes = std::vector<std::byte>;

class Library : public test::OnEachDevice {
 protected:
  Place place() const { return device().is_gpu() ? Place::gpu : Place::host; }
  static Context open_context(Hooks hooks = {}) {
    return Context(
        {.resources = {.backend = device().is_gpu() ? Backend::cuda : Backend::cpu}, .hooks = std::move(hooks)});
  }

  /// What the program prints.
  std::string program(const std::string& line) const {
    const std::string command =
        fmt::format("cd '{}' && '{}' {} --backend cpu --json >summary", folder_.path(""), program_path(), line);
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
    return folder_.read("summary");
  }

  /// Values in the device's memory, which the program can also read as NAME.npy.
  View input(const std::string& name, DType dtype, const Shape& shape) {
    const GenerateOptions options{.shape = shape, .dtype = dtype, .seed = arrays_.size()};
    for (Output out : {Output(folder_.path(name + ".npy")), output(name)}) {
      GenerateOptions each = options;
      each.out = std::move(out);
      open_context().generate(Pattern::normal, each);
    }
    return {arrays_.at(name).data(), dtype, shape, place()};
  }

  Output output(const std::string& name) {
    return Allocator([this, name](DType dtype, const Shape& shape) {
      arrays_[name] = {device(), element_count(shape, name) * size_of(dtype)};
      device().synchronize();
      return View{arrays_[name].data(), dtype, shape, place()};
    });
  }

  /// The output must be what the program wrote to NAME.bin.
  void expect_same(const std::string& name) const {
    const Bytes bytes = arrays_.at(name).download();
    EXPECT_FALSE(bytes.empty());
    EXPECT_TRUE(folder_.read(name + ".bin") == std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()))
        << name;
  }

  template <class Value>
  static void expect_key(const std::string& summary, const char* key, const Value& value) {
    EXPECT_NE(summary.find(fmt::format("\"{}\":{},", key, value)), std::string::npos) << key << " in " << summary;
  }

  test::Folder folder_;

 private:
  static std::string program_path() {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "rankfold";
  }

  std::map<std::string, Buffer<std::byte>> arrays_;
};
RANKFOLD_ON_EACH_DEVICE(Library);

TEST_P(Library, SearchRowsAndAGallery) {
  Context context = open_context();
  const View rows = input("g", DType::float32, {2000, 12});
  const View probes = input("p", DType::float16, {30, 12});
  program("search g.npy p.npy --metric l2 --top 5 -o scores.bin --indices indices.bin");
  const std::string summary = program("search g.npy --metric l2 --threshold 2 --pairs pairs.bin --groups groups.bin");
  for (const Input& gallery : {Input(rows), Input(context.gallery(rows, {Metric::l2}))}) {
    context.search(gallery, probes,
                   {.out = output("scores"), .indices = output("indices"), .metric = Metric::l2, .top = 5});
    const SearchResult result = context.search(
        gallery, {}, {.pairs = output("pairs"), .groups = output("groups"), .metric = Metric::l2, .threshold = 2});
    for (const char* name : {"scores", "indices", "pairs", "groups"}) expect_same(name);
    expect_key(summary, "pairs", result.pairs.value());
  }
}

TEST_P(Library, Score) {
  const ScoreResult result = open_context().score(
      input("g", DType::int8, {700, 2, 40}), input("p", DType::float32, {30, 2, 40}),
      {.out = output("scores"), .indices = output("indices"), .top = 5, .min_score = 1.5, .step = 8});
  expect_key(program("score g.npy p.npy --top 5 --min-score 1.5 --step 8 -o scores.bin --indices indices.bin"), "full",
             result.full);
  expect_same("scores");
  expect_same("indices");
}

TEST_P(Library, NearestToPointsAndToATree) {
  Context context = open_context();
  const View queries = input("q", DType::float32, {5000, 4});
  const View reference = input("r", DType::float32, {900, 3});
  const std::string summary =
      program("nearest q.npy r.npy --symmetric --z-scale 2 -o d.bin --indices i.bin --offsets o.bin");
  for (const Input& to :
       {Input(reference), Input(context.tree(reference, {.z_scale = 2})), Input(folder_.path("r.npy"))}) {
    const NearestResult result = context.nearest(
        queries, to,
        {.out = output("d"), .indices = output("i"), .offsets = output("o"), .symmetric = true, .z_scale = 2});
    for (const char* name : {"d", "i", "o"}) expect_same(name);
    expect_key(summary, "rms", result.rms);
    expect_key(summary, "hausdorff", result.symmetric.value().hausdorff);
  }
}

TEST_P(Library, Kmeans) {
  const std::vector<float> rows{0, 1, 10, 12}, start{0, 1};
  std::vector<float> centroids;
  std::vector<Index> labels;
  const KmeansResult result = open_context().kmeans(
      view(rows.data(), {4, 1}), {.out = centroids, .assignments = labels, .init = view(start.data(), {2, 1})});
  EXPECT_EQ(centroids, (std::vector<float>{0.5, 11}));
  EXPECT_EQ(labels, (std::vector<Index>{0, 0, 1, 1}));
  EXPECT_TRUE(result.converged && result.inertia == 2.5);
}

TEST_P(Library, NearestToAMesh) {
  const std::vector<double> corners{0, 0, 0, 2, 0, 0, 2, 2, 0, 0, 2, 0}, queries{1, 0.5, -3, 5, 6, 0};
  const std::vector<int> square{0, 1, 2, 3};
  std::vector<double> distances;
  const NearestResult result = open_context().nearest(view(queries.data(), {2, 3}), view(corners.data(), {4, 3}),
                                                      {.out = distances,
                                                       .within = {3, 5},
                                                       .surface = true,
                                                       .signed_distances = true,
                                                       .faces = view(square.data(), {1, 4}),
                                                       .quantiles = {0.5}});
  EXPECT_EQ(distances, (std::vector<double>{-3, 5}));
  EXPECT_EQ(std::tuple(result.mean_dz, result.quantiles.at(0), result.precision, result.within.at(1).precision),
            std::tuple(-1.5, 4.0, 0.5, 1.0));
}

TEST_P(Library, Change) {
  const ChangeResult result =
      open_context().change(input("a", DType::float32, {900, 3}), input("b", DType::float64, {800, 3}),
                            {.out = output("c"), .normal_radius = {0.5, 1}, .radius = 0.5, .depth = 1});
  expect_key(program("change a.npy b.npy --normal-radius 0.5,1 --radius 0.5 --depth 1 -o c.bin"), "median",
             result.median);
  expect_same("c");
}

TEST_P(Library, Align) {
  const AlignResult result =
      open_context().align(input("a", DType::float32, {900, 3}), input("b", DType::float64, {800, 3}),
                           {.out = output("moved"), .max_distance = 0.5, .normal_radius = 1, .iterations = 3});
  expect_key(program("align a.npy b.npy --max-distance 0.5 --normal-radius 1 --iterations 3 -o moved.bin"), "rms",
             result.rms);
  expect_same("moved");
}

TEST_P(Library, StatsAlongAnAxisAndAJointHistogram) {
  Context context = open_context();
  const View a = input("a", DType::float32, {70, 130});
  const View b = input("b", DType::float16, {70, 130});
  EXPECT_EQ(context.stats(a, {.out = output("cells"), .axis = {0}}).shape, Shape{130});
  context.histogram(a, b, {.out = output("counts"), .bins = 9, .y_bins = 4});
  program("stats a.npy --axis 0 -o cells.bin");
  program("histogram a.npy b.npy --bins 9 --y-bins 4 -o counts.bin");
  for (const char* name : {"cells", "counts"}) expect_same(name);
}

TEST_P(Library, Denoise) {
  const DenoiseResult result =
      open_context().denoise(input("s", DType::int16, {50, 300}), {.out = output("clean"),
                                                                   .wavelet = "sym4",
                                                                   .threshold = DenoiseOptions::Rule::minimax,
                                                                   .noise = 900.0,
                                                                   .drop = {"d1"},
                                                                   .boundary = DenoiseOptions::Boundary::reflect});
  expect_key(
      program("denoise s.npy --wavelet sym4 --threshold minimax --noise 900 --drop d1 --boundary reflect -o clean.bin"),
      "levels", result.levels);
  expect_same("clean");
  const DenoiseResult turned = open_context().denoise(
      input("t", DType::float32, {300, 7}),
      {.out = output("turned"), .axis = 0, .stationary = true, .sigmas = output("sigmas"), .measure = true});
  expect_key(program("denoise t.npy --axis 0 --stationary -o turned.bin --sigmas sigmas.bin"), "removed",
             turned.removed.value());
  expect_same("turned");
  expect_same("sigmas");
}

TEST_P(Library, HistogramStatsDotAndAdd) {
  Context context = open_context();
  const View a = input("a", DType::float32, {10001});
  const View b = input("b", DType::int16, {10001});
  const HistogramResult counted =
      context.histogram(a, {.out = output("counts"), .edges = output("edges"), .bins = 9, .range = {{-1, 2}}});
  expect_key(program("histogram a.npy --bins 9 --range -1 2 -o counts.bin --edges edges.bin"), "below", counted.below);
  expect_key(program("stats a.npy"), "variance", context.stats(a).variance);
  expect_key(program("dot a.npy b.npy"), "value", context.dot(a, b).value);
  expect_key(program("dot b.npy b.npy"), "value", '"' + context.dot(b, b).integer.value() + '"');
  EXPECT_EQ(context.add(a, b, {.out = output("sums")}).dtype, DType::float32);
  program("add a.npy b.npy -o sums.bin");
  for (const char* name : {"counts", "edges", "sums"}) expect_same(name);
}

TEST_P(Library, RecurAndGenerate) {
  const RecurResult result = open_context().recur({.out = output("states"),
                                                   .history = output("history"),
                                                   .steps = 90,
                                                   .initial = input("x", DType::int32, {7, 6}),
                                                   .every = 4});
  expect_key(program("recur --initial x.npy --steps 90 --every 4 -o states.bin --history history.bin"), "sum",
             '"' + result.sum + '"');
  program("generate normal --shape 7,6 --dtype int32 -o x.bin");
  for (const char* name : {"states", "history", "x"}) expect_same(name);
}

TEST_P(Library, ErrorsAndNoticesUseTheMembersNamesAndLeaveItWorking) {
  std::string notice;
  Context context = open_context({.notice = [&](const std::string& message) { notice = message; }});
  const std::vector<float> values(900, 1);
  const ConstView table = view(values.data(), {300, 3});
  std::vector<double> wide;
  std::vector<float> narrow;
  const auto refusal = [&](const NearestOptions& options, const Input& reference) -> std::string {
    try {
      context.nearest(table, reference, options);
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), Status::bad_input);
      return error.what();
    }
    return "no error";
  };
  EXPECT_EQ(refusal({.max_distance = -1}, table), "max_distance is a distance, so it must be 0 or more, not -1");
  EXPECT_EQ(refusal({.out = wide}, table), "out is float64 (300,), but the result is float32 (300,)");
  EXPECT_EQ(refusal({}, ConstView{nullptr, DType::float32, {1, 3}}),
            "reference: its address is null, or is not aligned for float32");

  context.denoise(table, {.out = narrow});
  EXPECT_EQ(narrow, values);
  EXPECT_TRUE(notice.ends_with("add columns = true")) << notice;
  release();
}

TEST_P(Library, TakesASetOfFilesAndWritesOneForEach) {
  folder_.save("part9.csv", "a,b\n1,x\n2,y\n");
  folder_.save("part10.csv", "a,b\n3,z\n");
  Context context = open_context();
  const std::vector<std::int64_t> tens{10, 20, 30};
  context.add(folder_.path("part*.csv:a"), view(tens.data(), {3}), {.out = folder_.path("out/{stem}.txt")});
  EXPECT_EQ(folder_.read("out/part9.txt"), "11\n22\n");
  EXPECT_EQ(folder_.read("out/part10.txt"), "33\n");
  ASSERT_EQ(context.sources().size(), 2U);
  const SourceFile& last = context.sources()[1];
  EXPECT_EQ(std::tie(last.input, last.path, last.first_row, last.count),
            std::tuple(1, folder_.path("part10.csv"), 2, 1));
}

TEST(Communicator, IsRefusedWhileMpiIsNotRunning) { EXPECT_THROW(Context({.communicator = MPI_COMM_WORLD}), Error); }

}  // namespace
}  // namespace rankfold
