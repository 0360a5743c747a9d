// The keys of all pairs of rows of bytes. No sum of theirs is rounded, so the int8 tensor cores may take it in any
// order. Unsigned bytes are moved down by 128, which each line's sum then makes up for.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/dense_steps.cuh"
#include "kernels/topk/cuda_mma.cuh"

namespace rankfold::search {
namespace {

using topk::slab_row_bytes, topk::slab_rows;

/// A block's lines are a slab of probes, and then one of rows.
constexpr int block_lines = 2 * slab_rows, block_threads = block_lines;
constexpr int warp_probes = 32, warp_rows = 64, fragment_rows = 16, fragment_bytes = 32;
constexpr int piece_bytes = sizeof(uint4), line_lanes = slab_row_bytes / piece_bytes;

struct BytesMemory {
  union {
    alignas(piece_bytes) std::byte slabs[2][topk::slab_bytes];
    /// Each warp's products with some probes, on their way out.
    int products[block_threads / warp_size][fragment_rows][warp_rows];
  };
  Index starts[block_lines];
  /// What a line adds to its products for having been moved, and its sum of squares.
  double shifts[block_lines], squares[block_lines];
};

struct Piece {
  unsigned words[4];
};

/// The bytes from `first` on, with zeros beyond the last row.
__device__ __noinline__ Piece piece_near_the_end(const Stored& rows, Index first) {
  std::array<std::uint8_t, piece_bytes> bytes{};
  for (int i = 0; i < piece_bytes && first + i < rows.count * rows.dims; ++i)
    bytes[i] = static_cast<const std::uint8_t*>(rows.values)[first + i];
  return bits_as<Piece>(bytes);
}

/// Rows begin anywhere, and loads must be aligned, so it reads up to a piece more.
__device__ __forceinline__ Piece piece_at(const Stored& rows, Index first) {
  const auto* values = static_cast<const std::uint8_t*>(rows.values);
  const int skipped = static_cast<int>(first) & (piece_bytes - 1);
  const auto* aligned = reinterpret_cast<const uint4*>(values + first - skipped);
  const uint4 low = __ldg(aligned), high = __ldg(aligned + 1);
  unsigned words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = skipped & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = skipped & 4 ? words[i + 1] : words[i];
  Piece piece;
#pragma unroll
  for (int i = 0; i < 4; ++i) piece.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skipped);
  return piece;
}

/// A thread's pieces of its block's lines.
class Pieces {
 public:
  template <auto read>
  __device__ __forceinline__ void stage(const DenseTask& task, BytesMemory& memory, int start) {
    const int own_byte = threadIdx.x % line_lanes * piece_bytes,
              left = static_cast<int>(task.gallery.dims) - start - own_byte;
    const unsigned signs = task.gallery.dtype == DType::uint8 ? 0x80808080 : 0;
#pragma unroll
    for (int i = 0; i < line_lanes; ++i) {
      const int line = line_of(i), side = i / (line_lanes / 2);
      Piece piece = read(side == 0 ? task.probes : task.gallery, memory.starts[line] + start + own_byte);
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const unsigned word = piece.words[w] =
            (piece.words[w] ^ signs) & __funnelshift_lc(~0U, 0, 8 * max(left - 4 * w, 0));
        sums_[i] = __dp4a(static_cast<int>(word), 0x01010101, sums_[i]);
        squares_[i] = __dp4a(static_cast<int>(word), static_cast<int>(word), squares_[i]);
      }
      *reinterpret_cast<uint4*>(memory.slabs[side] + topk::place_in_slab(line % slab_rows, own_byte)) =
          bits_as<uint4>(piece);
    }
  }

  __device__ __forceinline__ void add_up(const Stored& rows, BytesMemory& memory) const {
    const double moved = rows.dtype == DType::uint8 ? 128 : 0;
#pragma unroll
    for (int i = 0; i < line_lanes; ++i) {
      const double shift = moved * (warp_sum<line_lanes>(sums_[i]) + moved / 2 * static_cast<double>(rows.dims));
      const double squares = warp_sum<line_lanes>(squares_[i]) + 2 * shift;
      if (threadIdx.x % line_lanes > 0) continue;
      memory.shifts[line_of(i)] = shift;
      memory.squares[line_of(i)] = squares;
    }
  }

 private:
  static __device__ int line_of(int piece) { return piece * (block_threads / line_lanes) + threadIdx.x / line_lanes; }

  int sums_[line_lanes] = {}, squares_[line_lanes] = {};
};

class WarpProducts {
 public:
  __device__ __forceinline__ void add(const BytesMemory& memory) {
#pragma unroll
    for (int byte = 0; byte < slab_row_bytes; byte += fragment_bytes) {
      const topk::Fragment probes[] = {{memory.slabs[0], first_probe(), byte},
                                       {memory.slabs[0], first_probe() + fragment_rows, byte}};
#pragma unroll
      for (int row = 0; row < warp_rows; row += fragment_rows) {
        const topk::Fragment rows(memory.slabs[1], first_row() + row, byte);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          topk::multiply<topk::Precision::int8>(sums_[i / 2][row / 8 + i % 2], probes[i / 2], rows.quarters[i % 2],
                                                rows.quarters[i % 2 + 2]);
      }
    }
  }

  /// The block has the keys from this line and column on.
  __device__ __forceinline__ void write_keys(const DenseTask& task, BytesMemory& memory, Index line,
                                             Index column) const {
    auto& table = memory.products[warp_number()];
    // Rows are permuted in eights, so that no way of reading them meets a bank twice.
    const auto product_at = [&](int probe, int row) -> int& { return table[probe][row ^ probe % 8 * 8]; };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < warp_rows / 2; ++i)
        product_at(lane_number() / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane_number() % 4 * 2 + i % 2) =
            sums_[half][i / 4][i % 4];
      __syncwarp();
#pragma unroll 2
      for (int i = lane_number(); i < fragment_rows * warp_rows; i += warp_size) {
        const int probe = first_probe() + half * fragment_rows + i / warp_rows, row = first_row() + i % warp_rows;
        if (line + probe >= task.chosen.count || column + row >= task.rows.count) continue;
        const double sum =
            product_at(i / warp_rows, i % warp_rows) + memory.shifts[probe] + memory.shifts[slab_rows + row];
        task.keys[(line + probe) * task.rows.count + column + row] =
            dense::key_of_sums<false>(task.measure, sum, memory.squares[slab_rows + row], memory.squares[probe]);
      }
    }
  }

 private:
  static __device__ int first_probe() { return warp_number() / (slab_rows / warp_rows) * warp_probes; }
  static __device__ int first_row() { return warp_number() % (slab_rows / warp_rows) * warp_rows; }

  std::uint32_t sums_[warp_probes / fragment_rows][warp_rows / 8][4] = {};
};

__global__ void __launch_bounds__(block_threads, 2) bytes_kernel(const __grid_constant__ DenseTask task) {
  __shared__ BytesMemory memory;
  const dense::Corner corner = dense::corner_of_block(task, slab_rows, slab_rows);
  const auto dims = static_cast<int>(task.gallery.dims);
  const Index number = corner.number_at(task, threadIdx.x, slab_rows);
  memory.starts[threadIdx.x] = number * dims;
  constexpr int read_bytes = slab_row_bytes + piece_bytes;
  const Index later_rows = (threadIdx.x < slab_rows ? task.probes : task.gallery).count - 1 - number;
  const bool has_last_rows = __syncthreads_or(later_rows * dims < read_bytes);
  Pieces pieces;
  WarpProducts products;
#pragma unroll 1
  for (int start = 0; start < dims; start += slab_row_bytes) {
    has_last_rows&& start + read_bytes > dims ? pieces.stage<piece_near_the_end>(task, memory, start)
                                              : pieces.stage<piece_at>(task, memory, start);
    __syncthreads();
    products.add(memory);
    __syncthreads();
  }
  pieces.add_up(task.gallery, memory);
  __syncthreads();
  products.write_keys(task, memory, corner.line, corner.column);
}

}  // namespace

bool multiplies_bytes(const Stored& probes, const Stored& gallery) {
  return are_bytes(gallery.dims, probes.dtype, gallery.dtype) && gallery.dims > slab_row_bytes / 2;
}

void compute_all_bytes(const Gpu& gpu, const DenseTask& task) {
  const Index tiles = ceil_div(task.chosen.count, slab_rows) * ceil_div(task.rows.count, slab_rows);
  launch(gpu, "computing pairs", bytes_kernel, {tiles, block_threads}, task);
}

}  // namespace rankfold::search
