#pragma once

// The steps that the GPU's searcher is made of. All pointers are to device memory, and no count is zero.

#include <bit>

#include "kernels/search/rows.hpp"
#include "kernels/search/search.hpp"
#include "kernels/topk/cuda_lists.hpp"
#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::search {

/// What the kernels tell the host.
struct Report {
  static constexpr unsigned long long none = ~0ULL;

  /// The least probe and row that are not finite, and the least `probe * rows + row` whose sum overflowed.
  unsigned long long bad_probe = none;
  unsigned long long bad_row = none;
  unsigned long long overflow = none;
  /// It becomes 0 with the first sum that is not finite, whether or not its pair counts.
  unsigned long long are_all_finite = none;
  /// The survivors of all probes, and the probes for which the prefilter failed.
  unsigned long long survivors = 0;
  unsigned long long failures = 0;
  /// Whether a prefilter has left out any.
  unsigned long long has_sure_pairs = false;
  /// The probes that have places for their pairs.
  unsigned long long placed = 0;
};

using topk::ProbeSet;

/// The order in which rows are prefiltered. It scatters them, so that those that have been are a fair sample.
class Shuffle {
 public:
  /// The two have no common factor.
  Shuffle(Index rows, Index step = 1)
      : count(rows), stride(step), share_(static_cast<std::uint32_t>((step % rows << 32) / rows)) {}

  /// `place * stride % count`, by Shoup's multiplication, which needs no division.
  RANKFOLD_HD Index operator[](Index place) const {
    if (stride == 1) return place;
    const auto narrow = [](Index number) { return static_cast<std::uint32_t>(number); };
    const std::uint32_t turns = narrow(Index{narrow(place)} * share_ >> 32);
    const std::uint32_t row = narrow(place) * narrow(stride) - turns * narrow(count);
    return std::min(row, row - narrow(count));
  }

  Index count, stride;

 private:
  std::uint32_t share_;
};

/// Probes that have the same rows crowded about them. One of those, the anchor, is their local centre.
struct ProbeGroups {
  Index count = 0;
  /// In the frame.
  double* centres;
  double* centre_squares;
  /// Each member's distance from its centre, and the usual one of each group's rows.
  float* radii;
  float* usual_lengths;
  const int* anchors;
  /// The probes by group; where each group's start, and the last one's end; and each member's group.
  const int *members, *starts, *group_of;

  RANKFOLD_HD Frame frame_of(Index group, Frame frame) const {
    frame.centre = centres + group * frame.dims;
    frame.centre_squares = is_cosine(frame.measure) ? 1 : centre_squares[group];  // see along_on_sphere
    return frame;
  }
};

// codes.cu

struct QuantiseTask {
  Frame frame;
  Side side;
  Stored rows;
  unsigned long long* bad_row;
  /// The codes' row 0 is at the place `first` in this order. With a list of the rows, only its count matters.
  Shuffle order;
  Index first = 0;
  const int* listed = nullptr;
  /// For probes.
  double* terms = nullptr;
  /// What took each row into the frame, if that is wanted.
  double* factors = nullptr;
  /// If the rows are the members of groups. They go to their local centres, and their terms by probe.
  ProbeGroups groups{};
  /// Rows that fit this scale take it.
  float least_scale = 0;
  /// Whether float16 codes take the place of others, whose padding stays.
  bool keeps_padding = false;
};

/// Both report rows that are not finite. `units` may be null.
void inspect(const Gpu& gpu, const Stored& rows, double* units, unsigned long long* bad_row);
void quantise(const Gpu& gpu, const QuantiseTask& task, const topk::QuantisedCodes& into);

// survivors.cu

/// A prefilter's pruning thresholds, and the probes' terms in its frame.
struct Pruning {
  float* thresholds = nullptr;
  double* terms = nullptr;
};

/// The filtering of one tile.
struct Filtering {
  Frame frame;
  topk::Selection selection;
  topk::Lists lists;
  /// The tile's first row in the gallery.
  Index first_row;
  Shuffle order;
  ProbeSet open;
  topk::RowBounds probe_bounds;
  const double* probe_terms;
  topk::Survivors survivors;
  /// How many of each probe's survivors have been through `tighten`, which makes their rows those of the tile.
  int* tightened;
  /// Two more tables: what each survivor's upper bound would almost surely reach if it were exact, and its key.
  float* likely;
  double* keys;
  /// What each probe had before its line overflowed. A local filtering only reads it, if its anchors mark rows by it.
  Pruning global;
  bool is_local = false;
};

/// Empties the lines, and sets the open probes' pruning thresholds from their lists.
void open_pruning_thresholds(const Gpu& gpu, const Filtering& filtering, Index padded_probes);

struct Round {
  /// The place in the order of the round's first row, and the rows' bounds, unless the survivors have likely values.
  Index first;
  topk::RowBounds bounds;
  /// A pruning threshold rises to the likely value of the survivor of this rank, or stays if that is 0.
  Index rank;
  topk::Precision precision;
  Stored probes, gallery;
};

/// After a round: raises the pruning thresholds, and drops the survivors below them. With a report it counts.
void tighten(const Gpu& gpu, const Filtering& filtering, const Round& round, Report* report);
/// Once the keys are there: empties the line of each probe for which the prefilter has proved nothing, and lists it.
void confirm(const Gpu& gpu, const Filtering& filtering, int* failed, Report* report);

// groups.cu

/// For each of the open probes, whose prefilter has failed: the first place among its survivors, or -1.
void find_anchors(const Gpu& gpu, const Filtering& filtering, Shuffle inverse, int* places);
void place_centres(const Gpu& gpu, const Frame& frame, const Stored& gallery, const ProbeGroups& groups);
/// Makes each anchor's codes stand for any of its members, with the least of their pruning thresholds if
/// those are given.
void widen_anchors(const Gpu& gpu, const ProbeGroups& groups, const float* member_thresholds,
                   const topk::QuantisedCodes& anchors, float* thresholds);
/// Marks each row for the group whose range of the rows it is in. `ranges` ascend.
void mark_ranges(const Gpu& gpu, const Range* ranges, Index groups, Shuffle order, Range places,
                 const topk::Survivors& marked);
void count_marks(const Gpu& gpu, const topk::Survivors& marked, Index groups);

// direct.cu

/// More probes than two blocks take are better off with codes.
inline constexpr Index most_direct_probes = 128;

/// The most probes that a block takes, or 0 if the rows are too long, and its warps.
struct DirectShape {
  int probes, warps;
};
DirectShape direct_shape(const Gpu& gpu, Index probes, Index dims);

/// Some of a group's members, with one of the equal shares of a round's rows. A short round has fewer.
struct DirectTurn {
  int group, first, count, share, shares;
};

/// What becomes of the pairs that surely reach a threshold, if no one wants their values.
enum class SurePairs { survive, are_left_out, alone_are_collected };

struct DirectTask {
  DirectShape shape;
  Filtering filtering;
  Stored gallery;
  topk::QuantisedCodes probes;
  Range places;
  Report* report;
  /// Without groups, all the probes take all the rows.
  ProbeGroups groups{};
  const DirectTurn* turns = nullptr;
  Index turn_count = 0;
  /// Each group's rows.
  topk::Survivors marked{};
  /// Codes of the rows have checked them, and for a cosine left their factors.
  bool has_made_codes = false;
  const double* factors = nullptr;
  SurePairs sure = SurePairs::survive;
  topk::PairCollector pairs{};
};

/// A prefilter that makes its float16 codes from the stored rows as it goes, and gives its survivors likely values.
void prefilter_directly(const Gpu& gpu, const DirectTask& task);

// leading.cu

inline constexpr int crowd_sample_rows = 512;

/// The tight crowd about a probe, among the first places.
struct Crowd {
  /// Its first place, or -1 if there is none; its places; and those that its group will mark.
  int place, size, near;
  /// The probe's squared distance from the frame's centre, over that from a row of the crowd.
  float tightness;
};

struct CrowdSample {
  Frame frame;
  Stored probes, gallery;
  Shuffle order;
  Crowd* crowds;
};

/// Neither of these serves an inner product.
void sample_crowds(const Gpu& gpu, const CrowdSample& task);
/// Marks the rows that may reach a member's pruning threshold, and each other row for some group.
void mark_near_rows(const Gpu& gpu, const DirectTask& task);

// exact.cu

void compute_survivors(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery,
                       Report* report);

/// Every pair of some probes and some rows. It reports those of either that are not finite.
struct DenseTask {
  Measure measure;
  Stored probes;
  ProbeSet chosen;
  Stored gallery;
  ProbeSet rows;
  /// A line for each probe, with a column for each row.
  double* keys;
  Report* report;
};

/// A row is read for so many probes at once.
inline constexpr int probes_at_once = 8;

void compute_few(const Gpu& gpu, const DenseTask& task);

// assign.cu

struct AssignTask {
  /// It has the probes from `first` on.
  Filtering filtering;
  Index first;
  Stored probes, gallery;
  bool wants_keys;
  /// Room for a number, and then for one for each of the filtering's probes.
  int* undecided;
  int* failed;
  Report* report;
};

/// Computes the survivors that may be a probe's best into its list, or lists the probe as failed.
void assign(const Gpu& gpu, const AssignTask& task);

// short_lines.cu

struct ShortLinesTask {
  /// All its probes are open, and have had one round of all the rows. The report has no survivors yet.
  Filtering filtering;
  Stored probes, gallery;
  topk::PairCollector pairs;
  int* failed;
  Report* report;
};

/// Computes the survivors and collects those that reach the threshold, or lists the probe as failed.
void collect_short_lines(const Gpu& gpu, const ShortLinesTask& task);

// dense.cu

/// What a block of the dense kernel takes.
inline constexpr int dense_block_probes = 64, dense_block_rows = 128;

/// Whether its sums are a product of matrices on the tensor cores.
bool multiplies_matrices(const Gpu& gpu, Measure measure, const Stored& probes, const Stored& gallery);
void compute_all(const Gpu& gpu, const DenseTask& task);

// dense_bytes.cu

bool multiplies_bytes(const Stored& probes, const Stored& gallery);
void compute_all_bytes(const Gpu& gpu, const DenseTask& task);

// distinct.cu

inline Index hash_slots_for(Index rows) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * rows)));
}

/// Room to find the distinct ones among up to `rows`.
struct DistinctRoom {
  DistinctRoom(Index tile_rows, Scratch& memory)
      : rows(std::min<Index>(tile_rows, 1 << 20)),
        firsts(memory.take<int>(hash_slots_for(rows))),
        slot_of_row(memory.take<int>(rows)),
        count(memory.take<int>(1)),
        distinct(memory.take<int>(rows)),
        columns(memory.take<int>(rows)) {}

  Index rows;
  /// A hash table of rows, and each row's slot in it.
  int* firsts;
  int* slot_of_row;
  int* count;
  int* distinct;
  /// Where in that list each row's equal is.
  int* columns;
};

ProbeSet find_distinct_rows(const Gpu& gpu, const Stored& gallery, Range rows, const DistinctRoom& room);

// offers.cu

void find_overflow(const Gpu& gpu, const topk::Selection& selection, const topk::Offers& offers, Index probes,
                   Range tile, Report* report);
/// Lines that are too few to fill the GPU are cut into up to so many shares in all. `steps` is room for that many.
inline constexpr Index most_line_shares = 1 << 14;
/// With `are_squares`, the keys and the least score are those of l2sq, though the measure is l2.
void take_pairs(const Gpu& gpu, Measure measure, bool are_squares, const topk::Selection& selection,
                const topk::Offers& offers, Index probes, const topk::PairCollector& pairs, Index* steps);
/// Lists the probes that have places, and counts them.
void list_placed(const Gpu& gpu, const topk::PairCollector& pairs, Index probes, int* list, Report* report);
/// Sorts each line's rows, and returns the table that then has them. The upper bounds are lost.
int* sort_by_row(const Gpu& gpu, const topk::Survivors& survivors, Index probes, Index rows);

}  // namespace rankfold::search
