#include "core/cpu/team.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "core/stopwatch.hpp"

namespace rankfold {
namespace {

// About what a sleep and a waking cost. A job's loops often follow each other sooner than this.
constexpr double watch_seconds = 50e-6;

void keep_to(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  std::vector<cpu_set_t> set(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const std::size_t bytes = set.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(cpu, bytes, set.data());
  sched_setaffinity(0, bytes, set.data());
}

}  // namespace

class alignas(64) Team::Helper {
 public:
  Helper(int number, const std::vector<int>& cpus)
      : thread_([this, number, &cpus] {
          keep_to(cpus);
          serve(number);
        }) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() { thread_.join(); }

  void invite(const std::function<void(int)>& work) {
    work_ = &work;
    announce(State::invited);
  }

  /// Takes the invitation back, if it has not been taken up.
  void withdraw() { change(State::invited, State::idle); }

  void await_idle() {
    await([&] { return state_ == State::idle; });
  }

  void dismiss() { announce(State::dismissed); }

 private:
  enum class State { idle, invited, working, dismissed };

  void serve(int number) {
    while (state_ != State::dismissed) {
      await([&] { return state_ != State::idle; });
      if (!change(State::invited, State::working)) continue;
      (*work_)(number);
      announce(State::idle);
    }
  }

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void announce(State state) {
    {
      const std::lock_guard lock(mutex_);
      state_ = state;
    }
    changed_.notify_all();
  }

  template <class Condition>
  void await(const Condition& holds) {
    for (const Stopwatch watching; watching.seconds() < watch_seconds;) {
      if (holds()) return;
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, holds);
  }

  std::atomic<State> state_ = State::idle;
  const std::function<void(int)>* work_ = nullptr;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

Team::Team(std::vector<int> cpus) : cpus_(std::move(cpus)) {}

Team::~Team() {
  for (const auto& helper : helpers_) helper->dismiss();
}

void Team::share(int threads, const std::function<void(int thread)>& work) {
  helpers_.reserve(threads - 1);
  int invited = 0;
  try {
    for (; invited < threads - 1; ++invited) {
      if (invited == std::ssize(helpers_)) helpers_.push_back(std::make_unique<Helper>(invited + 1, cpus_));
      helpers_[invited]->invite(work);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the system has no more threads, and fewer will do
  }
  work(0);
  for (int i = 0; i < invited; ++i) helpers_[i]->withdraw();
  for (int i = 0; i < invited; ++i) helpers_[i]->await_idle();
}

}  // namespace rankfold
