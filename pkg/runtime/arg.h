/* What C code needs to call a pipeline through Go with no conversion. arg.go explains the fields. */
#ifndef HALGO_ARG_H
#define HALGO_ARG_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int64_t min, extent, stride;
} halgo_dim;

enum {
  HALGO_ARRAY = 1,
  HALGO_READ_ONLY = 2,
  HALGO_ON_DEVICE = 4,
  HALGO_MANAGED = 8,
  HALGO_HAS_STREAM = 16,
  HALGO_REJOIN = 32,
  HALGO_UNALLOCATED = 64,
  HALGO_CURRENT_STREAM = 128,
};

typedef struct {
  uint64_t data;
  const halgo_dim *dims;
  uintptr_t stream;
  int32_t rank, device;
  uint8_t code, bits;
  uint16_t flags;
} halgo_arg;

#endif
