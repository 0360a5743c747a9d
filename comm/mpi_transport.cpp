#include <algorithm>

#include "comm/mpi.hpp"
#include "comm/transport.hpp"

namespace rankfold::comm {
namespace {

// MPI need not be CUDA-aware, and its counts are int, so buffers go through the host in pieces.
constexpr Index piece_bytes = 4 * mebibyte;

Range piece_of(Index bytes, Index offset) { return Range{offset, offset + piece_bytes}.within({0, bytes}); }

/// A piece of a device's buffer, where MPI can reach it.
class HostPiece {
 public:
  HostPiece(const Device& device, std::byte* buffer, Range bytes)
      : device_(device), buffer_(buffer), bytes_(bytes), copy_(device.is_gpu() ? bytes.size() : 0) {}

  std::byte* data() { return device_.is_gpu() || bytes_.empty() ? copy_.data() : buffer_ + bytes_.begin; }
  int size() const { return static_cast<int>(bytes_.size()); }

  /// `wanted` counts within the buffer.
  void fetch(Range wanted) {
    const Range part = wanted.within(bytes_);
    if (copy_.empty() || part.empty()) return;
    device_.download(copy_.data() + (part.begin - bytes_.begin), buffer_ + part.begin, part.size());
  }
  void fetch() { fetch(bytes_); }

  void put_back() {
    if (!copy_.empty()) device_.upload(buffer_ + bytes_.begin, copy_.data(), size());
  }

 private:
  const Device& device_;
  std::byte* buffer_;
  Range bytes_;
  std::vector<std::byte> copy_;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(World& world, const Device& device) : Transport(world, device) {}

  void send_and_receive(const Message& outgoing, const Message& incoming) override {
    for (Index offset = 0; offset < std::max(outgoing.bytes, incoming.bytes); offset += piece_bytes) {
      HostPiece out(device_, outgoing.data, piece_of(outgoing.bytes, offset));
      HostPiece in(device_, incoming.data, piece_of(incoming.bytes, offset));
      out.fetch();
      check_mpi(MPI_Sendrecv(out.data(), out.size(), MPI_BYTE, out.size() > 0 ? outgoing.peer : MPI_PROC_NULL, 0,
                             in.data(), in.size(), MPI_BYTE, in.size() > 0 ? incoming.peer : MPI_PROC_NULL, 0,
                             world_.mpi().data, MPI_STATUS_IGNORE));
      in.put_back();
    }
  }

 private:
  void all_reduce(std::int64_t* values, Index count, Reduction reduction) override {
    constexpr int width = sizeof(std::int64_t);
    // Unsigned sums are sure to wrap.
    MPI_Datatype type = reduction == Reduction::sum ? MPI_UINT64_T : MPI_INT64_T;
    MPI_Op operation = reduction == Reduction::sum ? MPI_SUM : reduction == Reduction::min ? MPI_MIN : MPI_MAX;
    for (Index offset = 0; offset < count * width; offset += piece_bytes) {
      HostPiece piece(device_, reinterpret_cast<std::byte*>(values), piece_of(count * width, offset));
      piece.fetch();
      check_mpi(MPI_Allreduce(MPI_IN_PLACE, piece.data(), piece.size() / width, type, operation, world_.mpi().data));
      piece.put_back();
    }
  }

  void all_gather(std::byte* data, const std::vector<Range>& parts) override {
    std::vector<int> sizes(parts.size());
    std::vector<int> starts(parts.size());
    for (Index offset = 0; offset < parts.back().end; offset += piece_bytes) {
      const Range window = piece_of(parts.back().end, offset);
      for (std::size_t rank = 0; rank < parts.size(); ++rank) {
        const Range part = parts[rank].within(window);
        sizes[rank] = static_cast<int>(part.size());
        starts[rank] = static_cast<int>(std::min(part.begin, window.end) - offset);
      }
      HostPiece piece(device_, data, window);
      piece.fetch(parts[world_.rank()]);
      check_mpi(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, piece.data(), sizes.data(), starts.data(), MPI_BYTE,
                               world_.mpi().data));
      piece.put_back();
    }
  }
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device) {
  return std::make_unique<MpiTransport>(world, device);
}

}  // namespace rankfold::comm
