// Devices and contexts.
#include <cstdio>
#include <cstdlib>

#include "driver.h"

static thread_local std::vector<Handle> context_stack;

Handle current_handle() { return context_stack.empty() ? 0 : context_stack.back(); }

// A few, so that small arrays fill the device, unless a real one's schedules are wanted.
static int multiprocessors() {
    const char *count = std::getenv("HALGO_TEST_MULTIPROCESSORS");
    return count ? std::atoi(count) : 4;
}

// The real driver answers these questions with an error too, so asking is no misuse.
static Context &live_context(Handle handle) {
    auto found = state().contexts.find(handle);
    if (found == state().contexts.end()) throw Failure{INVALID_CONTEXT};
    if (found->second.destroyed) throw Failure{CONTEXT_IS_DESTROYED};
    return found->second;
}

Context &current_context() {
    if (!current_handle()) misuse(INVALID_CONTEXT, "no context is current");
    Context &context = live_context(current_handle());
    if (context.fault) throw Failure{context.fault};
    return context;
}

void check_device(int device) {
    if (device < 0 || device >= DEVICE_COUNT) throw Failure{INVALID_DEVICE};
}

static Context &new_context(int device) {
    check_device(device);
    Handle handle = new_handle();
    Context &context = state().contexts[handle] = Context{handle, device};
    context.legacy = new_stream(context, true, true);
    return context;
}

static void destroy(Context &context) {
    drain(context);
    destroy_streams(context);
    destroy_memory(context);
    destroy_modules(context);
    context.destroyed = true;
}

static Context *primary_context(int device) {
    check_device(device);
    for (auto &[handle, context] : state().contexts) {
        if (context.primary && context.device == device && !context.destroyed) return &context;
    }
    return nullptr;
}

static int device_attribute(int attribute, int device) {
    switch (attribute) {
    case 1: case 2: case 3: return MAX_THREADS;  // a block's threads, width and height
    case 4: return 64;                           // MAX_BLOCK_DIM_Z
    case 5: return INT32_MAX;                    // MAX_GRID_DIM_X
    case 6: case 7: return 65535;                // MAX_GRID_DIM_Y and Z
    case 8: return MAX_SHARED_DEFAULT;
    case 10: return WARP_SIZE;
    case 12: case 82: return 65536;              // registers of a block and of a multiprocessor
    case 13: return 1000000;                     // CLOCK_RATE, in kHz
    case 16: return multiprocessors();           // MULTIPROCESSOR_COUNT
    case 36: return 2000000;                     // MEMORY_CLOCK_RATE
    case 37: return 256;                         // GLOBAL_MEMORY_BUS_WIDTH
    case 38: return 1 << 20;                     // L2_CACHE_SIZE
    case 39: return 2048;                        // MAX_THREADS_PER_MULTIPROCESSOR
    case 41: case 83: case 89: case 115: return 1;  // unified addresses, managed memory, its concurrent use, pools
    case 75: return ARCHITECTURES[device] / 10;
    case 76: return ARCHITECTURES[device] % 10;
    case 81: return MAX_SHARED_OPT_IN[device] + 1024;  // of a multiprocessor
    case 97: return MAX_SHARED_OPT_IN[device];
    default: misuse(INVALID_VALUE, "the stand-in lacks device attribute " + std::to_string(attribute));
    }
}

EXPORT int cuDeviceGetCount(int *count) { CALL(0, { *count = DEVICE_COUNT; }); }

EXPORT int cuDeviceGet(int *device, int ordinal) {
    CALL(0, {
        check_device(ordinal);
        *device = ordinal;
    });
}

EXPORT int cuDeviceGetName(char *name, int size, int device) {
    CALL(0, {
        check_device(device);
        snprintf(name, size, "Stand-in device %d", device);
    });
}

EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    CALL(0, {
        check_device(device);
        *bytes = DEVICE_BYTES;
    });
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    CALL(0, {
        check_device(device);
        *value = device_attribute(attribute, device);
    });
}

EXPORT int cuDevicePrimaryCtxRetain(Handle *handle, int device) {
    CALL(0, {
        Context *context = primary_context(device);
        if (!context) context = &new_context(device);
        context->primary = true;
        context->retains++;
        *handle = context->handle;
    });
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
    RELEASING_CALL(0, {
        Context *context = primary_context(device);
        if (!context) misuse(INVALID_CONTEXT, "the primary context is not retained");
        if (--context->retains == 0) destroy(*context);
    });
}

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    CALL(0, {
        *flags = 0;
        *active = primary_context(device) != nullptr;
    });
}

EXPORT int cuCtxCreate_v2(Handle *handle, unsigned, int device) {
    CALL(0, { context_stack.push_back(*handle = new_context(device).handle); });
}

EXPORT int cuCtxDestroy_v2(Handle handle) {
    RELEASING_CALL(0, {
        Context &context = live_context(handle);
        if (context.primary) misuse(INVALID_CONTEXT, "a primary context is released, not destroyed");
        destroy(context);
        if (current_handle() == handle) context_stack.pop_back();
    });
}

EXPORT int cuCtxPushCurrent_v2(Handle handle) { CALL(0, { context_stack.push_back(live_context(handle).handle); }); }

EXPORT int cuCtxPopCurrent_v2(Handle *handle) {
    RELEASING_CALL(0, {
        if (context_stack.empty()) misuse(INVALID_CONTEXT, "no context is current");
        if (handle) *handle = context_stack.back();
        context_stack.pop_back();
    });
}

EXPORT int cuCtxSetCurrent(Handle handle) {
    RELEASING_CALL(0, {
        if (handle) live_context(handle);
        if (!context_stack.empty()) context_stack.pop_back();
        if (handle) context_stack.push_back(handle);
    });
}

EXPORT int cuCtxGetCurrent(Handle *handle) { CALL(0, { *handle = current_handle(); }); }

EXPORT int cuCtxGetDevice(int *device) { CALL(0, { *device = live_context(current_handle()).device; }); }

EXPORT int cuCtxGetId(Handle handle, uint64_t *id) {
    CALL(0, { *id = live_context(handle ? handle : current_handle()).handle / 16; });
}

EXPORT int cuCtxSynchronize() {
    CALL(0, {
        Context &context = current_context();
        for (auto &[handle, stream] : state().streams) {
            if (stream->context == &context) wait_for(*stream);
        }
    });
}
