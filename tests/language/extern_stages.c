// Extern stages for test_extern.py, written against Halide's buffer layout.
#include <stdint.h>

typedef struct {
  int32_t min, extent, stride;
  uint32_t flags;
} dimension;
typedef struct {
  uint64_t device;
  void *device_interface;
  void *host;
  uint64_t flags;
  struct {
    uint8_t code, bits;
    uint16_t lanes;
  } type;
  int32_t dimensions;
  dimension *dim;
  void *padding;
} buffer;

#define AT(b, x, y) \
  ((int32_t *)b->host)[(x - b->dim[0].min) * b->dim[0].stride + (y - b->dim[1].min) * b->dim[1].stride]
#define EACH(i, d) for (int i = d.min; i < d.min + d.extent; i++)

// out(x, y) = in(x - reach, y) + in(x + reach, y)
int add_neighbours(buffer *in, int reach, buffer *out) {
  if (in->type.code != 0 || in->type.bits != 32 || in->type.lanes != 1 || in->dimensions != 2) return -1;
  if (!in->host) {
    in->dim[0] = (dimension){.min = out->dim[0].min - reach, .extent = out->dim[0].extent + 2 * reach};
    in->dim[1] = out->dim[1];
    return reach < 0 ? 7 : 0;
  }
  EACH(y, out->dim[1]) EACH(x, out->dim[0]) AT(out, x, y) = AT(in, x - reach, y) + AT(in, x + reach, y);
  return reach == 0 ? 9 : 0;
}

// Fills whole blocks of 8 columns, and two outputs.
int coordinates(buffer *xs, buffer *ys) {
  if (!xs->host) {
    xs->dim[0].extent = ys->dim[0].extent = (xs->dim[0].extent + 7) / 8 * 8;
    return 0;
  }
  EACH(y, xs->dim[1]) EACH(x, xs->dim[0]) AT(xs, x, y) = x, AT(ys, x, y) = y;
  return xs->dim[0].extent % 8;
}

// Has more integers and more floats than there are registers.
int list_arguments(int8_t a, float b, uint16_t c, double d, int64_t e, float f, int g, float h, int i, float j, int k,
                   float l, int m, float n, int o, float p, int q, float r, double s, buffer *out) {
  double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s};
  if (out->host) EACH(x, out->dim[0])((double *)out->host)[x] = all[x];
  return 0;
}
