// Streams, events and graph capture.
#include "driver.h"

#include <chrono>

constexpr size_t MAX_QUEUED = 1024;
constexpr int CAPTURE_MODE_GLOBAL = 0, CAPTURE_MODE_RELAXED = 2;

constexpr unsigned EVENT_DISABLE_TIMING = 2;
using Clock = std::chrono::steady_clock;

struct Event {
    Context *context;
    bool is_timed;
    std::shared_ptr<Clock::time_point> reached{};
    std::shared_ptr<Stream> stream{};
    uint64_t position = 0;
    std::shared_ptr<Graph> capture{};
};

static auto &events = *new std::map<Handle, Event>;
static auto &graphs = *new std::map<Handle, std::shared_ptr<Graph>>;
static thread_local int capture_mode = CAPTURE_MODE_GLOBAL;

size_t live_events() { return events.size(); }

std::shared_ptr<Stream> new_stream(Context &context, bool blocking, bool implicit) {
    Handle handle = new_handle();
    return state().streams[handle] = std::make_shared<Stream>(Stream{handle, &context, blocking, implicit});
}

std::shared_ptr<Stream> find_stream(Handle handle) {
    if (handle > PER_THREAD_STREAM) return find_handle(state().streams, handle, "stream");
    Context &context = current_context();
    if (handle != PER_THREAD_STREAM) return context.legacy;
    static thread_local std::map<Handle, Handle> per_thread;
    Handle &mine = per_thread[context.handle];
    if (!mine) mine = new_stream(context, true, true)->handle;
    return state().streams[mine];
}

std::shared_ptr<Stream> own_stream(Handle handle) {
    auto stream = find_stream(handle);
    if (stream->context != &current_context()) misuse(INVALID_HANDLE, "the stream belongs to another context");
    return stream;
}

static void run_until(Stream &stream, uint64_t position) {
    while (stream.started < position) {
        Work work = std::move(stream.queue.front());
        stream.queue.pop_front();
        stream.started++;
        work();
    }
}

[[noreturn]] static void break_capture(Stream &stream, Result code, const std::string &problem) {
    stream.capture_is_broken = true;
    misuse(code, problem);
}

// The legacy stream and the blocking streams of its context wait for each other.
static std::vector<std::shared_ptr<Stream>> implicit_dependencies(Stream &stream) {
    std::vector<std::shared_ptr<Stream>> others;
    if (stream.context->legacy.get() != &stream) {
        if (stream.blocking) others.push_back(stream.context->legacy);
        return others;
    }
    for (auto &[handle, other] : state().streams) {
        if (other->context != stream.context || !other->blocking || other.get() == &stream) continue;
        if (other->capture) break_capture(*other, CAPTURE_IMPLICIT, "the legacy stream is used during a capture");
        others.push_back(other);
    }
    return others;
}

void submit(const std::shared_ptr<Stream> &stream, Work work) {
    if (stream->capture) {
        if (stream->capture_is_broken) throw Failure{CAPTURE_INVALIDATED};
        stream->capture->push_back(std::move(work));
        return;
    }
    for (auto &other : implicit_dependencies(*stream)) {
        if (other->queue.empty()) continue;
        stream->queue.push_back([other, position = other->submitted] { run_until(*other, position); });
        stream->submitted++;
    }
    stream->queue.push_back(std::move(work));
    stream->submitted++;
    if (stream->queue.size() > MAX_QUEUED) run_until(*stream, stream->submitted);
}

void wait_for(Stream &stream) {
    if (stream.capture) break_capture(stream, CAPTURE_UNSUPPORTED, "a capturing stream cannot be waited for");
    for (auto &other : implicit_dependencies(stream)) run_until(*other, other->submitted);
    run_until(stream, stream.submitted);
    if (stream.context->fault) throw Failure{stream.context->fault};
}

void drain(Context &context) {
    for (auto &[handle, stream] : state().streams) {
        if (stream->context == &context) run_until(*stream, stream->submitted);
    }
}

void refuse_in_global_capture() {
    if (capture_mode == CAPTURE_MODE_RELAXED) return;
    for (auto &[handle, stream] : state().streams) {
        if (stream->capture && stream->capture_is_global) {
            break_capture(*stream, CAPTURE_UNSUPPORTED, "not allowed while a stream captures in global mode");
        }
    }
}

void destroy_streams(Context &context) {
    auto &streams = state().streams;
    for (auto at = streams.begin(); at != streams.end();) at = at->second->context == &context ? streams.erase(at) : ++at;
    for (auto at = events.begin(); at != events.end();) at = at->second.context == &context ? events.erase(at) : ++at;
}

EXPORT int cuStreamCreate(Handle *handle, unsigned non_blocking) {
    CALL(0, { *handle = new_stream(current_context(), !non_blocking, false)->handle; });
}

EXPORT int cuStreamDestroy_v2(Handle handle) {
    RELEASING_CALL(handle, {
        Stream &stream = *find_handle(state().streams, handle, "stream");
        run_until(stream, stream.submitted);
        state().streams.erase(handle);
    });
}

EXPORT int cuStreamGetCtx(Handle handle, Handle *context) {
    CALL(handle, {
        if (handle <= PER_THREAD_STREAM && !current_handle()) throw Failure{INVALID_CONTEXT};
        *context = find_stream(handle)->context->handle;
    });
}

EXPORT int cuStreamGetId(Handle handle, uint64_t *id) { CALL(handle, { *id = find_stream(handle)->handle / 16; }); }

EXPORT int cuStreamSynchronize(Handle handle) {
    CALL(handle, {
        refuse_in_global_capture();
        wait_for(*find_stream(handle));
    });
}

EXPORT int cuEventCreate(Handle *handle, unsigned flags) {
    CALL(0, {
        Event event{&current_context(), !(flags & EVENT_DISABLE_TIMING)};
        events[*handle = new_handle()] = event;
    });
}

EXPORT int cuEventDestroy_v2(Handle handle) {
    RELEASING_CALL(0, {
        find_handle(events, handle, "event");
        events.erase(handle);
    });
}

EXPORT int cuEventRecord(Handle handle, Handle stream_handle) {
    CALL(stream_handle, {
        Event &event = find_handle(events, handle, "event");
        auto stream = find_stream(stream_handle);
        if (event.context != stream->context) misuse(INVALID_HANDLE, "the event and the stream have different contexts");
        auto reached = std::make_shared<Clock::time_point>();
        submit(stream, [reached] { *reached = Clock::now(); });
        event = Event{event.context, event.is_timed, reached, stream, stream->submitted, stream->capture};
    });
}

EXPORT int cuStreamWaitEvent(Handle stream_handle, Handle handle, unsigned) {
    CALL(stream_handle, {
        Event event = find_handle(events, handle, "event");
        auto stream = find_stream(stream_handle);
        if (!event.stream) return;
        if (event.capture != stream->capture) {
            break_capture(event.capture ? *event.stream : *stream, CAPTURE_ISOLATION, "a dependency crosses a capture");
        }
        submit(stream, [event] { run_until(*event.stream, event.position); });
    });
}

EXPORT int cuEventSynchronize(Handle handle) {
    CALL(0, {
        refuse_in_global_capture();
        Event &event = find_handle(events, handle, "event");
        if (event.stream) run_until(*event.stream, event.position);
    });
}

EXPORT int cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
    CALL(0, {
        auto time_of = [](Handle handle) {
            Event &event = find_handle(events, handle, "event");
            if (!event.is_timed || !event.stream || event.capture) misuse(INVALID_HANDLE, "the event has no time");
            if (event.stream->started < event.position) throw Failure{NOT_READY};
            return *event.reached;
        };
        *milliseconds = std::chrono::duration<float>(time_of(end) - time_of(start)).count() * 1000;
    });
}

// The first query of unfinished work says so; by the next, time has passed.
EXPORT int cuEventQuery(Handle handle) {
    CALL(0, {
        refuse_in_global_capture();
        Event &event = find_handle(events, handle, "event");
        if (!event.stream || event.stream->started >= event.position) return;
        run_until(*event.stream, event.position);
        throw Failure{NOT_READY};
    });
}

EXPORT int cuStreamIsCapturing(Handle handle, int *status) {
    CALL(handle, {
        Stream &stream = *find_stream(handle);
        *status = !stream.capture ? 0 : stream.capture_is_broken ? 2 : 1;
    });
}

EXPORT int cuThreadExchangeStreamCaptureMode(int *mode) { RELEASING_CALL(0, { std::swap(*mode, capture_mode); }); }

EXPORT int cuStreamBeginCapture_v2(Handle handle, int mode) {
    CALL(handle, {
        Stream &stream = *find_stream(handle);
        if (stream.capture || handle <= LEGACY_STREAM) misuse(ILLEGAL_STATE, "this stream cannot start a capture");
        stream.capture = std::make_shared<Graph>();
        stream.capture_is_global = mode == CAPTURE_MODE_GLOBAL;
        stream.capture_is_broken = false;
    });
}

EXPORT int cuStreamEndCapture(Handle handle, Handle *graph) {
    CALL(handle, {
        Stream &stream = *find_stream(handle);
        auto captured = std::move(stream.capture);
        if (!captured) misuse(ILLEGAL_STATE, "the stream is not capturing");
        if (stream.capture_is_broken) throw Failure{CAPTURE_INVALIDATED};
        graphs[*graph = new_handle()] = captured;
    });
}

// Takes the graph itself: the stand-in has no separate executable graphs.
EXPORT int cuGraphLaunch(Handle graph, Handle stream) {
    CALL(stream, {
        for (const Work &work : *find_handle(graphs, graph, "graph")) submit(find_stream(stream), work);
    });
}
