#pragma once

// Finds, for a block of probes, the best gallery rows or all that reach a threshold. A prefilter on narrow codes rules
// most pairs out, and the others get the keys of arithmetic.hpp. Every back end and every path gives the same matches.
//
// Method: filter and refine, on scalar-quantised codes. Ours: a proven bound on the codes' error, so the result is
// exact. On a GPU, int8 codes may follow a randomised Hadamard transform, and crowded probes get local centres.

#include <memory>
#include <optional>
#include <string_view>

#include "kernels/search/frame.hpp"
#include "kernels/topk/codes.hpp"
#include "kernels/topk/footprint.hpp"
#include "kernels/topk/lists.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::search {

/// The codes of some gallery rows, to spare later searches its making.
struct KeptCodes {
  Frame frame;
  topk::QuantisedCodes codes;
  /// On a GPU, if the rows are scaled.
  double* units = nullptr;
  Index rows = 0;
  std::shared_ptr<std::byte> memory;
};

/// Where a GPU keeps the codes of probes that are assigned again and again. The first search finds their precision.
struct KeptProbes {
  static Index most_bytes(Index probes, Index dims) {
    return round_up(probes, topk::QuantisedCodes::row_multiple) * (2 * round_up(dims, 64) + 20) + 8 * dims +
           2 * kibibyte;
  }

  std::optional<topk::Precision> precision;
  bool tries_leaders = true;
  Frame frame;
  topk::QuantisedCodes codes;
  double* terms = nullptr;
  Buffer<std::byte> memory;
};

/// Places among some probes and some rows.
struct SameLabel {
  Range probes, rows;
};

/// Consecutive rows as they are stored, in device memory that is aligned to 16 bytes. A value that is not finite is an
/// InputError that names the first such row.
struct Vectors {
  /// Their numbers in the whole input. Never empty.
  Range rows;
  const void* values = nullptr;
  DType dtype = DType::float32;
  std::string_view name;
  topk::Labels labels;
  /// Of exactly these rows, made on this device.
  const KeptCodes* kept = nullptr;
  /// If they have been packed: the numbers that they had before, and the device that has those.
  const Index* numbers = nullptr;
  const Device* device = nullptr;

  /// If a gallery and its probes have been sorted by label: the runs that have the same, which alone have pairs.
  std::span<const SameLabel> runs{};
  KeptProbes* kept_probes = nullptr;

  Index number_of(Index row) const { return numbers ? device->fetch(numbers + row, 1).front() : rows.begin + row; }
};

/// What a CPU bounds the pairs of a tile from: int16 codes, sums in any order, float32 rows, or nothing. Only a plan
/// that assigns can take the last, which is float32 too.
enum class CpuPath { codes, estimates, narrow, dense, leaders };

/// Only speed depends on these.
struct Tuning {
  /// A GPU computes every pair of a tile with fewer rows than this, or fewer than this for each place in a list.
  Index least_prefiltered_rows = 1024;
  Index rows_per_place = 16;
  /// The survivors that it holds for a probe, before it computes all that probe's pairs: 0 to let it choose.
  Index capacity = 0;
  std::optional<topk::Precision> precision;
  /// Otherwise it is chosen by cost.
  std::optional<CpuPath> path{};
  /// Whether a GPU takes local centres for every probe that a prefilter has failed, whatever they cost.
  bool prefers_local_centres = false;
  /// With few probes, a tile of fewer values is not worth the wait for a sample or a trial.
  Index least_tried_values = Index{1} << 27;

  /// Otherwise a GPU does if that costs less.
  bool always_prefilters() const { return least_prefiltered_rows == 1 || precision || prefers_local_centres; }
};

/// What a GPU's searcher tells another that is to try some of its probes again.
struct Retry {
  bool skips_int8 = false;
  bool skips_local_centres = false;
  /// The probes are one crowd, and its centre is to be the frame's.
  bool centres_on_probes = false;
};

struct Plan {
  Measure measure = Measure::cosine;
  Index dims = 0;
  Index probes = 0;
  /// The places in a list, or 0 for all pairs that the selection admits.
  Index top = 0;
  /// Its least score is a key. Its first probe and its labels come from the vectors.
  topk::Selection selection;
  Tuning tuning;
  /// Whether each probe is only assigned its best row, of few, and no pair is passed over.
  bool assigns = false;
  /// If not, the keys of assignments may be anything. Each tile must then have empty lists, and no least score.
  bool wants_keys = true;
  Retry retry{};
};

/// For a whole search, since it changes the footprint.
inline bool should_assign(const Plan& plan, Index rows) {
  return plan.top == 1 && !plan.selection.passes_over_any() && plan.dims <= topk::most_codes_columns &&
         plan.probes >= 8192 && rows <= 65536;
}

/// The most that is worth assigning at once. On a GPU, what they keep fits beside the scratch in the memory that is
/// cached.
inline Index most_assigned_probes(const Device& device, Index dims) {
  return device.is_gpu() ? std::clamp<Index>(gibibyte / dims, 1, most_cached_bytes / 8 * 3 / 32) : 1 << 15;
}

/// The most for any other search. With few rows, a GPU needs more probes to be busy, and has room for them.
inline Index most_block_probes(const Device& device, const Plan& plan, Index rows) {
  const Index slots = plan.top > 0 ? rows + 4 * plan.top : rows / 12;
  return std::max<Index>(32768, device.is_gpu() ? (Index{1} << 25) / std::max<Index>({slots, plan.dims / 4, 32}) : 0);
}

/// Where matches go: as keys into the lists or, for a plan with no `top`, as values to the collector.
struct Target {
  topk::Lists lists{};
  topk::PairCollector pairs;
};

/// What the prefilter has done so far.
struct PrefilterCounts {
  /// Pairs that it bounded, by the precision that settled them; and pairs that were computed in float64.
  Index bounded[3] = {};
  Index computed = 0;
  /// Pairs that were bounded again about local centres, or dismissed with their probe's whole group.
  Index local = 0;
  /// For a filtered searcher, the pairs that it did not leave out beforehand.
  Index met = 0;
};

class Searcher {
 public:
  virtual ~Searcher() = default;

  /// Tiles may come in any order, but no row twice. A sum that overflows is an InputError, unless its pair is passed
  /// over.
  virtual void search(const Vectors& gallery, const Target& target, Scratch scratch) = 0;
  virtual PrefilterCounts counts() const = 0;
};

/// The probes must outlive it.
std::unique_ptr<Searcher> make_searcher(const Cpu& cpu, const Plan& plan, const Vectors& probes);
std::unique_ptr<Searcher> make_searcher(const Gpu& gpu, const Plan& plan, const Vectors& probes);

topk::Footprint footprint(const Cpu& cpu, const Plan& plan, Index tile_rows);
topk::Footprint footprint(const Gpu& gpu, const Plan& plan, Index tile_rows);

/// The most rows in a tile, and so in a kept codes.
inline constexpr Index most_tile_rows = Index{1} << 30;

KeptCodes keep_codes(const Cpu& cpu, Measure measure, Index dims, const Vectors& gallery);
KeptCodes keep_codes(const Gpu& gpu, Measure measure, Index dims, const Vectors& gallery);

/// Turns the keys of finished lists into values.
void turn(const Cpu& cpu, Measure measure, topk::Lists lists);
void turn(const Gpu& gpu, Measure measure, topk::Lists lists);

}  // namespace rankfold::search
