// Allocation and copies. Device memory is host memory that the driver keeps a list of.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "driver.h"

constexpr size_t ALLOCATION_ALIGNMENT = 256;
constexpr size_t MAX_POISONED_BYTES = 64 << 20;
constexpr int MEMORY_TYPE_HOST = 1, MEMORY_TYPE_DEVICE = 2;

static auto &pool_devices = *new std::map<Handle, int>;

size_t live_pools() { return pool_devices.size(); }

static void *pointer(Address address) { return reinterpret_cast<void *>(address); }

static void poison(Allocation &memory) { memset(pointer(memory.base), POISON, std::min(memory.size, MAX_POISONED_BYTES)); }

Allocation *allocation_at(Address address) {
    auto after = state().allocations.upper_bound(address);
    if (after == state().allocations.begin()) return nullptr;
    Allocation &memory = *std::prev(after)->second;
    return address - memory.base < memory.size ? &memory : nullptr;
}

static size_t used_bytes(int device) {
    size_t used = 0;
    for (auto &[base, memory] : state().allocations) used += memory->device == device && !memory->freed ? memory->size : 0;
    return used;
}

static void count_as_scratch(Allocation &added) {
    added.counted = true;
    uint64_t held = 0;
    for (auto &[base, memory] : state().allocations) held += memory->counted && !memory->freed ? memory->size : 0;
    state().costs.scratch = std::max(state().costs.scratch, held);
}

static std::shared_ptr<Allocation> allocate(size_t size, MemoryKind kind, int device, Context *context) {
    if (size == 0) misuse(INVALID_VALUE, "the size is 0");
    if (size > DEVICE_BYTES - used_bytes(device)) throw Failure{OUT_OF_MEMORY};
    void *block;  // with a gap behind it, so that running off the end never lands in another allocation
    if (posix_memalign(&block, ALLOCATION_ALIGNMENT, size + ALLOCATION_ALIGNMENT) != 0) throw Failure{OUT_OF_MEMORY};
    auto memory = std::make_shared<Allocation>(Allocation{reinterpret_cast<Address>(block), size, kind, device, context});
    poison(*memory);
    state().allocations[memory->base] = memory;
    if (!unobserved) count_as_scratch(*memory);
    return memory;
}

static Address allocate_now(size_t size, MemoryKind kind) {
    Context &context = current_context();
    refuse_in_global_capture();
    return allocate(size, kind, context.device, &context)->base;
}

static Address allocate_in_order(size_t size, const std::shared_ptr<Stream> &stream, int device) {
    if (!stream->capture) refuse_in_global_capture();
    auto memory = allocate(size, stream->capture ? MemoryKind::Graph : MemoryKind::Pooled, device, nullptr);
    memory->usable = false;
    submit(stream, [memory] {
        poison(*memory);
        memory->usable = true;
    });
    return memory->base;
}

static void discard(Address base) {
    state().allocations.erase(base);
    free(pointer(base));
}

static std::shared_ptr<Allocation> allocation_to_free(Address address) {
    auto found = state().allocations.find(address);
    if (found == state().allocations.end() || found->second->freed) misuse(INVALID_VALUE, "not a live allocation");
    return found->second;
}

static void free_now(Address address, bool pinned) {
    current_context();
    refuse_in_global_capture();
    auto memory = allocation_to_free(address);
    if ((memory->kind == MemoryKind::Pinned) != pinned) misuse(INVALID_VALUE, "the wrong call for this kind of memory");
    if (memory->context) drain(*memory->context);  // nothing waits for the users of pooled memory
    memory->freed = true;
    if (memory->usable) discard(address);
}

void destroy_memory(Context &context) {
    for (auto [base, memory] : std::map(state().allocations)) {
        if (memory->context == &context && !memory->freed) discard(base);
    }
}

static void check_range(Address address, size_t size) {
    Allocation *memory = allocation_at(address);
    if (size > 0 && (!memory || memory->freed || size > memory->base + memory->size - address)) {
        misuse(INVALID_VALUE, "the range is not inside a live allocation");
    }
}

// Queues work on memory that must still be there when the stream gets to it.
static void submit_on(const std::shared_ptr<Stream> &stream, std::vector<Address> addresses, size_t size, Work work) {
    for (Address address : addresses) check_range(address, size);
    if (size == 0) return;
    submit(stream, [=] {
        for (Address address : addresses) {
            Allocation *memory = allocation_at(address);
            if (!memory || !memory->usable) return report("a copy runs outside its memory's lifetime");
        }
        work();
    });
}

// As in the real driver, pageable memory is read or written before the call returns.
static void copy(Address to, Address from, size_t size, const std::shared_ptr<Stream> &stream) {
    if (allocation_at(to) && allocation_at(from)) {
        submit_on(stream, {to, from}, size, [=] { memmove(pointer(to), pointer(from), size); });
    } else if (stream->capture) {
        misuse(CAPTURE_UNSUPPORTED, "a graph would keep the address of pageable memory");
    } else if (allocation_at(from)) {
        submit_on(stream, {from}, size, [=] { memcpy(pointer(to), pointer(from), size); });
        wait_for(*stream);
    } else {
        check_range(to, size);
        std::string staged(static_cast<const char *>(pointer(from)), size);
        submit_on(stream, {to}, size, [=] { memcpy(pointer(to), staged.data(), size); });
    }
}

EXPORT int cuMemAlloc_v2(Address *address, size_t size) { CALL(0, { *address = allocate_now(size, MemoryKind::Device); }); }

EXPORT int cuMemAllocManaged(Address *address, size_t size, unsigned flags) {
    CALL(0, {
        if (flags != 1 && flags != 2) misuse(INVALID_VALUE, "the flags must be ATTACH_GLOBAL or ATTACH_HOST");
        *address = allocate_now(size, MemoryKind::Managed);
    });
}

EXPORT int cuMemHostAlloc(Address *address, size_t size, unsigned) {
    CALL(0, { *address = allocate_now(size, MemoryKind::Pinned); });
}

EXPORT int cuMemHostGetDevicePointer_v2(Address *on_device, Address on_host, unsigned) {
    CALL(0, { check_range(*on_device = on_host, 1); });
}

EXPORT int cuMemFree_v2(Address address) { RELEASING_CALL(0, { free_now(address, false); }); }

EXPORT int cuMemFreeHost(Address address) { RELEASING_CALL(0, { free_now(address, true); }); }

EXPORT int cuMemGetInfo_v2(size_t *available, size_t *total) {
    CALL(0, { *available = (*total = DEVICE_BYTES) - used_bytes(current_context().device); });
}

struct PoolProperties {
    int allocation_type, handle_types, location_type, device;
};

EXPORT int cuMemPoolCreate(Handle *pool, const PoolProperties *properties) {
    CALL(0, {
        refuse_in_global_capture();
        if (properties->allocation_type != 1 || properties->location_type != 1) {
            misuse(INVALID_VALUE, "a pool must hold pinned memory on a device");
        }
        check_device(properties->device);
        pool_devices[*pool = new_handle()] = properties->device;
    });
}

EXPORT int cuMemPoolDestroy(Handle pool) {
    RELEASING_CALL(0, {
        find_handle(pool_devices, pool, "pool");
        pool_devices.erase(pool);
    });
}

EXPORT int cuMemPoolSetAttribute(Handle pool, int, void *) { CALL(0, { find_handle(pool_devices, pool, "pool"); }); }

EXPORT int cuMemPoolTrimTo(Handle pool, size_t) { CALL(0, { find_handle(pool_devices, pool, "pool"); }); }

EXPORT int cuMemAllocAsync(Address *address, size_t size, Handle stream) {
    CALL(stream, { *address = allocate_in_order(size, own_stream(stream), current_context().device); });
}

EXPORT int cuMemAllocFromPoolAsync(Address *address, size_t size, Handle pool, Handle stream) {
    CALL(stream, { *address = allocate_in_order(size, own_stream(stream), find_handle(pool_devices, pool, "pool")); });
}

EXPORT int cuMemFreeAsync(Address address, Handle handle) {
    RELEASING_CALL(handle, {
        auto stream = own_stream(handle);
        if (!stream->capture) refuse_in_global_capture();
        auto memory = allocation_to_free(address);
        bool in_graph = memory->kind == MemoryKind::Graph;
        if (stream->capture && !in_graph) misuse(INVALID_VALUE, "a graph can free only its own allocations");
        memory->freed = true;
        submit(stream, [=] {
            if (!memory->usable) return report("memory is freed on a stream that does not wait for its allocation");
            memory->usable = false;
            if (!in_graph) discard(address);
        });
    });
}

EXPORT int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, Handle stream) {
    CALL(stream, {
        check_range(to, size);
        check_range(from, size);
        copy(to, from, size, own_stream(stream));
    });
}

// One end of a CUDA_MEMCPY2D.
struct Rectangle {
    size_t x, y;
    int memory_type;
    Address host, device;
    Handle array;
    size_t pitch;

    Address row(size_t index, size_t width) const {
        if (pitch < width || pitch > INT32_MAX) misuse(INVALID_VALUE, "a pitch is out of range");
        Address start = (memory_type == MEMORY_TYPE_HOST ? host : device) + (y + index) * pitch + x;
        if (memory_type == MEMORY_TYPE_DEVICE) check_range(start, width);
        return start;
    }
};

struct Copy2D {
    Rectangle from, to;
    size_t width, height;
};

EXPORT int cuMemcpy2DAsync_v2(const Copy2D *request, Handle stream) {
    CALL(stream, {
        auto [from, to, width, height] = *request;
        for (size_t y = 0; y < height; y++) copy(to.row(y, width), from.row(y, width), width, own_stream(stream));
    });
}

EXPORT int cuMemcpyHtoDAsync_v2(Address to, Address from, size_t size, Handle stream) {
    CALL(stream, {
        check_range(to, size);
        copy(to, from, size, own_stream(stream));
    });
}

EXPORT int cuMemcpyDtoHAsync_v2(Address to, Address from, size_t size, Handle stream) {
    CALL(stream, {
        check_range(from, size);
        copy(to, from, size, own_stream(stream));
    });
}

EXPORT int cuMemsetD8Async(Address to, unsigned char value, size_t size, Handle stream) {
    CALL(stream, { submit_on(own_stream(stream), {to}, size, [=] { memset(pointer(to), value, size); }); });
}

EXPORT int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, Address address) {
    CALL(0, {
        Allocation *memory = allocation_at(address);
        if (memory && memory->freed) memory = nullptr;
        for (unsigned i = 0; i < count; i++) {
            int *narrow = static_cast<int *>(values[i]);
            uint64_t *wide = static_cast<uint64_t *>(values[i]);
            switch (attributes[i]) {
            case 1: *wide = memory && memory->context ? memory->context->handle : 0; break;
            case 2: *narrow = !memory ? 0 : memory->kind == MemoryKind::Pinned ? MEMORY_TYPE_HOST : MEMORY_TYPE_DEVICE; break;
            case 8: *narrow = memory && memory->kind == MemoryKind::Managed; break;
            case 9: *narrow = memory ? memory->device : -2; break;
            case 11: *wide = memory ? memory->base : 0; break;
            case 12: *wide = memory ? memory->size : 0; break;
            default: misuse(INVALID_VALUE, "the stand-in lacks pointer attribute " + std::to_string(attributes[i]));
            }
        }
    });
}
