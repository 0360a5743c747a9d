#pragma once

// The keys of pairs that share neither their probes nor their rows. Each lane sums one, and a warp reads their rows
// together, through shared memory.

#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {

inline constexpr int pair_block_warps = 4, pair_block_threads = pair_block_warps * warp_size;

/// On a multiprocessor.
template <class Reader>
inline constexpr int pair_blocks = sizeof(typename Reader::Held) > sizeof(float) ? 3 : 4;

/// A warp's rows of one side, which pass through shared memory 32 dimensions at a time, or 16 if they are held wide.
template <class Reader>
class Chunks {
 public:
  static constexpr int row_lanes = 32 / sizeof(typename Reader::Held), dims = row_lanes * quad;
  /// One more keeps the lanes' reads in different banks.
  using Room = typename Reader::Loaded[warp_size][row_lanes + 1];

  __device__ Chunks(const Stored& rows, int own_row, Room& room) : rows_(rows), room_(room) {
#pragma unroll
    for (int i = 0; i < row_lanes; ++i)
      readers_[i] = {rows, from_lane(own_row, lane_of(i)), lane_number() % row_lanes * quad};
  }

  /// It starts the copy.
  __device__ __forceinline__ void fetch(int start) const {
    Reader::with_type(rows_, [&](auto type) {
#pragma unroll
      for (int i = 0; i < row_lanes; ++i) readers_[i].copy(type, start, room_[lane_of(i)][lane_number() % row_lanes]);
    });
  }

  __device__ __forceinline__ void prefetch(int start) const {
#pragma unroll
    for (const Reader& reader : readers_) reader.prefetch(start);
  }

  __device__ typename Reader::Loaded operator[](int q) const { return room_[lane_number()][q]; }

 private:
  static __device__ int lane_of(int i) { return i * (warp_size / row_lanes) + lane_number() / row_lanes; }

  Reader readers_[row_lanes];
  const Stored& rows_;
  Room& room_;
};

/// Of the lanes' pairs. A negative number stands for none.
template <bool l2, class OfProbes, class OfRows>
__device__ __forceinline__ double key_of_pair(Measure measure, const Stored& probes, int own_probe,
                                              const Stored& gallery, int own_row) {
  __shared__ typename Chunks<OfProbes>::Room probe_room[pair_block_warps];
  __shared__ typename Chunks<OfRows>::Room row_room[pair_block_warps];
  const Chunks<OfProbes> of_probes(probes, own_row < 0 ? -1 : own_probe, probe_room[warp_number()]);
  const Chunks<OfRows> of_rows(gallery, own_row, row_room[warp_number()]);
  const auto dims = static_cast<int>(gallery.dims);
  constexpr int lead_dims = 64;
  const bool may_be_scaled = !l2 && std::is_same_v<OfRows, RowReader<void>> && own_row >= 0;
  const double row_unit = may_be_scaled ? gallery.unit(own_row) : 1,
               probe_unit = may_be_scaled ? probes.unit(own_probe) : 1;
  double sum = 0, row_squares = 0, probe_squares = 0;
  for (int start = 0; start < dims; start += of_rows.dims) {
    of_probes.fetch(start);
    of_rows.fetch(start);
    __pipeline_commit();
    if constexpr (!OfProbes::has_whole_quads) of_probes.prefetch(start + lead_dims);
    __pipeline_wait_prior(0);
    __syncwarp();
    // Zeros beyond the end change no key.
#pragma unroll 2
    for (int q = 0; q < min((dims - start + quad - 1) / quad, of_rows.row_lanes); ++q) {
      const auto probe = of_probes[q];
      const auto row = of_rows[q];
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        const auto of_row = static_cast<double>(row.at[i]) * row_unit,
                   of_probe = static_cast<double>(probe.at[i]) * probe_unit;
        sum = add_term<l2>(sum, of_row, of_probe);
        if (l2) continue;
        row_squares = add_product(row_squares, of_row, of_row);
        probe_squares = add_product(probe_squares, of_probe, of_probe);
      }
    }
    __syncwarp();
  }
  return key_of<l2>(measure, sum, row_squares, probe_squares);
}

/// Calls `body(is l2, reader of the probes, reader of the rows)` with types that suit them.
template <class Body>
void with_readers(Measure measure, const Stored& probes, const Stored& gallery, const Body& body) {
  const auto with_kind = [&](auto l2) {
    with_reader(probes, [&]<class Reader>(Reader reader) {
      if (gallery.dtype == probes.dtype) return body(l2, reader, reader);
      // Centroids are float32 at least.
      if constexpr (std::is_same_v<Reader, RowReader<Half>>) {
        if (gallery.dtype == DType::float32) return body(l2, reader, RowReader<float>());
      }
      body(l2, RowReader<void>(), RowReader<void>());
    });
  };
  is_l2(measure) ? with_kind(std::true_type()) : with_kind(std::false_type());
}

}  // namespace rankfold::search
