// Runs a grid. The threads of a block are fibers, which switch only at a barrier or a shuffle.
//
// Each runs as far ahead of the others as CUDA allows, and their order alternates from one launch
// and block to the next, so a missing barrier gives a wrong result.

#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#include <setjmp.h>
#include <stdio.h>
#include <ucontext.h>

struct Dim3 { unsigned x; };
extern "C" { Dim3 threadIdx, blockIdx; }

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Fiber {
  jmp_buf resume;
  State state;
  bool is_parked;  // At the top of `serve`, ready for another kernel.
  int line;
  unsigned long long offered, received;
  int distance;
  alignas(64) char stack[STACK_BYTES];
};

Fiber fibers[MOST_THREADS];
jmp_buf scheduler, failure;
void (*kernel)(void*);
void* arguments;
char message[200];
bool on_fibers;
unsigned launches;

[[noreturn]] void fail(const char* what) {
  snprintf(message, sizeof message, "block %u, thread %u: %s", blockIdx.x, threadIdx.x, what);
  for (Fiber& fiber : fibers) fiber.is_parked = false;
  _longjmp(failure, 1);
}

void pause(State state, int place) {
  if (!on_fibers) fail("a kernel waits although it was not expected to");
  Fiber& self = fibers[threadIdx.x];
  self.state = state, self.line = place;
  if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    kernel(arguments);
    pause(DONE, 0);
  }
}

__attribute__((noinline)) void resume(unsigned thread) {
  Fiber& fiber = fibers[threadIdx.x = thread];
  if (_setjmp(scheduler)) return;
  if (fiber.is_parked) _longjmp(fiber.resume, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  fiber.is_parked = true;
  setcontext(&context);
}

// Whether some threads all wait in the same way. They must then wait at the same place.
bool all_are(State state, const Fiber* first, unsigned count) {
  for (unsigned n = 0; n < count; ++n)
    if (first[n].state != state) return false;
  for (unsigned n = 0; n < count; ++n)
    if (first[n].line != first->line) fail("threads wait at different barriers");
  return true;
}

void run_warp(unsigned start, unsigned lanes, bool backward) {
  Fiber* warp = fibers + start;
  for (;;) {
    for (unsigned n = 0; n < lanes; ++n) resume(start + (backward ? lanes - 1 - n : n));
    if (lanes < WARP || !all_are(AT_SHUFFLE, warp, WARP)) return;
    for (int n = 0; n < WARP; ++n) warp[n].received = warp[n ^ warp[n].distance].offered;
  }
}

void run_block(unsigned threads, bool backward) {
  const unsigned warps = (threads + WARP - 1) / WARP;
  do {
    for (unsigned n = 0; n < warps; ++n) {
      const unsigned start = WARP * (backward ? warps - 1 - n : n);
      run_warp(start, threads - start < WARP ? threads - start : WARP, backward);
    }
  } while (all_are(AT_BARRIER, fibers, threads));
  if (!all_are(DONE, fibers, threads)) fail("only some threads reach a barrier or a shuffle");
}

}  // namespace

extern "C" {

void emulate_barrier(int line) { pause(AT_BARRIER, line); }

unsigned long long emulate_shuffle(unsigned mask, unsigned long long bits, int distance) {
  if (mask != ~0u || distance <= 0 || distance >= WARP) fail("a shuffle of less than a warp");
  Fiber& self = fibers[threadIdx.x];
  self.offered = bits, self.distance = distance;
  pause(AT_SHUFFLE, 0);
  return self.received;
}

[[noreturn]] void emulate_out_of_bounds(long long index, long long size) {
  char what[100];
  snprintf(what, sizeof what, "element %lld is outside a buffer of %lld", index, size);
  fail(what);
}

[[noreturn]] void emulate_misaligned() { fail("a vector is not aligned"); }

[[noreturn]] void __ubsan_handle_out_of_bounds_abort(void*, void*) {
  fail("an index is outside a shared or local array");
}

// Gives what went wrong, or null.
const char* emulate(void (*entry)(void*), void* given, unsigned blocks, unsigned threads, int waits) {
  kernel = entry, arguments = given, on_fibers = waits, ++launches;
  if (_setjmp(failure)) return message;
  for (unsigned n = 0; n < blocks; ++n) {
    blockIdx.x = launches % 2 ? blocks - 1 - n : n;
    const bool backward = (launches + n) % 2;
    if (waits) run_block(threads, backward);
    else for (unsigned t = 0; t < threads; ++t) threadIdx.x = backward ? threads - 1 - t : t, entry(given);
  }
  return nullptr;
}
}
