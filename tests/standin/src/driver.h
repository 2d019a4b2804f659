// The state of the stand-in driver, and what every entry point does first.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernel_abi.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

// The values of CUresult.
enum Result : int {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    CONTEXT_IS_DESTROYED = 709,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_ISOLATION = 905,
    CAPTURE_IMPLICIT = 906,
    UNKNOWN = 999,
};

// A handle is a number that is never reused, so a stale one is always recognized.
using Handle = uint64_t;
using Address = uint64_t;

constexpr int DEVICE_COUNT = 2;
constexpr int ARCHITECTURES[DEVICE_COUNT] = {90, 80};
constexpr int MAX_SHARED_OPT_IN[DEVICE_COUNT] = {232448, 166912};
constexpr int MAX_SHARED_DEFAULT = 49152;
constexpr int MAX_THREADS = 1024;
constexpr int WARP_SIZE = 32;
constexpr size_t DEVICE_BYTES = size_t{4} << 30;
constexpr unsigned char POISON = 0xFD;
constexpr Handle LEGACY_STREAM = 1, PER_THREAD_STREAM = 2;

struct Stream;
using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Context {
    Handle handle;
    int device;
    bool primary = false, destroyed = false;
    int retains = 0;
    Result fault = SUCCESS;  // sticks, once a kernel has faulted
    std::shared_ptr<Stream> legacy{};
};

// Work runs only when something waits for it, so a missing dependency gives a wrong result.
struct Stream {
    Handle handle;
    Context *context;
    bool blocking = true, implicit = false;
    std::deque<Work> queue{};
    uint64_t submitted = 0, started = 0;
    std::shared_ptr<Graph> capture{};
    bool capture_is_global = false, capture_is_broken = false;
};

enum class MemoryKind { Device, Pooled, Graph, Managed, Pinned };

struct Allocation {
    Address base;
    size_t size;
    MemoryKind kind;
    int device;
    Context *context;     // null for memory that outlives contexts
    bool freed = false;   // by the caller; a stream may not have got there yet
    bool usable = true;   // in stream order
    bool counted = false; // as scratch
};

struct Failure {
    Result code;
};

// What calls have cost since a test last asked. A step is a shuffle, or an access to global or shared memory.
struct Costs {
    uint64_t work = 0;     // the steps of all threads
    uint64_t chain = 0;    // the most steps that had to follow each other, summed over kernels
    uint64_t scratch = 0;  // the most bytes that were allocated at once
};

struct State {
    std::recursive_mutex mutex;
    bool initialized = false;
    Handle last_handle = 0x1000;
    std::map<Handle, Context> contexts;
    std::map<Handle, std::shared_ptr<Stream>> streams;
    std::map<Address, std::shared_ptr<Allocation>> allocations;

    std::string calls, problems;
    Costs costs;
    int64_t calls_until_failure = 0;
    Result injected_code = SUCCESS;
};

State &state();
Handle new_handle();
std::string folder();  // that holds this library

// Records a fault of the caller, which fails the test unless the test asks for it.
void report(const std::string &problem);
[[noreturn]] void misuse(Result code, const std::string &problem);

// What a call that is told to fail does. One that releases something still releases it, as the real
// driver does when it reports an earlier error, so that leaks remain the caller's fault.
enum class OnFailure { DoNothing, StillRun };
int run_call(const char *name, Handle stream, OnFailure on_failure, const Work &body);
extern thread_local bool unobserved;  // for the tests' own calls: neither recorded nor made to fail

#define CALL(stream, ...) return run_call(__func__, stream, OnFailure::DoNothing, [&] __VA_ARGS__)
#define RELEASING_CALL(stream, ...) return run_call(__func__, stream, OnFailure::StillRun, [&] __VA_ARGS__)

template <typename Map>
auto &find_handle(Map &objects, Handle handle, const char *kind) {
    auto found = objects.find(handle);
    if (found == objects.end()) misuse(INVALID_HANDLE, std::string("not a live ") + kind);
    return found->second;
}

Handle current_handle();
Context &current_context();
void check_device(int device);

std::shared_ptr<Stream> new_stream(Context &context, bool blocking, bool implicit);
std::shared_ptr<Stream> find_stream(Handle handle);
std::shared_ptr<Stream> own_stream(Handle handle);  // which must be the current context's
void submit(const std::shared_ptr<Stream> &stream, Work work);
void wait_for(Stream &stream);
void drain(Context &context);
void refuse_in_global_capture();

Allocation *allocation_at(Address address);

// These forget what belongs to a destroyed context.
void destroy_streams(Context &context);
void destroy_memory(Context &context);
void destroy_modules(Context &context);

size_t live_events();
size_t live_pools();
size_t live_modules();

struct Launch {
    std::string name;
    const KernelInfo *kernel;
    Index3 grid, block;
    unsigned shared_bytes;
    std::vector<unsigned char> arguments;
    Context *context;
};
void execute(Launch &launch);

// What the NVRTC shim passes off as machine code: this, the architecture, a newline and the source.
constexpr char IMAGE_MAGIC[] = "halgo stand-in image for sm_";
