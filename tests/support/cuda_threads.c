// Runs the threads of a GPU block as fibers, each until it waits at a barrier or a shuffle.
// A warp goes as far as it can before the next one starts, so a missing barrier changes results.
#undef _FORTIFY_SOURCE  // It forbids jumps between stacks.
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 18, SHARED_BYTES = 1 << 18 };
enum { GUARD_BYTES = 1 << 16, MOST_COPIES = 1024, VECTOR_BYTES = 16 };
// The address of shared memory, as the instructions of PTX take it.
enum { SHARED_ADDRESS = 1024 };
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
enum Fault { NONE, DIVERGENT_BARRIER, DIVERGENT_SHUFFLE, MISALIGNED, UNFINISHED_COPY };

static struct Thread {
  jmp_buf context;
  enum State state;
  int site;
  // What the lanes of a warp show each other. They take turns, as a lane may be one meeting ahead.
  int64_t shown[2][10];
  int meetings, groups, first_copy, copy_count;
  struct Copy {
    char *target, data[VECTOR_BYTES];
    int group;
  } copies[MOST_COPIES];
} threads[MOST_THREADS];
static jmp_buf scheduler;
static int created, current, block;
static void (*kernel)(int64_t *);
static int64_t *parameters;
static char *shared_end, *shared;
// The kernel adds the low bits of each vector's address.
int64_t gpu_misaligned;

static void wait_in(enum State state, int site) {
  threads[current].state = state;
  threads[current].site = site;
  if (!_setjmp(threads[current].context)) _longjmp(scheduler, 1);
}

static void thread_main(void) {
  for (;;) {
    wait_in(DONE, 0);
    kernel(parameters);
  }
}

static void create_thread(void) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = STACK_BYTES;
  // Stacks that all start in one cache set would be slow to switch between.
  context.uc_stack.ss_sp = (char *)malloc(STACK_BYTES + 4096) + created % 64 * 64;
  makecontext(&context, thread_main, 0);
  current = created++;
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(int thread) {
  current = thread;
  if (!_setjmp(scheduler)) _longjmp(threads[thread].context, 1);
}

int32_t gpu_tid(void) { return current; }
int32_t gpu_ctaid(void) { return block; }
void *gpu_shared(void) { return shared; }
void gpu_barrier(int32_t site) { wait_in(AT_BARRIER, site); }

int64_t gpu_shared_address(void) { return SHARED_ADDRESS; }

static char *in_shared(int64_t address) { return shared + ((int32_t)address - SHARED_ADDRESS); }

static void meet(int site, const int64_t *words, int count) {
  struct Thread *self = &threads[current];
  memcpy(self->shown[++self->meetings % 2], words, count * sizeof *words);
  wait_in(AT_SHUFFLE, site);
}

static int64_t shown(int lane, int word) {
  return threads[current / WARP * WARP + lane].shown[threads[current].meetings % 2][word];
}

// `mode` is 0 for a butterfly, 1 for up and 2 for a given lane. Those that may be read end at `limit`.
int32_t gpu_shuffle(int32_t site, int32_t mode, int32_t value, int32_t operand, int32_t limit) {
  int lane = current % WARP, source = mode == 2 ? operand : mode ? lane - operand : lane ^ operand;
  meet(site, &(int64_t){value}, 1);
  return shown((mode == 1 ? source >= limit : source <= limit) ? source : lane, 0);
}

#include "cuda_instructions.c"

static int all_like_the_first(struct Thread *first, int count) {
  for (int i = 1; i < count; i++)
    if (first[i].state != first->state || first[i].site != first->site) return 0;
  return 1;
}

static int nth(int i, int count, int backwards) { return backwards ? count - 1 - i : i; }

static enum Fault run_warp(int warp, int backwards) {
  struct Thread *lanes = &threads[warp * WARP];
  for (;;) {
    int shuffles = 0;
    for (int i = 0; i < WARP; i++) {
      resume(warp * WARP + nth(i, WARP, backwards));
      shuffles |= threads[current].state == AT_SHUFFLE;
    }
    if (!shuffles) return NONE;
    if (!all_like_the_first(lanes, WARP)) return DIVERGENT_SHUFFLE;
  }
}

static enum Fault run_block(int count, int backwards) {
  do {
    for (int i = 0; i < count / WARP; i++)
      if (run_warp(nth(i, count / WARP, backwards), backwards)) return DIVERGENT_SHUFFLE;
    if (!all_like_the_first(threads, count)) return DIVERGENT_BARRIER;
  } while (threads[0].state != DONE);
  for (int i = 0; i < count; i++)
    if (threads[i].copy_count) return UNFINISHED_COPY;
  return gpu_misaligned ? MISALIGNED : NONE;
}

int gpu_launch(void (*entry)(int64_t *), int64_t *words, int blocks, int count, int shared_bytes,
               int backwards) {
  if (!shared_end) {
    shared_end = mmap(0, SHARED_BYTES + GUARD_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(shared_end += SHARED_BYTES, GUARD_BYTES, PROT_NONE);
  }
  while (created < count) create_thread();
  kernel = entry, parameters = words, gpu_misaligned = 0;
  shared = shared_end - (shared_bytes + 15) / 16 * 16;
  for (int i = 0; i < blocks; i++) {
    block = nth(i, blocks, backwards);
    for (int t = 0; t < count; t++) threads[t].meetings = threads[t].copy_count = 0;
    memset(shared, 0xFF, shared_end - shared);  // NaNs, for a read of what nothing wrote.
    enum Fault fault = run_block(count, backwards);
    if (fault) {
      created = 0;  // They are stuck inside the kernel.
      return fault;
    }
  }
  return NONE;
}
