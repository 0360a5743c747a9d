#include <nccl.h>

#include "comm/launch.hpp"
#include "comm/mpi.hpp"
#include "comm/transport.hpp"
#include "core/gpu/cuda.hpp"
#include "core/shared_library.hpp"
#include "core/stopwatch.hpp"

namespace rankfold::comm {
namespace {

// Connecting a large world takes far longer than any one transfer.
constexpr double deadline_in_patiences = 4;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared
#define RANKFOLD_NCCL_FUNCTION(name) decltype(::name)* name = library.function<decltype(::name)>(#name)

struct Nccl {
  SharedLibrary library{
      "libnccl.so.2", {"nvidia/nccl/lib/libnccl.so.2"}, "install it, as pip install 'rankfold[nccl]' does"};
  RANKFOLD_NCCL_FUNCTION(ncclAllReduce);
  RANKFOLD_NCCL_FUNCTION(ncclCommAbort);
  RANKFOLD_NCCL_FUNCTION(ncclCommGetAsyncError);
  RANKFOLD_NCCL_FUNCTION(ncclCommInitRankConfig);
  RANKFOLD_NCCL_FUNCTION(ncclGetErrorString);
  RANKFOLD_NCCL_FUNCTION(ncclGetUniqueId);
  RANKFOLD_NCCL_FUNCTION(ncclGroupEnd);
  RANKFOLD_NCCL_FUNCTION(ncclGroupStart);
  RANKFOLD_NCCL_FUNCTION(ncclRecv);
  RANKFOLD_NCCL_FUNCTION(ncclSend);
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

/// NCCL has no time-out, and may never notice a lost peer. So the communicator does not block, and is polled.
class NcclTransport final : public Transport {
 public:
  NcclTransport(World& world, const Gpu& gpu) : Transport(world, gpu), stream_(open_stream(gpu.info().ordinal)) {}

  // Unlike destroying, aborting never waits for a peer. Every operation is complete by now, or has failed.
  // NOLINTNEXTLINE(bugprone-exception-escape): there is a communicator only once NCCL has been loaded
  ~NcclTransport() override { disconnect(); }

 private:
  // Transfers have a stream of their own. The communicator launches from another thread, where the handle of a caller's
  // per-thread stream would name another; and on the legacy stream, a kernel that waits for a peer would hold up the
  // caller's other streams.
  void post(const Messages& messages) override {
    nccl().ncclGroupStart();
    for (const Message& out : messages.outgoing)
      nccl().ncclSend(out.data, out.bytes, ncclUint8, out.peer, communicator_, stream_.get());
    for (const Message& in : messages.incoming)
      nccl().ncclRecv(in.data, in.bytes, ncclUint8, in.peer, communicator_, stream_.get());
    posted_ = nccl().ncclGroupEnd();  // which gives the group's first failure
  }

  void complete() override { finish(posted_); }

  // NOLINTNEXTLINE(bugprone-exception-escape): there is an exchange only once NCCL has been loaded
  void abandon() noexcept override { disconnect(); }

  void disconnect() {
    if (communicator_) nccl().ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  [[noreturn]] void fail(const std::string& cause) {
    disconnect();  // ends its kernels, for which freeing GPU memory would wait
    throw RunError("NCCL failed: {}; NCCL_DEBUG=WARN says more, and {} does without it", cause, mention("comm", "mpi"));
  }

  /// Waits for the call that returned `result`, and for the work that it put on the stream.
  void finish(ncclResult_t result) {
    const double deadline = deadline_in_patiences * patience_seconds();
    const Stopwatch waiting;
    while (true) {
      if (result != ncclSuccess && result != ncclInProgress) fail(nccl().ncclGetErrorString(result));
      const cudaError_t work = result == ncclSuccess ? cudaStreamQuery(stream_.get()) : cudaErrorNotReady;
      if (work != cudaErrorNotReady) return check_cuda(work, "waiting for NCCL");
      if (waiting.seconds() > deadline) fail(fmt::format("no answer from another rank in {} s", deadline));
      if (world_.has_failure_message()) {  // the peer that this rank waits for may be the one that failed
        disconnect();
        world_.barrier();
      }
      pause_after(waiting.seconds());
      if (communicator_) nccl().ncclCommGetAsyncError(communicator_, &result);
    }
  }

  void connect() override {
    // A failure may have made only some ranks disconnect.
    if (world_.least(communicator_ != nullptr) != 0) return;
    disconnect();
    ncclUniqueId id{};
    if (world_.leads()) finish(nccl().ncclGetUniqueId(&id));
    world_.barrier();
    world_.mpi().data.broadcast(&id, sizeof(id), 0);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    finish(nccl().ncclCommInitRankConfig(&communicator_, world_.size(), id, world_.rank(), &config));
  }

  void all_reduce(std::int64_t* values, Index count, Reduction reduction) override {
    const ncclRedOp_t operation = reduction == Reduction::sum   ? ncclSum
                                  : reduction == Reduction::min ? ncclMin
                                                                : ncclMax;
    finish(nccl().ncclAllReduce(values, values, count, ncclInt64, operation, communicator_, stream_.get()));
  }

  Stream stream_;
  ncclComm_t communicator_ = nullptr;
  ncclResult_t posted_ = ncclSuccess;
};

}  // namespace

std::string why_no_nccl() {
  try {
    nccl();
    return {};
  } catch (const RunError& error) {
    return error.what();
  }
}

std::unique_ptr<Transport> nccl_transport(World& world, const Gpu& gpu) {
  return std::make_unique<NcclTransport>(world, gpu);
}

}  // namespace rankfold::comm
