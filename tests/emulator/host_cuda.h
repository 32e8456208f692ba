// Just enough of CUDA to run the kernels on a CPU, one warp at a time.
//
// A warp's lanes are fibers that take turns, and switch at each shuffle. A warp runs on alone until
// it ends or meets a barrier, so a barrier that is missing gives a wrong result.
#pragma once
#include <math.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string_view>

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __forceinline__ inline

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

[[noreturn]] inline void fault(const char* message) {
  fprintf(stderr, "device fault: %s\n", message);
  abort();
}

class Warp {
 public:
  enum Stop { END, SHUFFLE, BARRIER };

  // Readies threads first to first + 31 of the current block.
  void start(unsigned first, bool backwards, const std::function<void()>& kernel) {
    first_ = first, backwards_ = backwards, kernel_ = &kernel, round_ = 0;
  }

  // Runs them to their end, or to their next barrier.
  Stop run() {
    current = this;
    for (Stop all = SHUFFLE;;) {
      for (int turn = 0; turn < 32; ++turn) {
        lane_ = backwards_ ? 31 - turn : turn;
        threadIdx.x = first_ + lane_;
        stop_ = END;
        // If the first lane ended without a stop, the others need no fiber.
        on_fiber_ = turn == 0 || round_ > 0 || all != END;
        on_fiber_ ? resume() : (*kernel_)();
        if (turn > 0 && stop_ != all) fault("not every lane reached a shuffle or barrier");
        all = stop_;
      }
      ++round_;
      if (all != SHUFFLE) return all;
    }
  }

  template <class T>
  T shuffle(unsigned mask, T value, int source) {
    if (mask != 0xFFFFFFFF) fault("not every lane reached a shuffle or barrier");
    uint64_t* slots = slots_[round_ % 2];  // early lanes already post the next round's values
    memcpy(slots + lane_, &value, sizeof(T));
    wait(SHUFFLE);
    memcpy(&value, slots + source, sizeof(T));
    return value;
  }

  void wait(Stop stop) {
    if (!on_fiber_) fault("not every lane reached a shuffle or barrier");
    stop_ = stop;
    swapcontext(&fibers_[lane_], &scheduler_);
  }

  int lane() const { return lane_; }

  static inline Warp* current;

 private:
  static void enter() { (*current->kernel_)(); }

  void resume() {
    ucontext_t& fiber = fibers_[lane_];
    if (round_ == 0) {
      getcontext(&fiber);
      fiber.uc_stack = {stacks_[lane_], 0, sizeof(stacks_[0])};
      fiber.uc_link = &scheduler_;
      makecontext(&fiber, enter, 0);
      fiber.uc_stack = {};  // or AddressSanitizer forgets this stack's guards at every switch
    }
    swapcontext(&scheduler_, &fiber);
  }

  const std::function<void()>* kernel_;
  unsigned first_;
  int lane_, round_;
  Stop stop_;
  bool backwards_, on_fiber_;
  uint64_t slots_[2][32];
  ucontext_t scheduler_, fibers_[32];
  alignas(16) char stacks_[32][1 << 18];
};

// Runs the first `count` warps of the current block.
inline void run_block(unsigned count, bool backwards, const std::function<void()>& kernel) {
  static Warp* warps = new Warp[32];
  unsigned waiting = 0;
  for (unsigned turn = 0; turn < count; ++turn) {
    warps[waiting].start(backwards ? blockDim.x - 32 * (turn + 1) : 32 * turn, backwards, kernel);
    waiting += warps[waiting].run() == Warp::BARRIER;
  }
  while (waiting) {
    if (waiting != count) fault("not every warp reached a barrier");
    waiting = 0;
    for (unsigned turn = 0; turn < count; ++turn) waiting += warps[turn].run() == Warp::BARRIER;
  }
}

inline void __syncthreads() { Warp::current->wait(Warp::BARRIER); }

template <class T>
T __shfl_sync(unsigned mask, T x, int lane, int width = 32) {
  Warp& warp = *Warp::current;
  return warp.shuffle(mask, x, warp.lane() / width * width + lane % width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T x, int delta, int width = 32) {
  Warp& warp = *Warp::current;
  return warp.shuffle(mask, x, warp.lane() - (warp.lane() % width >= delta ? delta : 0));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T x, int flip, int width = 32) {
  if (flip >= width) fault("a shuffle left its team");
  Warp& warp = *Warp::current;
  return warp.shuffle(mask, x, warp.lane() ^ flip);
}

inline void atomicAdd(double* target, double x) { *target += x; }
inline unsigned atomicAdd(unsigned* target, unsigned x) { return (*target += x) - x; }
inline void atomicOr(unsigned* target, unsigned x) { *target |= x; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

#include "host_ptx.h"
