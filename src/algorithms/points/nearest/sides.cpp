#include "algorithms/points/nearest/sides.hpp"

#include <algorithm>

#include "core/checks.hpp"

namespace rankfold::algorithms {
namespace {

// By default the way back from a mesh has as many samples as there are queries, or else so many.
constexpr Index least_default_samples = 100'000;

void refuse_lists(const Side& side, std::initializer_list<Given> options) {
  for (const Given& option : options) {
    if (!option.is_set) continue;
    throw InputError("{}: has faces, and {} is for points and not for a {}; give {} to measure to those",
                     side.points().name(), mention(option.name), mention_flag("surface"), mention_flag("vertices"));
  }
}

/// For a reference that is taken as a surface only because it has faces.
void check_unchosen_surface(Job& job, const Side& reference, const NearestOptions& options) {
  refuse_lists(reference, {{"top", options.top},
                           {"pairs", options.pairs},
                           {"box", !options.box.empty()},
                           {"counts", options.counts},
                           {"pair-counts", options.pair_counts},
                           {"exclude-self", options.exclude_self}});
  if (!options.indices) return;
  if (!options.indices.unasked) {
    throw InputError("{}: has faces, so {} could count those or its vertices; give {} or {}", reference.points().name(),
                     mention("indices"), mention_flag("surface"), mention_flag("vertices"));
  }
  job.notice(fmt::format("{}: has faces, so the indices count those; give {} to confirm that, or {}",
                         reference.points().name(), mention_flag("surface"), mention_flag("vertices")));
}

/// Empty unless the ranks each brought some of its rows.
std::vector<Range> shares_of(const Side& side) {
  if (side.samples) return {};
  return side.kept ? side.kept->shares() : side.points().shares();
}

}  // namespace

Side Side::open(Job& job, PointInputs& clouds, const Input& given, const char* role, const Input& faces,
                const char* faces_role) {
  const KeptCloud* kept = kept_cloud(given);
  return {MeshInput::open(job, given, clouds.open(given, role), faces, faces_role), kept,
          kept ? kept->mesh() : nullptr};
}

void Side::load(Job& job, const NearestOptions& options, DType dtype, double z_scale, bool is_signed) {
  // A sign depends on the whole mesh. Pairs are spread over the ranks as their queries are, which samples must not
  // show.
  const Holding holding = is_signed || options.pairs ? Holding::whole : Holding::part_if_large;
  if ((samples || is_surface) && !mesh) mesh = std::make_shared<Mesh>(job, input, z_scale, holding);
  if (is_signed) signs = &mesh->signs(job, options.sign);
  from = samples ? mesh->samples(job, dtype, *samples, options.seed.value_or(0)) : input.vertices;
  to = is_surface ? mesh->triangles(dtype, signs) : input.vertices;
}

void choose_forms(Job& job, Side& queries, Side& reference, const NearestOptions& options, const TreeOptions& shaping) {
  const bool is_chosen = shaping.surface || options.signed_distances;
  reference.is_surface = is_chosen || (!shaping.vertices && reference.has_faces(job));
  if (reference.is_surface && !is_chosen) check_unchosen_surface(job, reference, options);

  const bool queries_are_a_mesh = (options.samples || options.symmetric) && queries.has_faces(job);
  queries.is_surface = options.symmetric && queries_are_a_mesh && !shaping.vertices;
  if (queries.is_surface)
    refuse_lists(queries, {{"exclude-self", options.exclude_self}, {"box", !options.box.empty()}});

  if (queries_are_a_mesh) queries.samples = options.samples;
  if (options.symmetric && reference.is_surface) {
    reference.samples = options.samples.value_or(std::max(queries.points().row_count(), least_default_samples));
  } else if (options.symmetric && options.samples && reference.has_faces(job)) {
    reference.samples = options.samples;
  }
  if (queries.samples || reference.samples) return;
  require_with({"seed", options.seed}, {"samples", options.samples});
  if (!options.samples) return;
  throw InputError("{} stands for a mesh that is measured from, and {} has no faces", mention("samples"),
                   queries.points().name());
}

void check_self_rows(Job& job, const Side& queries, const Side& reference, const NearestOptions& options) {
  if (!options.exclude_self) return;
  const std::vector<Range> own = shares_of(queries), others = shares_of(reference);
  const Index query_rows = queries.from->row_count(), reference_rows = reference.to->row_count();
  if (options.self_rows == RowNumbers::local && own.size() != others.size()) {
    throw InputError("{} goes by each rank's own rows, so both inputs must be spread over the same ranks",
                     mention("exclude-self", "local"));
  }
  if (options.self_rows) return;
  if (own.empty() && others.empty()) {
    if (query_rows == reference_rows) return;
    job.notice(fmt::format("{} passes over reference row i for query i, but {} has {} rows and {} has {}",
                           mention_flag("exclude-self"), queries.from->name(), query_rows, reference.to->name(),
                           reference_rows));
  } else if (query_rows != reference_rows || (own.size() == others.size() && own != others)) {
    throw InputError(
        "{} is unclear, since the ranks hold {} and {} in different lengths; give {} if each rank's queries are the "
        "first of its own reference rows, as before ghosts, or {} to count over all ranks",
        mention_flag("exclude-self"), queries.from->name(), reference.to->name(), mention("exclude-self", "local"),
        mention("exclude-self", "global"));
  }
}

std::vector<nearest::OwnRows> own_rows(const Side& from, const Side& to, const NearestOptions& options) {
  if (options.self_rows != RowNumbers::local) return {};
  const std::vector<Range> queries = shares_of(from), reference = shares_of(to);
  std::vector<nearest::OwnRows> rows;
  rows.reserve(queries.size());
  for (std::size_t rank = 0; rank < queries.size(); ++rank) rows.push_back({queries[rank].begin, reference[rank]});
  return rows;
}

}  // namespace rankfold::algorithms
