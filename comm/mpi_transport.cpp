#include <algorithm>

#include "comm/mpi.hpp"
#include "comm/transport.hpp"

namespace rankfold::comm {
namespace {

// MPI need not be CUDA-aware, and its counts are int, so buffers go through the host in pieces.
constexpr Index piece_bytes = 4 * mebibyte;

class MpiTransport final : public Transport {
 public:
  MpiTransport(World& world, const Device& device) : Transport(world, device) {}

 private:
  /// Calls `move(host_piece, size)` on each piece, having filled it from `from` and then copying it to `to`, if given.
  template <class Move>
  void in_pieces(const std::byte* from, std::byte* to, Index bytes, Move move) {
    std::vector<std::byte> piece(std::min(bytes, piece_bytes));
    for (Index offset = 0; offset < bytes; offset += piece_bytes) {
      const int size = static_cast<int>(std::min(piece_bytes, bytes - offset));
      if (from) device_.download(piece.data(), from + offset, size);
      move(piece.data(), size);
      if (to) device_.upload(to + offset, piece.data(), size);
    }
  }

  void all_reduce(std::int64_t* values, Index count, Reduction reduction) override {
    constexpr int width = sizeof(std::int64_t);
    // Unsigned sums are sure to wrap.
    MPI_Datatype type = reduction == Reduction::sum ? MPI_UINT64_T : MPI_INT64_T;
    MPI_Op operation = reduction == Reduction::sum ? MPI_SUM : reduction == Reduction::min ? MPI_MIN : MPI_MAX;
    auto* data = reinterpret_cast<std::byte*>(values);
    in_pieces(data, data, count * width, [&](std::byte* piece, int size) {
      MPI_Allreduce(MPI_IN_PLACE, piece, size / width, type, operation, world_.mpi().data);
    });
  }

  void send(const std::byte* data, Index bytes, int receiver) override {
    in_pieces(data, nullptr, bytes,
              [&](std::byte* piece, int size) { MPI_Send(piece, size, MPI_BYTE, receiver, 0, world_.mpi().data); });
  }

  void receive(std::byte* data, Index bytes, int sender) override {
    in_pieces(nullptr, data, bytes, [&](std::byte* piece, int size) {
      MPI_Recv(piece, size, MPI_BYTE, sender, 0, world_.mpi().data, MPI_STATUS_IGNORE);
    });
  }

  void broadcast_from_leader(std::byte* data, Index bytes) override {
    in_pieces(world_.leads() ? data : nullptr, world_.leads() ? nullptr : data, bytes,
              [&](std::byte* piece, int size) { MPI_Bcast(piece, size, MPI_BYTE, 0, world_.mpi().data); });
  }
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device) {
  return std::make_unique<MpiTransport>(world, device);
}

}  // namespace rankfold::comm
