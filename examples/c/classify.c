/* Reads one handwritten digit with libdigits.so, compiled from ../digits/digits.onnx. */
#include <stdio.h>

#include "libdigits.h"

int main(void) {
  float image[8][8] = {
      { 0,  0,  6, 14, 16, 16,  2,  0},
      { 0,  5, 16, 13, 11, 16,  0,  0},
      { 0,  0,  7,  2, 15, 12,  0,  0},
      { 0,  0,  0,  7, 16, 13,  1,  0},
      { 0,  0,  0,  0,  6, 15, 10,  0},
      { 0,  0,  0,  0,  0, 15,  9,  0},
      { 0,  0,  3, 11,  8, 16,  6,  0},
      { 0,  0,  7, 16, 16,  8,  0,  0},
  };
  int64_t shape[] = {1, 8, 8};
  eyas_tensor input = {image, sizeof image, EYAS_FLOAT32, 3, shape}, output;

  digits_context *context;
  eyas_status status = digits_context_create(&context, 0);
  if (status == EYAS_OK) status = digits_call(context, DIGITS_FUNCTION_MAIN, &input, 1, &output, 1);

  if (status == EYAS_OK) {
    const float *probabilities = output.data;
    int best = 0;
    for (int digit = 1; digit < output.shape[1]; digit++)
      if (probabilities[digit] > probabilities[best]) best = digit;
    printf("%d (%.0f%%)\n", best, 100 * probabilities[best]);
  } else {
    fprintf(stderr, "%s\n", digits_message(context));
  }
  digits_context_destroy(context);
  return status != EYAS_OK;
}
