#include <algorithm>
#include <bit>
#include <map>
#include <thread>

#include "comm/mpi.hpp"
#include "comm/transport.hpp"

namespace rankfold::comm {
namespace {

// MPI's counts are int, so long messages go in pieces.
constexpr Index longest_piece = gibibyte;

// MPI need not be CUDA-aware, so a GPU's messages each go through a slot of pinned memory, a piece at a time.
constexpr Index longest_staged_piece = 4 * mebibyte;
constexpr Index shortest_staged_piece = 64 * kibibyte;
constexpr Index staged_for_all_peers = 32 * mebibyte;

class MpiTransport final : public Transport {
 public:
  MpiTransport(World& world, const Device& device)
      : Transport(world, device),
        gpu_(device.is_gpu() ? static_cast<const Gpu*>(&device) : nullptr),
        piece_bytes_(gpu_ ? std::clamp(staged_for_all_peers / world.size(), shortest_staged_piece, longest_staged_piece)
                          : longest_piece) {}

 private:
  /// What is left of a message.
  struct Stream : Message {
    bool is_outgoing;
    int tag;
    std::byte* slot = nullptr;
    /// For the piece that is on its way.
    MpiRequest request{};
  };

  int piece_of(const Message& message) const { return static_cast<int>(std::min(message.bytes, piece_bytes_)); }

  /// The peers wait for every piece, so a failure must let the exchange end first.
  template <class Step>
  void attempt(const Step& step) {
    try {
      if (!failure_) step();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  std::byte* pinned(Index bytes) {
    if (bytes > pinned_bytes_) {
      pinned_.reset();
      pinned_bytes_ = 0;
      const auto rounded = static_cast<Index>(std::bit_ceil<std::uint64_t>(bytes));
      pinned_ = gpu_->allocate_pinned(rounded);
      pinned_bytes_ = rounded;
    }
    return pinned_.get();
  }

  void post(const Messages& messages) override {
    streams_.clear();
    for (const bool is_outgoing : {false, true}) {
      std::map<int, int> next_tags;
      for (const Message& message : is_outgoing ? messages.outgoing : messages.incoming)
        streams_.push_back({message, is_outgoing, next_tags[message.peer]++, message.data});
    }
    if (gpu_) give_slots();
    for (Stream& stream : streams_) post_piece(stream);
    world_.call_while_waiting([this] { advance(); });
  }

  void give_slots() {
    Index bytes = 0;
    for (const Stream& stream : streams_) bytes += piece_of(stream);
    std::byte* next = nullptr;
    attempt([&] { next = pinned(bytes); });
    if (!next) {
      drain_.resize(bytes);
      next = drain_.data();
    }
    for (Stream& stream : streams_) stream.slot = std::exchange(next, next + piece_of(stream));
  }

  /// A rank that has failed sends empty pieces, so that no peer takes them for data.
  void post_piece(Stream& stream) {
    std::byte* host = gpu_ ? stream.slot : stream.data;
    const MpiGroup& all = world_.mpi().data;
    const int bytes = piece_of(stream);
    if (stream.is_outgoing && gpu_) attempt([&] { gpu_->copy_beside_kernels(host, stream.data, bytes); });
    stream.request = stream.is_outgoing ? all.send(host, failure_ ? 0 : bytes, stream.peer, stream.tag)
                                        : all.receive(host, bytes, stream.peer, stream.tag);
  }

  /// Follows up the pieces that have arrived or left, and returns whether any are still on their way.
  bool advance() {
    for (Stream& stream : streams_) advance(stream);
    std::erase_if(streams_, [](const Stream& stream) { return stream.bytes == 0; });
    return !streams_.empty();
  }

  void advance(Stream& stream) {
    while (stream.bytes > 0 && stream.request.has_ended()) {
      if (!stream.is_outgoing) {
        const int bytes = stream.request.received_bytes();
        peer_has_failed_ |= bytes == 0;
        if (gpu_) attempt([&] { gpu_->copy_beside_kernels(stream.data, stream.slot, bytes); });
      }
      stream.data += piece_of(stream);
      stream.bytes -= piece_of(stream);
      if (stream.bytes > 0) post_piece(stream);
    }
  }

  void complete() override {
    world_.call_while_waiting({});
    while (advance()) std::this_thread::yield();
    const bool peer_has_failed = std::exchange(peer_has_failed_, false);
    if (failure_) std::rethrow_exception(std::exchange(failure_, {}));
    if (peer_has_failed) world_.barrier();  // throws what that rank brings
  }

  void abandon() noexcept override {
    world_.call_while_waiting({});
    failure_ = {};
    attempt([&] {
      while (advance()) std::this_thread::yield();
    });
    failure_ = {};
    peer_has_failed_ = false;
  }

  void all_reduce(std::int64_t* values, Index count, Reduction reduction) override {
    constexpr Index width = sizeof(std::int64_t), piece = longest_staged_piece / width;
    for (Index first = 0; first < count; first += piece) {
      const Index size = std::min(piece, count - first);
      void* host = gpu_ ? static_cast<void*>(pinned(size * width)) : values + first;
      if (gpu_) gpu_->copy_beside_kernels(host, values + first, size * width);
      world_.mpi().data.all_reduce(host, static_cast<int>(size), reduction);
      if (gpu_) gpu_->copy_beside_kernels(values + first, host, size * width);
    }
  }

  const Gpu* gpu_;
  /// The same on every rank, since both ends must cut a message alike.
  Index piece_bytes_;
  std::shared_ptr<std::byte> pinned_;
  Index pinned_bytes_ = 0;
  /// Takes what arrives if no memory could be pinned.
  std::vector<std::byte> drain_;
  std::vector<Stream> streams_;
  std::exception_ptr failure_;
  bool peer_has_failed_ = false;
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(World& world, const Device& device) {
  return std::make_unique<MpiTransport>(world, device);
}

}  // namespace rankfold::comm
