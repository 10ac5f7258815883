/* Uses the C API as a program would. The argument names a scenario; test_calls.py has the model. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"
#include "libmodel.h"

#define FAILS(use, status, text)                          \
  do {                                                    \
    eyas_status got = (use);                              \
    if (got != (status) || strcmp(model_message(c), text)) \
      fprintf(stderr, "%d: %s\n", got, model_message(c)); \
    EXPECT(got == (status));                              \
    EXPECT(!strcmp(model_message(c), text));              \
  } while (0)
#define REFUSED(use, text) FAILS(use, EYAS_INVALID_ARGUMENT, text)
#define FLOATS(tensor) ((float *)(tensor).data)

static model_context *c;
static float x[3][4] = {{0}, {100}, {200}};
static int32_t ids[3] = {1, 9, -1};
static int64_t x_shape[2] = {3, 4}, ids_shape[1] = {3};
static eyas_tensor in[3] = {{x, sizeof x, EYAS_FLOAT32, 2, x_shape},
                            {ids, sizeof ids, EYAS_INT32, 1, ids_shape}};
static eyas_tensor out[2];

static eyas_status lookup(void) { return model_call(c, MODEL_FUNCTION_LOOKUP, in, 3, out, 2); }

static eyas_status lookup_into(const eyas_buffer *buffers) {
  return model_call_into(c, MODEL_FUNCTION_LOOKUP, in, 3, out, 2, buffers);
}

static void signatures(void) {
  const eyas_model *model = model_describe();
  const eyas_function *f = &model->functions[MODEL_FUNCTION_LOOKUP];
  const eyas_spec *spec = &f->inputs[MODEL_LOOKUP_INPUT_X];
  EXPECT(model->function_count == 5 && model->state_count == 2);
  EXPECT(!strcmp(f->name, "lookup") && f->input_count == MODEL_LOOKUP_INPUT_COUNT);
  EXPECT(!strcmp(spec->name, "x") && !strcmp(spec->type_text, "float32[n, 4]"));
  EXPECT(spec->dtype == EYAS_FLOAT32 && spec->element_bytes == 4 && !spec->default_value);
  EXPECT(spec->rank == 2 && spec->shape[0] == -1 && spec->shape[1] == 4);
  EXPECT(f->output_count == 2 && f->outputs[MODEL_LOOKUP_OUTPUT_SAME].dtype == EYAS_INT32);
  EXPECT(FLOATS(*f->inputs[MODEL_LOOKUP_INPUT_SCALE].default_value)[0] == 2);
  EXPECT(!strcmp(model->state[1].name, "cache") && !model->state[1].default_value);
}

static void defaults(void) {
  float scale = 3;
  EXPECT(model_call(c, MODEL_FUNCTION_LOOKUP, in, 2, out, 2) == EYAS_OK);
  EXPECT(FLOATS(out[0])[4] == 100 + 2 * 36);
  EXPECT(lookup() == EYAS_OK && FLOATS(out[0])[4] == 100 + 2 * 36);
  in[2] = (eyas_tensor){&scale, sizeof scale, EYAS_FLOAT32, 0, NULL};
  EXPECT(lookup() == EYAS_OK && FLOATS(out[0])[4] == 100 + 3 * 36);
}

static void results_as_inputs(void) {
  for (int i = 1; i <= 5; i++) {
    EXPECT(model_call(c, MODEL_FUNCTION_LOOKUP, in, 2, in, 2) == EYAS_OK);
    EXPECT(in[0].size_bytes == sizeof x && in[0].shape[0] == 3 && FLOATS(in[0])[0] == 8 * i);
    REFUSED(model_call(c, 5, in, 2, in, 2), "there is no function 5: the library has 5");
  }
}

static void empty_tensors(void) {
  x_shape[0] = ids_shape[0] = 0;
  in[0].data = in[1].data = NULL;
  EXPECT(lookup() == EYAS_OK && out[0].size_bytes == 0 && out[0].shape[1] == 4);
}

static void bad_inputs(void) {
  eyas_tensor good = in[0];
  REFUSED(model_call(c, -1, in, 2, out, 2), "there is no function -1: the library has 5");
  REFUSED(model_call(c, 0, in, 4, out, 2), "the input count of 'lookup' is 3, not 4");
  REFUSED(model_call(c, 0, in, 2, out, 1), "the output count of 'lookup' is 2, not 1");
  REFUSED(model_call(c, 0, in, 1, out, 2), "missing input 'ids': int32[n]");
  REFUSED(model_call(c, 0, NULL, 2, out, 2), "the arrays of inputs and outputs must not be NULL");
#define WITH(change, text) in[0].change; REFUSED(lookup(), text); in[0] = good
  WITH(dtype = EYAS_FLOAT64, "input 'x' must be float32[n, 4], not float64");
  WITH(dtype = (eyas_dtype)-7, "input 'x' must be float32[n, 4], not an unknown type");
  WITH(rank = 1, "input 'x' must be float32[n, 4], not of rank 1");
  WITH(shape = NULL, "the shape of input 'x' is NULL");
  WITH(shape = ((int64_t[]){4, 3}), "input 'x' must be float32[n, 4], not float32[4, 3]");
  WITH(shape = ((int64_t[]){-1, 4}), "input 'x' must be float32[n, 4], not float32[-1, 4]");
  WITH(size_bytes = 47, "input 'x' has 47 bytes, but its shape needs 48");
  WITH(data = NULL, "the data of input 'x' is NULL");
  WITH(data = (char *)x + 2, "input 'x' must be aligned to 4 bytes");
  x_shape[0] = INT64_C(1) << 62;
  FAILS(lookup(), EYAS_SIZE_OVERFLOW, "the size of input 'x' overflows 64 bits");
  x_shape[0] = 3;
  FAILS(lookup(), EYAS_OK, "");
}

static void failed_checks(void) {
  ids[1] = 12;
  EXPECT(lookup() == EYAS_CHECK_FAILED);
  puts(model_message(c));
  ids_shape[0] = 2;
  EXPECT(lookup() == EYAS_CHECK_FAILED);
  puts(model_message(c));
}

static void buffers(void) {
  float sum[13] = {0};
  eyas_buffer given[2] = {{sum, sizeof sum}, {NULL, 0}};
  EXPECT(lookup_into(given) == EYAS_OK && out[0].data == sum && out[0].size_bytes == 48);
  EXPECT(sum[11] == 2 * 39 && sum[12] == 0 && ((int32_t *)out[1].data)[1] == 9);
  given[0].capacity_bytes = 47;
  FAILS(lookup_into(given), EYAS_BUFFER_TOO_SMALL,
        "output 'sum' needs 48 bytes, but its buffer has 47");
  EXPECT(!out[0].data && out[0].size_bytes == 48 && out[0].shape[0] == 3);
  given[0].capacity_bytes = 48;
  given[1] = (eyas_buffer){sum + 10, 12};
  REFUSED(lookup_into(given), "the buffer for output 'same' overlaps another output");
  given[1].data = x[2];
  REFUSED(lookup_into(given), "the buffer for output 'same' overlaps an input");
  given[1].data = (char *)sum + 1;
  REFUSED(lookup_into(given), "the buffer for output 'same' must be aligned to 4 bytes");
}

static eyas_status with_count(model_context *context, int function, int64_t n, eyas_tensor *y) {
  eyas_tensor count = {&n, sizeof n, EYAS_INT64, 0, NULL};
  return model_call(context, function, &count, 1, y, 1);
}

static void expect_range(model_context *context, int64_t n) {
  eyas_tensor y;
  EXPECT(with_count(context, MODEL_FUNCTION_RANGE, n, &y) == EYAS_OK && y.shape[0] == n);
  for (int64_t i = 0; i < n; i++) EXPECT(((int64_t *)y.data)[i] == i);
}

static void sizes_from_data(void) {
  expect_range(c, 3), expect_range(c, 0), expect_range(c, 700000), expect_range(c, 5);
  FAILS(with_count(c, MODEL_FUNCTION_RANGE, INT64_C(1) << 47, out), EYAS_OUT_OF_MEMORY,
        "cannot allocate 1125899906842624 bytes");
  expect_range(c, 9), expect_range(c, 9);
}

static long resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

static void a_huge_call(void) {
  expect_range(c, 40 << 20);
  EXPECT(resident_bytes() > 300 << 20);
  expect_range(c, 1), expect_range(c, 1);
  EXPECT(resident_bytes() < 50 << 20);
}

static void state(void) {
  model_context *other;
  eyas_tensor row = {x[1], sizeof x[1], EYAS_FLOAT32, 1, x_shape + 1}, total, cache;
  EXPECT(model_context_create(&other, 1) == EYAS_OK);
  EXPECT(model_get_state(c, "total", &total) == EYAS_OK && FLOATS(total)[3] == 3);
  EXPECT(model_get_state(c, "cache", &cache) == EYAS_OK && cache.size_bytes == 1 << 28);
  EXPECT(cache.rank == 2 && cache.shape[1] == 4 && (uintptr_t)cache.data % 64 == 0);
  for (int i = 1; i < 4; i++) {
    EXPECT(model_call(c, MODEL_FUNCTION_ADD, &row, 1, out, 1) == EYAS_OK);
    EXPECT(FLOATS(out[0])[0] == 100 * i && FLOATS(total)[0] == 100 * i);
  }
  EXPECT(model_call(other, MODEL_FUNCTION_ADD, &row, 1, out, 1) == EYAS_OK);
  EXPECT(FLOATS(out[0])[0] == 100);
  EXPECT(model_call(c, MODEL_FUNCTION_REMEMBER, NULL, 0, out, 1) == EYAS_OK);
  EXPECT(FLOATS(cache)[0] == 300);
  EXPECT(model_reset_state(c) == EYAS_OK);
  EXPECT(FLOATS(total)[0] == 0 && FLOATS(total)[3] == 3 && FLOATS(cache)[0] == 0);
  EXPECT(resident_bytes() < 50 << 20);
  REFUSED(model_get_state(c, "%s", &total), "there is no state called '%s'");
  REFUSED(model_get_state(c, NULL, &total), "the name and the tensor must not be NULL");
  REFUSED(model_call(c, MODEL_FUNCTION_ADD, &total, 1, out, 1),
          "input 'x' overlaps the state; pass a copy");
  model_context_destroy(other);
}

static void *spin(void *status) {
  do *(eyas_status *)status = with_count(c, MODEL_FUNCTION_SPIN, INT64_C(1) << 47, out);
  while (*(eyas_status *)status == EYAS_BUSY);
  return NULL;
}

static void cancelling(void) {
  pthread_t thread;
  eyas_status status;
  eyas_tensor total;
  pthread_create(&thread, NULL, spin, &status);
  while (model_get_state(c, "total", &total) != EYAS_BUSY) usleep(1000);
  usleep(20000);
  model_cancel_calls(c);
  pthread_join(thread, NULL);
  EXPECT(status == EYAS_CANCELLED);
  FAILS(lookup(), EYAS_CANCELLED, "the call was cancelled");
  model_resume_calls(c);
  EXPECT(with_count(c, MODEL_FUNCTION_SPIN, 7, out) == EYAS_OK && *(int64_t *)out[0].data == 14);
}

static void *serve(void *rounds) {
  model_context *context;
  EXPECT(model_context_create(&context, 3) == EYAS_OK);
  for (int i = 0; i != *(int *)rounds; i++) expect_range(context, 200000 + i % 50 * 77);
  model_context_destroy(context);
  return NULL;
}

static void many_threads(void) {
  pthread_t threads[4];
  int rounds = 40;
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, serve, &rounds);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

/* The process then exits while that thread is calling. */
static void forking(void) {
  static int endless = -1;
  pthread_t thread;
  pthread_create(&thread, NULL, serve, &endless);
  for (int i = 0, status; i < 8; i++) {
    expect_range(c, 200000);
    pid_t child = fork();
    if (!child) {
      expect_range(c, 300000);
      EXPECT(threads_in_process() == 3);
      exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
}

static void contexts(void) {
  cpu_set_t one;
  EXPECT(model_thread_count(c) == 3);
  model_context_destroy(c);
  REFUSED(model_context_create(&c, 257),
          "threads must be from 1 to 256, or 0 for the default, not 257");
  EXPECT(lookup() == EYAS_INVALID_ARGUMENT && strstr(model_message(c), "257"));
  model_context_destroy(c);
  c = NULL;
  REFUSED(lookup(), "there is no context");
  REFUSED(model_context_create(NULL, 1), "there is no context");
  model_cancel_calls(c), model_context_destroy(c);
  EXPECT(model_context_create(&c, 0) == EYAS_OK);
  printf("%d\n", model_thread_count(c));
  model_context_destroy(c);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
  EXPECT(model_context_create(&c, 0) == EYAS_OK && model_thread_count(c) == 1);
}

int main(int argc, char **argv) {
  int ran = 0;
  EXPECT(argc == 2 && model_context_create(&c, 3) == EYAS_OK);
#define OFFER(name) if (!strcmp(argv[1], #name)) name(), ran++
  OFFER(signatures); OFFER(defaults); OFFER(results_as_inputs); OFFER(empty_tensors);
  OFFER(bad_inputs); OFFER(failed_checks); OFFER(buffers); OFFER(sizes_from_data);
  OFFER(a_huge_call); OFFER(state); OFFER(cancelling); OFFER(many_threads); OFFER(forking);
  OFFER(contexts);
  model_context_destroy(c);
  return !ran;
}
