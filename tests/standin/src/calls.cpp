// Recording calls and making them fail.
#include <dlfcn.h>

#include <cstring>

#include "driver.h"

constexpr int DRIVER_VERSION = 13000;
constexpr size_t MAX_LOG_BYTES = 16 << 20;

thread_local bool unobserved = false;
static thread_local const char *running_call = "";

State &state() {
    static State *never_destroyed = new State;  // callers may still be running while the process exits
    return *never_destroyed;
}

Handle new_handle() { return state().last_handle += 16; }

std::string folder() {
    Dl_info info;
    dladdr(reinterpret_cast<void *>(&folder), &info);
    return std::string(info.dli_fname, strrchr(info.dli_fname, '/'));
}

void report(const std::string &problem) {
    if (state().problems.size() < MAX_LOG_BYTES) state().problems += problem + "\n";
}

void misuse(Result code, const std::string &problem) {
    report(running_call + (": " + problem));
    throw Failure{code};
}

int run_call(const char *name, Handle stream, OnFailure on_failure, const Work &body) {
    State &driver = state();
    std::lock_guard lock(driver.mutex);
    running_call = name;
    Handle context = current_handle();
    bool injected = !unobserved && driver.calls_until_failure > 0 && --driver.calls_until_failure == 0;
    Result result = injected ? driver.injected_code : SUCCESS;
    try {
        if (!driver.initialized && strcmp(name, "cuInit") != 0) misuse(NOT_INITIALIZED, "cuInit has not been called");
        if (!injected || on_failure == OnFailure::StillRun) body();
    } catch (const Failure &failure) {
        result = failure.code;
    }
    if (!unobserved && driver.calls.size() < MAX_LOG_BYTES) {
        driver.calls += std::string(name, strcspn(name, "_")) + " " + std::to_string(context) + " " +
                        std::to_string(stream) + " " + std::to_string(result) + "\n";
    }
    return result;
}

EXPORT int cuInit(unsigned flags) {
    CALL(0, {
        if (flags != 0) misuse(INVALID_VALUE, "the flags must be 0");
        state().initialized = true;
    });
}

EXPORT int cuDriverGetVersion(int *version) {
    *version = DRIVER_VERSION;
    return SUCCESS;
}

EXPORT int cuGetErrorName(int code, const char **name) {
#define NAMED(code) {code, "CUDA_ERROR_" #code}
    static const std::map<int, const char *> names = {
        {SUCCESS, "CUDA_SUCCESS"},
        NAMED(INVALID_VALUE), NAMED(OUT_OF_MEMORY), NAMED(NOT_INITIALIZED), NAMED(INVALID_DEVICE),
        NAMED(INVALID_IMAGE), NAMED(INVALID_CONTEXT), NAMED(NO_BINARY_FOR_GPU), NAMED(INVALID_HANDLE),
        NAMED(ILLEGAL_STATE), NAMED(NOT_FOUND), NAMED(NOT_READY), NAMED(ILLEGAL_ADDRESS),
        NAMED(CONTEXT_IS_DESTROYED), NAMED(MISALIGNED_ADDRESS), NAMED(LAUNCH_FAILED), NAMED(UNKNOWN),
        {CAPTURE_UNSUPPORTED, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"},
        {CAPTURE_INVALIDATED, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"},
        {CAPTURE_ISOLATION, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION"},
        {CAPTURE_IMPLICIT, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT"},
    };
    auto found = names.find(code);
    *name = found == names.end() ? nullptr : found->second;
    return *name ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuGetErrorString(int code, const char **text) {
    if (code != OUT_OF_MEMORY) return cuGetErrorName(code, text);
    *text = "out of memory";
    return SUCCESS;
}
