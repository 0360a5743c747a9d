#include "algorithms/points/meshes/mesh_part.hpp"

#include <algorithm>

#include "algorithms/points/clouds.hpp"
#include "io/rows.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = nearest::Vector<double>;

constexpr Index loaded_bytes = 4 * mebibyte;
/// With fewer vertices in a file, or faces in a mesh, meeting the other ranks costs more than it saves.
constexpr Index least_shared_rows = 1 << 14;

/// A triangle on its way to a rank.
struct Numbered {
  Index face;
  std::array<Index, 3> corners;
};

Range own_rows(const Job& job, const io::Source& table) {
  return table.is_distributed() ? table.shares()[job.rank()] : job.share(table.row_count());
}

/// Shows `take` this rank's rows of a table, a few at a time, packed in host memory.
void for_own_rows(Job& job, const io::Source& table, const Slicing& slicing,
                  const std::function<void(const char* values, Index rows)>& take) {
  const Index row_bytes = slicing.elements_per_row * size_of(table.dtype()), step = ceil_div(loaded_bytes, row_bytes);
  const Range own = own_rows(job, table);
  std::vector<char> values;
  for (Index first = own.begin; first < own.end; first += step) {
    const Range rows{first, std::min(first + step, own.end)};
    values.resize(rows.size() * row_bytes);
    job.device().download(values.data(), job.load(table, slicing.part(rows)).data, std::ssize(values));
    take(values.data(), rows.size());
  }
}

std::vector<Vector> own_vertices(Job& job, const io::Source& table) {
  std::vector<Vector> vertices;
  vertices.reserve(own_rows(job, table).size());
  for_own_rows(job, table, coordinates_from(table, 0), [&](const char* values, Index count) {
    const nearest::Rows<double> rows{values, table.dtype(), count, coordinates_of(table)};
    for (Index row = 0; row < count; ++row) vertices.push_back(rows.stored(row));
  });
  return vertices;
}

[[noreturn]] void reject_missing_faces(const std::string& name) {
  throw InputError("{}: has no faces, so it has no {}; {} takes it as points", name, mention_flag("surface"),
                   mention_flag("vertices"));
}

/// A run of the faces of one file or table, as a rank has read it.
struct Run {
  io::Faces faces;
  /// The number of its first face in the file.
  Index first = 0;

  void check(const std::string& owner, Index vertices) const {
    for (std::size_t i = 0; i < faces.triangles.size(); ++i) {
      for (const Index corner : faces.triangles[i]) {
        if (corner >= 0 && corner < vertices) continue;
        throw InputError("{}: face {} names vertex {}, and there are {} vertices; all are counted from 0", owner,
                         first + faces.owners[i], corner, vertices);
      }
    }
  }
};

Run run_of_table(Job& job, const io::Source& table) {
  Run run{.first = own_rows(job, table).begin};
  std::vector<Index> corners(table.shape()[1]);
  for_own_rows(job, table, by_rows(std::ssize(corners)), [&](const char* values, Index rows) {
    visit(table.dtype(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for (Index row = 0; row < rows; ++row, values += corners.size() * sizeof(T)) {
          for (std::size_t i = 0; i < corners.size(); ++i)
            corners[i] = static_cast<Index>(io::load<T>(values + i * sizeof(T)));
          run.faces.add(corners);
        }
      }
    });
  });
  return run;
}

/// The ranks that read a file: all of them, or for a small one each in turn. None if this rank is not among them.
std::optional<io::Team> readers_of(const Job& job, const std::vector<FileRows>& files, std::size_t file) {
  if (files[file].rows.size() >= least_shared_rows) return job.team();
  if (static_cast<int>(file % job.ranks()) != job.rank()) return std::nullopt;
  return io::Team{.threads = job.device().threads()};
}

/// Collective. What this rank has read, numbered as in the whole mesh. `count` gets the number of all the faces.
std::vector<Numbered> read_triangles(Job& job, const MeshInput& input, Index& count) {
  const std::vector<FileRows> files =
      input.faces ? std::vector<FileRows>{{0, input.faces->name(), {0, input.vertices->row_count()}}} : input.files;
  std::vector<Run> runs(files.size());
  std::vector<Index> counts;
  for (std::size_t file = 0; file < files.size(); ++file) {
    Run& run = runs[file];
    if (input.faces) {
      run = run_of_table(job, *input.faces);
    } else if (const std::optional<io::Team> team = readers_of(job, files, file)) {
      run.faces = io::read_faces(files[file].path, *team);
      const std::vector<Index> by_rank = team->join({run.faces.count});
      run.first = std::reduce(by_rank.begin(), by_rank.begin() + team->rank);
    }
    run.check(files[file].path, files[file].rows.size());
    counts.push_back(run.faces.count);
  }
  counts = job.world().sum(std::move(counts));

  std::vector<Numbered> triangles;
  for (std::size_t file = 0; file < files.size(); count += counts[file++]) {
    if (counts[file] == 0 && !files[file].rows.empty() && !input.faces) reject_missing_faces(files[file].path);
    const Run run = std::move(runs[file]);
    const Index first = files[file].rows.begin;
    for (std::size_t i = 0; i < run.faces.triangles.size(); ++i) {
      const auto [a, b, c] = run.faces.triangles[i];
      triangles.push_back({count + run.first + run.faces.owners[i], {first + a, first + b, first + c}});
    }
  }
  if (count == 0) reject_missing_faces(input.vertices->name());
  return triangles;
}

/// Items that ascend by their rows, cut into a list for each share.
template <class T, class RowOf>
std::vector<std::vector<T>> by_share(const std::vector<T>& items, const std::vector<Range>& shares, RowOf row_of) {
  std::vector<std::vector<T>> lists;
  lists.reserve(shares.size());
  for (const Range share : shares) {
    lists.emplace_back(std::ranges::lower_bound(items, share.begin, {}, row_of),
                       std::ranges::lower_bound(items, share.end, {}, row_of));
  }
  return lists;
}

/// Collective. The vertices that the triangles use, from the ranks that read them. The corners become their rows.
std::vector<Vector> fetch_vertices(Job& job, const io::Source& table, std::vector<std::array<Index, 3>>& triangles) {
  std::vector<Index> wanted;
  for (const std::array<Index, 3>& corners : triangles) wanted.insert(wanted.end(), corners.begin(), corners.end());
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  for (std::array<Index, 3>& corners : triangles) {
    for (Index& corner : corners) corner = std::ranges::lower_bound(wanted, corner) - wanted.begin();
  }

  const std::vector<Vector> own = own_vertices(job, table);
  const auto questions =
      by_share(wanted, table.is_distributed() ? table.shares() : balanced_parts(table.row_count(), job.ranks()),
               std::identity());
  std::vector<Index> lengths;
  lengths.reserve(questions.size());
  for (const std::vector<Index>& rows : questions) lengths.push_back(std::ssize(rows));
  const std::vector<Index> asked = job.world().all_to_all(questions);
  std::vector<std::vector<Vector>> answers;
  auto row = asked.begin();
  const Index first = own_rows(job, table).begin;
  for (const Index length : job.world().all_to_all(lengths)) {
    for (answers.emplace_back(); std::ssize(answers.back()) < length; ++row)
      answers.back().push_back(own[*row - first]);
  }
  return job.world().all_to_all(answers);
}

}  // namespace

MeshInput MeshInput::open(Job& job, const Input& given, std::shared_ptr<const io::Source> vertices, const Input& faces,
                          const std::string& role) {
  MeshInput mesh{std::move(vertices)};
  if (std::holds_alternative<std::string>(given.origin)) {
    mesh.files = job.input_files();
    const int latest = mesh.files.back().input;
    std::erase_if(mesh.files, [&](const FileRows& file) { return file.input != latest; });
  }
  mesh.faces = job.input(faces, role);
  if (mesh.faces && (mesh.faces->shape().size() != 2 || mesh.faces->shape()[1] < 3 || is_float(mesh.faces->dtype()))) {
    throw InputError("{} is {} {}, but faces are integers, (n, 3) or wider: the rows of each one's vertices",
                     mesh.faces->name(), name_of(mesh.faces->dtype()), to_string(mesh.faces->shape()));
  }
  return mesh;
}

bool MeshInput::has_faces(const Job& job) const {
  if (faces || files.empty()) return faces != nullptr;
  bool is_found = false;
  for (std::size_t file = 0; file < files.size() && !is_found; ++file) {
    const std::optional<io::Team> team = readers_of(job, files, file);
    is_found = team && io::has_faces(files[file].path, *team);
  }
  return job.anywhere(is_found);
}

MeshPart::MeshPart(Job& job, const MeshInput& input, Holding holding) {
  std::vector<Numbered> triangles = read_triangles(job, input, faces.count);
  // A job that resumes may give any rank any rows.
  const bool is_part = holding == Holding::part_if_large && job.ranks() > 1 && faces.count >= least_shared_rows &&
                       job.scratch().fits_in_memory({});
  triangles =
      is_part ? job.world().all_to_all(by_share(triangles, balanced_parts(faces.count, job.ranks()), &Numbered::face))
              : job.world().join(std::move(triangles));
  // One rank reads all of a face, so its triangles stay in order.
  if (!std::ranges::is_sorted(triangles, {}, &Numbered::face)) std::ranges::stable_sort(triangles, {}, &Numbered::face);
  faces.triangles.reserve(triangles.size());
  faces.owners.reserve(triangles.size());
  for (const auto& [face, corners] : std::exchange(triangles, {})) {
    faces.triangles.push_back(corners);
    faces.owners.push_back(face);
  }
  vertices = is_part ? fetch_vertices(job, *input.vertices, faces.triangles)
                     : job.world().join(own_vertices(job, *input.vertices));
  if (is_part) shares = job.shares_of_lengths(std::ssize(faces.triangles));
}

}  // namespace rankfold::algorithms
