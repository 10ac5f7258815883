/* Runs the first function of any model that was compiled to libmodel.so or libmodel.o.
 *
 *   run 2x8x8=images.bin probabilities.bin
 *
 * The arguments are SHAPE=FILE for each input (=FILE for a scalar), then a file for each output.
 * A file holds the raw elements, as NumPy's `tofile` writes them.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libmodel.h"

static void die(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(1);
}

static void *allocate(size_t count, size_t size_bytes) {
  void *memory = calloc(count ? count : 1, size_bytes);
  if (!memory) die("run", "out of memory");
  return memory;
}

static eyas_tensor read_input(const char *argument, eyas_dtype dtype) {
  int64_t *shape = allocate(strlen(argument), sizeof *shape);
  int rank = 0;
  const char *text = argument;
  while (*text != '=') {
    char *end;
    shape[rank++] = strtoll(text, &end, 10);
    if (end == text) die(argument, "expected SHAPE=FILE, such as 1x128=ids.bin");
    text = *end == 'x' ? end + 1 : end;
  }

  const char *path = text + 1;
  FILE *file = fopen(path, "rb");
  long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (length < 0) die(path, "cannot read it");
  size_t size_bytes = (size_t)length;
  void *data = allocate(size_bytes, 1);
  rewind(file);
  if (fread(data, 1, size_bytes, file) != size_bytes) die(path, "cannot read it");
  fclose(file);
  return (eyas_tensor){data, size_bytes, dtype, rank, shape};
}

static void write_output(const char *path, const char *name, const eyas_tensor *tensor) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(tensor->data, 1, tensor->size_bytes, file) != tensor->size_bytes ||
      fclose(file) != 0)
    die(path, "cannot write it");
  printf("%s: [", name);
  for (int axis = 0; axis < tensor->rank; axis++)
    printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  printf("]\n");
}

int main(int argc, char **argv) {
  const eyas_function *function = &model_describe()->functions[0];
  int input_count = function->input_count, output_count = function->output_count;
  if (argc != 1 + input_count + output_count) {
    fprintf(stderr, "give SHAPE=FILE for each input, then a FILE for each output:\n");
    for (int i = 0; i < input_count + output_count; i++) {
      const eyas_spec *spec =
          i < input_count ? &function->inputs[i] : &function->outputs[i - input_count];
      fprintf(stderr, "  %s: %s\n", spec->name, spec->type_text);
    }
    return 2;
  }

  eyas_tensor *inputs = allocate((size_t)(input_count + output_count), sizeof *inputs);
  eyas_tensor *outputs = inputs + input_count;
  for (int i = 0; i < input_count; i++)
    inputs[i] = read_input(argv[1 + i], function->inputs[i].dtype);

  model_context *context;
  eyas_status status = model_context_create(&context, 0);
  if (status == EYAS_OK)
    status = model_call(context, 0, inputs, input_count, outputs, output_count);
  if (status == EYAS_OK) {
    printf("target: %s\n", model_chosen_target(context));
    for (int i = 0; i < output_count; i++)
      write_output(argv[1 + input_count + i], function->outputs[i].name, &outputs[i]);
  } else {
    fprintf(stderr, "status %d: %s\n", (int)status, model_message(context));
  }

  model_context_destroy(context);
  for (int i = 0; i < input_count; i++) {
    free(inputs[i].data);
    free((void *)inputs[i].shape);
  }
  free(inputs);
  return status == EYAS_OK ? 0 : 1;
}
