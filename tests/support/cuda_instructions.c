// The instructions of PTX that kernels spell out. This is a part of cuda_threads.c.
// Each takes its operands in `words`, and leaves its results there. `options` come from its text.
#include <math.h>

#define INSTRUCTION(name) void gpu_##name(int32_t site, int64_t *words, const int32_t *options)
enum Type { F16, BF16, TF32 };

static float as_float(uint32_t bits) {
  float value;
  return memcpy(&value, &bits, sizeof value), value;
}

static uint32_t as_bits(float value) {
  uint32_t bits;
  return memcpy(&bits, &value, sizeof bits), bits;
}

static float decoded(uint32_t word, int part, enum Type type) {
  if (type == TF32) return as_float(word & ~0x1FFFu);
  uint32_t code = word >> 16 * part & 0xFFFF, sign = (code & 0x8000) << 16;
  if (type == BF16) return as_float(code << 16);
  if ((code & 0x7C00) == 0x7C00) return as_float(sign | 0xFF << 23 | (code & 0x3FF) << 13);
  return as_float(sign | (code & 0x7FFF) << 13) * 0x1p112f;
}

INSTRUCTION(nothing) {}

// A copy spoils its target at once, and arrives only when it is waited for.
INSTRUCTION(copy) {
  struct Thread *self = &threads[current];
  struct Copy *copy = &self->copies[(self->first_copy + self->copy_count++) % MOST_COPIES];
  *copy = (struct Copy){.target = in_shared(words[0] + options[0]), .group = self->groups};
  memcpy(copy->data, (char *)words[1], words[2]);
  memset(copy->target, 0xFF, VECTOR_BYTES);
  gpu_misaligned |= ((words[0] + options[0]) | words[1]) % VECTOR_BYTES;
}

INSTRUCTION(commit) { threads[current].groups++; }

INSTRUCTION(wait) {
  struct Thread *self = &threads[current];
  for (; self->copy_count; self->copy_count--) {
    struct Copy *copy = &self->copies[self->first_copy];
    if (copy->group >= self->groups - options[0]) break;
    memcpy(copy->target, copy->data, VECTOR_BYTES);
    self->first_copy = (self->first_copy + 1) % MOST_COPIES;
  }
}

INSTRUCTION(round) {
  if (!isnan(as_float(words[0]))) words[0] = (words[0] + 0x1000) & ~0x1FFF;
}

// The options: whether it is transposed, and a displacement.
INSTRUCTION(load_fragments) {
  gpu_misaligned |= (words[0] + options[1]) % VECTOR_BYTES;
  meet(site, words, 1);
  int line = current % WARP / 4, pair = current % 4 * 2;
  for (int matrix = 0; matrix < 4; matrix++) {
    words[matrix] = 0;
    for (int i = 0; i < 2; i++) {
      int64_t address = shown(matrix * 8 + (options[0] ? pair + i : line), 0) + options[1];
      words[matrix] |= (int64_t)((uint16_t *)in_shared(address))[options[0] ? line : pair + i] << 16 * i;
    }
  }
}

// The options: the type, and the words of the right fragment. The left one has twice as many.
INSTRUCTION(multiply) {
  int type = options[0], count = options[1];
  meet(site, words, 3 * count);
  for (int i = 0; i < 4; i++) {
    int row = current % WARP / 4, column = current % 4 * 2 + i % 2;
    float sum = as_float(words[3 * count + i]);
    for (int word = 0; word < count; word++)
      for (int lane = 0; lane < 4; lane++)
        for (int part = 0; part < (type == TF32 ? 1 : 2); part++)
          sum += decoded(shown(row * 4 + lane, 2 * word + i / 2), part, type) *
                 decoded(shown(column * 4 + lane, 2 * count + word), part, type);
    words[i] = as_bits(sum);
  }
}

static float described(int64_t descriptor, int position, int k, int transposed, enum Type type) {
  int start = (descriptor & 0x3FFF) << 4, strip = (descriptor >> 16 & 0x3FFF) << 4;
  int group = (descriptor >> 32 & 0x3FFF) << 4, line = transposed ? k : position;
  int along = transposed ? position : k;
  int address = start + along / 64 * strip + line / 8 * group + line % 8 * 128 + along % 64 * 2;
  return decoded(*(uint16_t *)in_shared(address ^ (address >> 7 & 7) << 4), 0, type);
}

// The options: the columns, the type, and whether the right operand is transposed. Unlike the real
// one, it has read its operands when it returns.
INSTRUCTION(multiply_as_warpgroup) {
  int64_t lhs = words[0], rhs = words[1];
  for (int i = 0; i < options[0] / 2; i++) {
    int row = current / WARP % 4 * 16 + current % WARP / 4 + i / 2 % 2 * 8;
    int column = i / 4 * 8 + current % 4 * 2 + i % 2;
    float sum = as_float(words[2 + i]);
    for (int k = 0; k < 16; k++)
      sum += described(lhs, row, k, 0, options[1]) * described(rhs, column, k, options[2], options[1]);
    words[i] = as_bits(sum);
  }
}
