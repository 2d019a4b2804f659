// The part of DLPack's ABI (version 1.3, https://dmlc.github.io/dlpack) that halgo uses.
#ifndef HALGO_DLPACK_H
#define HALGO_DLPACK_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_MINOR = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_PINNED = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_HANDLE = 3, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1, DL_COPIED = 2 };

typedef struct {
    uint32_t major, minor;
} DLPackVersion;

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides;  // in elements; NULL means row-major
    uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
    DLTensor tensor;
    void *manager;
    void (*deleter)(struct DLManagedTensor *);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
    DLPackVersion version;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *);
    uint64_t flags;
    DLTensor tensor;
} DLManagedTensorVersioned;

// What a type's __dlpack_c_exchange_api__ points to. Its functions need the GIL and raise Python exceptions.
typedef struct {
    DLPackVersion version;
    void *older_api, *allocate, *export_managed, *import_managed;
    int (*borrow)(void *object, DLTensor *tensor);  // may be NULL
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} DLPackExchangeAPI;

#endif
