/* Loads the library of test_calls.py, uses its threads, and unloads it, again and again. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"
#include "libmodel.h"

#define FIND(name) (__extension__(__typeof__(name) *) dlsym(library, #name))

int main(int argc, char **argv) {
  int64_t n = 200000;
  eyas_tensor count = {&n, sizeof n, EYAS_INT64, 0, NULL}, range;
  for (int i = 0; i < 30; i++) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    model_context *context;
    EXPECT(library);
    if (i % 5) {
      EXPECT(FIND(model_context_create)(&context, 4) == EYAS_OK);
      EXPECT(FIND(model_call)(context, MODEL_FUNCTION_RANGE, &count, 1, &range, 1) == EYAS_OK);
      EXPECT(((int64_t *)range.data)[n - 1] == n - 1 && threads_in_process() >= 4);
      if (i % 2) usleep(5000); /* The threads are then asleep, and otherwise spinning. */
      if (i % 3) FIND(model_context_destroy)(context);
    }
    EXPECT(dlclose(library) == 0 && !dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD));
    /* A joined thread takes a moment to leave the list. */
    for (int waits = 0; threads_in_process() > 1; waits++, usleep(1000)) EXPECT(waits < 10000);
  }
  int status;
  pid_t child = fork(); /* No handler of an unloaded library may run. */
  if (!child) _exit(0);
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  return 0;
}
