// What tests call. Every function takes up to three words and returns one, to keep the bindings short.
#include <cstring>
#include <utility>

#include "driver.h"

// Runs driver calls for a test: unrecorded, never made to fail, and in the given context, if any.
class TestCall {
    std::lock_guard<std::recursive_mutex> lock{state().mutex};
    Handle context;

public:
    explicit TestCall(Handle context = 0) : context(context) {
        unobserved = true;
        cuInit(0);
        if (context) cuCtxPushCurrent_v2(context);
    }
    ~TestCall() {
        if (context) cuCtxPopCurrent_v2(nullptr);
        unobserved = false;
    }
};

// The text stays valid until the thread's next question.
static uint64_t answer(std::string text) {
    static thread_local std::string kept;
    kept = std::move(text);
    return reinterpret_cast<uint64_t>(kept.c_str());
}

EXPORT uint64_t standin_synchronize() {
    TestCall call;
    for (auto &[handle, context] : state().contexts) drain(context);
    return 0;
}

EXPORT uint64_t standin_reset() {
    standin_synchronize();
    TestCall call;
    for (auto &[handle, context] : state().contexts) context.fault = SUCCESS;
    state().calls = state().problems = "";
    capture_mode = CAPTURE_MODE_GLOBAL; // an injected failure may have kept it from being restored
    return state().calls_until_failure = 0;
}

// One line for each call since the last question: its name, context, stream and result.
EXPORT uint64_t standin_take_calls() {
    TestCall call;
    return answer(std::exchange(state().calls, ""));
}

EXPORT uint64_t standin_take_problems() {
    TestCall call;
    return answer(std::exchange(state().problems, ""));
}

// One line for each of the Costs: its name and amount.
EXPORT uint64_t standin_take_costs() {
    standin_synchronize();
    TestCall call;
    for (auto &[base, memory] : state().allocations) memory->counted = false;
    auto [work, chain, scratch] = std::exchange(state().costs, {});
    return answer("work " + std::to_string(work) + "\nchain " + std::to_string(chain) + "\nscratch " + std::to_string(scratch));
}

// One line for each kind of object: its name and how many are alive.
EXPORT uint64_t standin_live() {
    TestCall call;
    std::map<std::string, size_t> live = {
        {"allocations", 0}, {"contexts", 0}, {"streams", 0},
        {"events", live_events()}, {"modules", live_modules()}, {"pools", live_pools()},
    };
    for (auto &[base, memory] : state().allocations) live["allocations"] += !memory->freed;
    for (auto &[handle, context] : state().contexts) live["contexts"] += !context.destroyed;
    for (auto &[handle, stream] : state().streams) live["streams"] += !stream->implicit;
    std::string text;
    for (auto &[kind, count] : live) text += kind + " " + std::to_string(count) + "\n";
    return answer(text);
}

// Makes the nth call from now fail, or none if n is 0. Returns whether an earlier request was still waiting.
EXPORT uint64_t standin_fail_call(uint64_t n, uint64_t code) {
    TestCall call;
    state().injected_code = static_cast<Result>(code);
    return std::exchange(state().calls_until_failure, n) > 0;
}

EXPORT uint64_t standin_primary(uint64_t device) {
    TestCall call;
    Handle context = 0;
    cuDevicePrimaryCtxRetain(&context, device);
    return context;
}

EXPORT uint64_t standin_new_context(uint64_t device) {
    TestCall call;
    Handle context = 0;
    if (cuCtxCreate_v2(&context, 0, device) == SUCCESS) cuCtxPopCurrent_v2(nullptr);
    return context;
}

EXPORT uint64_t standin_destroy_context(Handle context) {
    TestCall call;
    return cuCtxDestroy_v2(context);
}

EXPORT uint64_t standin_current() { return current_handle(); }

EXPORT uint64_t standin_set_current(Handle context) {
    TestCall call;
    return cuCtxSetCurrent(context);
}

EXPORT uint64_t standin_new_stream(Handle context) {
    TestCall call(context);
    Handle stream = 0;
    cuStreamCreate(&stream, 1);
    return stream;
}

EXPORT uint64_t standin_synchronize_stream(Handle stream) {
    TestCall call;
    return cuStreamSynchronize(stream);
}

EXPORT uint64_t standin_malloc(uint64_t device, uint64_t size) {
    TestCall call(standin_primary(device));
    return allocate(size ? size : 1, MemoryKind::Device, device, &current_context())->base;
}

EXPORT uint64_t standin_free(Address address) {
    standin_synchronize();
    TestCall call;
    discard(address);
    return 0;
}

// Copies at once, in either direction, after all queued work.
EXPORT uint64_t standin_copy(Address to, Address from, uint64_t size) {
    standin_synchronize();
    TestCall call;
    memcpy(pointer(to), pointer(from), size);
    return 0;
}

EXPORT uint64_t standin_begin_capture(Handle stream) {
    TestCall call;
    return cuStreamBeginCapture_v2(stream, CAPTURE_MODE_GLOBAL);
}

EXPORT uint64_t standin_end_capture(Handle stream) {
    TestCall call;
    Handle graph = 0;
    cuStreamEndCapture(stream, &graph);
    return graph;
}

EXPORT uint64_t standin_replay(Handle graph, Handle stream) {
    TestCall call;
    return cuGraphLaunch(graph, stream);
}
