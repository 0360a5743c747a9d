#include "comm/mpi.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "comm/world.hpp"

namespace rankfold::comm {
namespace {

constexpr int thread_funneled = 1, thread_multiple = 3;

template <std::size_t length>
struct FunctionName {
  constexpr FunctionName(const char (&given)[length]) { std::copy_n(given, length, text); }
  char text[length];
};

/// The arguments must have the very types that MPI declares.
template <FunctionName name, class... Arguments>
int call_unchecked(Arguments... arguments) {
  static const auto function = reinterpret_cast<int (*)(Arguments...)>(MpiLibrary::get().function(name.text));
  return function(arguments...);
}

template <FunctionName name, class... Arguments>
void call(Arguments... arguments) {
  const int result = call_unchecked<name>(arguments...);
  if (result == 0) return;
  char cause[8192];
  int length = 0;
  call_unchecked<"MPI_Error_string">(result, +cause, &length);
  throw RunError("MPI failed: {}", cause);
}

/// For a call whose last argument is its result.
template <FunctionName name, class Result = int, class... Arguments>
Result ask(Arguments... arguments) {
  Result result = 0;
  call<name>(arguments..., &result);
  return result;
}

const MpiLibrary& mpi() { return MpiLibrary::get(); }

}  // namespace

bool MpiRequest::has_ended() {
  int ended = 0;
  call<"MPI_Test">(&handle_, &ended, +status_);
  return ended != 0;
}

void MpiRequest::wait() { call<"MPI_Wait">(&handle_, +status_); }

int MpiRequest::received_bytes() const { return ask<"MPI_Get_count">(+status_, mpi().byte); }

int MpiGroup::rank() const { return ask<"MPI_Comm_rank">(handle_); }

int MpiGroup::size() const { return ask<"MPI_Comm_size">(handle_); }

int MpiGroup::fortran_handle() const {
  return mpi().family == MpiFamily::mpich ? static_cast<int>(handle_) : call_unchecked<"MPI_Comm_c2f">(handle_);
}

bool MpiGroup::is_plain() const {
  return handle_ != 0 && handle_ != mpi().null_communicator && !ask<"MPI_Comm_test_inter">(handle_);
}

MpiGroup MpiGroup::duplicate() const { return MpiGroup(ask<"MPI_Comm_dup", MpiHandle>(handle_)); }

MpiGroup MpiGroup::on_this_host() const {
  return MpiGroup(ask<"MPI_Comm_split_type", MpiHandle>(handle_, mpi().shared_memory, rank(), mpi().null_info));
}

void MpiGroup::free() { call_unchecked<"MPI_Comm_free">(&handle_); }

void MpiGroup::abort(int status) const { call<"MPI_Abort">(handle_, status); }

MpiRequest MpiGroup::send(const void* data, int bytes, int peer, int tag) const {
  MpiRequest request;
  call<"MPI_Isend">(data, bytes, mpi().byte, peer, tag, handle_, &request.handle_);
  return request;
}

MpiRequest MpiGroup::receive(void* data, int bytes, int peer, int tag) const {
  MpiRequest request;
  call<"MPI_Irecv">(data, bytes, mpi().byte, peer, tag, handle_, &request.handle_);
  return request;
}

bool MpiGroup::has_message(int tag) const {
  int is_waiting = 0;
  MpiRequest unused;
  call<"MPI_Iprobe">(mpi().any_source, tag, handle_, &is_waiting, +unused.status_);
  return is_waiting != 0;
}

void MpiGroup::broadcast(void* data, int bytes, int sender) const {
  call<"MPI_Bcast">(data, bytes, mpi().byte, sender, handle_);
}

void MpiGroup::all_reduce(void* integers, int count, Reduction reduction) const {
  // Unsigned sums are sure to wrap.
  const MpiHandle type = reduction == Reduction::sum ? mpi().uint64 : mpi().int64;
  const MpiHandle operation = reduction == Reduction::sum   ? mpi().sum
                              : reduction == Reduction::min ? mpi().min
                                                            : mpi().max;
  call<"MPI_Allreduce">(mpi().in_place, integers, count, type, operation, handle_);
}

MpiRequest MpiGroup::start_minimum(Index* integers, int count) const {
  MpiRequest request;
  call<"MPI_Iallreduce">(mpi().in_place, integers, count, mpi().int64, mpi().min, handle_, &request.handle_);
  return request;
}

void MpiGroup::all_to_all(const Index* sent, Index* received) const {
  call<"MPI_Alltoall">(sent, 1, mpi().int64, received, 1, mpi().int64, handle_);
}

void MpiGroup::all_gather(const Index& own, Index* all) const {
  call<"MPI_Allgather">(&own, 1, mpi().int64, all, 1, mpi().int64, handle_);
}

void MpiGroup::all_gather(const char* own, char* all, const std::vector<int>& counts,
                          const std::vector<int>& starts) const {
  call<"MPI_Allgatherv">(own, counts[rank()], mpi().byte, all, counts.data(), starts.data(), mpi().byte, handle_);
}

Mpi::~Mpi() {
  if (!MpiLibrary::running()) return;
  data.free();
  control.free();
}

void start_mpi() {
  if (ask<"MPI_Init_thread">(nullptr, nullptr, thread_funneled) >= thread_funneled) return;
  end_mpi();
  throw InputError("this MPI allows a process no other threads; use one that grants MPI_THREAD_FUNNELED");
}

void end_mpi() { call_unchecked<"MPI_Finalize">(); }

std::string describe_mpi() { return MpiLibrary::running() ? mpi().description() : "none"; }

void require_usable_mpi() {
  if (!MpiLibrary::running()) throw InputError("a communicator was given, but MPI is not running; start it first");
  // MPI_THREAD_SERIALIZED would do while calls never overlap. But ranks that found out at different calls would hang.
  if (!ask<"MPI_Is_thread_main">() && ask<"MPI_Query_thread">() < thread_multiple) {
    throw InputError(
        "only the thread that started MPI may use a communicator; call from that thread, or start MPI with "
        "MPI_THREAD_MULTIPLE");
  }
}

void pause_after(double seconds_waited) {
  constexpr double spin_seconds = 100e-6;
  constexpr double longest_pause_seconds = 2e-3;
  if (seconds_waited < spin_seconds) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds_waited / 20, longest_pause_seconds)));
}

}  // namespace rankfold::comm
