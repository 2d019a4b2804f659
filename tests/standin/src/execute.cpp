// Runs a kernel on the host, one block at a time, with a fiber for each thread. Kernels are compiled
// with sanitizer hooks, defined here, so that every access to memory is checked.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "driver.h"

constexpr size_t STACK_BYTES = 1 << 20;

enum class Status { Ready, AtBarrier, AtExchange, Converging, Finished };

using JumpBuffer = void *[5];

struct Fiber {
    char *stack = nullptr;
    JumpBuffer start, paused;
    void **resume;
    Status status;
    Index3 index;
    const void *barrier_site;
    unsigned mask, exchanges;
    int source_lane;
    unsigned long long offered, received;
    uint64_t chain;  // its own steps, and those that it waited for at barriers
};

// Who last wrote a byte of shared memory, and between which barriers and warp exchanges.
struct SharedWrite {
    uint64_t phase;
    unsigned thread, exchanges;
};

struct Range {
    Address begin = 0, end = 0;
    bool holds(Address address, size_t size) const { return address >= begin && address < end && size <= end - address; }
};

RunningThread standin_running;

static Fiber fibers[MAX_THREADS];
static JumpBuffer scheduler;
static Launch *launch_in_progress;
static unsigned running;
static uint64_t phase;
alignas(1024) static unsigned char shared_memory[MAX_SHARED_OPT_IN[0]];
static SharedWrite shared_writes[sizeof shared_memory];
static Range recent_ranges[4];
static uint64_t steps;

static void count_step() {
    steps++;
    fibers[running].chain++;
}

static uint64_t longest_chain(unsigned threads) {
    uint64_t longest = 0;
    for (unsigned thread = 0; thread < threads; thread++) longest = std::max(longest, fibers[thread].chain);
    return longest;
}

// The builtins save no signal mask, which makes a switch far cheaper than swapcontext.
[[noreturn]] __attribute__((noinline)) static void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) static void switch_to(void **save, void **to) {
    if (!__builtin_setjmp(save)) jump(to);
}

static void fiber_main() {
    if (!__builtin_setjmp(fibers[running].start)) jump(scheduler);
    launch_in_progress->kernel->run(launch_in_progress->arguments.data());
    fibers[running].status = Status::Finished;
    jump(scheduler);
}

static void create_fiber(unsigned thread) {
    Fiber &fiber = fibers[running = thread];
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    fiber.stack = static_cast<char *>(mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = STACK_BYTES - thread * 64;  // staggered, to share the cache
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static std::string describe(Index3 index) {
    return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " + std::to_string(index.z) + ")";
}

static void record_fault(Result code, const char *problem) {
    launch_in_progress->context->fault = code;
    report("kernel " + launch_in_progress->name + ", block " + describe(standin_running.block) + ", thread " +
           describe(standin_running.thread) + ": " + problem);
}

[[noreturn]] static void fault(Result code, const char *problem) {
    record_fault(code, problem);
    jump(scheduler);
}

static void pause_as(Status status) {
    Fiber &fiber = fibers[running];
    fiber.status = status;
    fiber.resume = fiber.paused;
    switch_to(fiber.paused, scheduler);
}

void standin_sync_block(const void *site) {
    fibers[running].barrier_site = site;
    pause_as(Status::AtBarrier);
}

unsigned long long standin_exchange(unsigned mask, unsigned long long value, int lane) {
    Fiber &fiber = fibers[running];
    if (!(mask >> running % WARP_SIZE & 1)) fault(LAUNCH_FAILED, "a lane is missing from its own mask");
    count_step();
    fiber.mask = mask;
    fiber.offered = value;
    fiber.source_lane = lane;
    pause_as(Status::AtExchange);
    return fiber.received;
}

unsigned standin_converge(const void *site) {
    fibers[running].barrier_site = site;
    pause_as(Status::Converging);
    return fibers[running].received;
}

void standin_trap() { fault(LAUNCH_FAILED, "the kernel traps"); }

// Completes the exchange that a thread waits at, if every lane of its mask that still runs has arrived.
static bool complete_exchange(unsigned thread, unsigned threads) {
    unsigned first = thread - thread % WARP_SIZE, mask = fibers[thread].mask, present = 0;
    for (unsigned lane = 0; lane < WARP_SIZE && first + lane < threads; lane++) {
        Fiber &other = fibers[first + lane];
        if (!(mask >> lane & 1) || other.status == Status::Finished) continue;
        if (other.status != Status::AtExchange || other.mask != mask) return false;
        present |= 1u << lane;
    }
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        if (!(present >> lane & 1)) continue;
        Fiber &fiber = fibers[first + lane];
        bool defined = present >> fiber.source_lane & 1;
        fiber.received = defined ? fibers[first + fiber.source_lane].offered : POISON * 0x0101010101010101ull;
        fiber.exchanges++;
        fiber.status = Status::Ready;
    }
    return true;
}

static void complete_convergence(unsigned thread, unsigned threads) {
    unsigned first = thread - thread % WARP_SIZE, last = std::min(first + WARP_SIZE, threads), present = 0;
    for (unsigned other = first; other < last; other++) {
        bool together = fibers[other].status == Status::Converging && fibers[other].barrier_site == fibers[thread].barrier_site;
        present |= unsigned{together} << (other - first);
    }
    for (unsigned other = first; other < last; other++) {
        if (!(present >> (other - first) & 1)) continue;
        fibers[other].received = present;
        fibers[other].status = Status::Ready;
    }
}

// Makes waiting threads ready, and says whether there were any.
static bool release_threads(unsigned threads) {
    bool exchanged = false;
    unsigned finished = 0, at_barrier = 0;
    for (unsigned thread = 0; thread < threads; thread++) {
        Fiber &fiber = fibers[thread];
        if (fiber.status == Status::AtExchange) exchanged |= complete_exchange(thread, threads);
        if (fiber.status == Status::Converging) {
            complete_convergence(thread, threads);
            exchanged = true;
        }
        finished += fiber.status == Status::Finished;
        at_barrier += fiber.status == Status::AtBarrier && fiber.barrier_site == fibers[0].barrier_site;
    }
    if (exchanged || finished == threads) return exchanged;
    if (at_barrier != threads) {
        record_fault(LAUNCH_FAILED, "not all threads reach the same barrier or shuffle");
        return false;
    }
    phase++;
    uint64_t chain = longest_chain(threads);
    for (unsigned thread = 0; thread < threads; thread++) {
        fibers[thread].status = Status::Ready;
        fibers[thread].chain = chain;
    }
    return true;
}

// Each thread runs as far as it can before the next starts, alternately first to last and last to
// first, so that code which lacks a barrier reads something unfinished.
static void run_block(Launch &launch, unsigned threads, bool backwards) {
    memset(shared_memory, POISON, launch.shared_bytes);
    phase++;
    for (unsigned thread = 0; thread < threads; thread++) {
        fibers[thread].status = Status::Ready;
        fibers[thread].resume = fibers[thread].start;
        fibers[thread].exchanges = 0;
        fibers[thread].chain = 0;
    }
    do {
        for (unsigned turn = 0; turn < threads; turn++) {
            Fiber &fiber = fibers[running = backwards ? threads - 1 - turn : turn];
            if (fiber.status != Status::Ready) continue;
            standin_running.thread = fiber.index;
            switch_to(scheduler, fiber.resume);
            if (launch.context->fault) return;
        }
        backwards = !backwards;
    } while (release_threads(threads));
}

static Index3 unflatten(uint64_t flat, Index3 size) {
    return {unsigned(flat % size.x), unsigned(flat / size.x % size.y), unsigned(flat / size.x / size.y)};
}

void execute(Launch &launch) {
    launch_in_progress = &launch;
    std::fill(std::begin(recent_ranges), std::end(recent_ranges), Range{});
    unsigned threads = launch.block.x * launch.block.y * launch.block.z;
    for (unsigned thread = 0; thread < threads; thread++) {
        if (!fibers[thread].stack) create_fiber(thread);
        fibers[thread].index = unflatten(thread, launch.block);
    }
    uint64_t blocks = uint64_t{launch.grid.x} * launch.grid.y * launch.grid.z, chain = 0;
    for (uint64_t block = blocks; block-- > 0 && !launch.context->fault;) {
        standin_running = {{}, unflatten(block, launch.grid), launch.block, launch.grid, shared_memory};
        run_block(launch, threads, block % 2 == 0);
        chain = std::max(chain, longest_chain(threads));
    }
    state().costs.work += std::exchange(steps, 0);
    state().costs.chain += chain;
}

enum class Access { Read, Write, Atomic };

static Range range_of(const void *begin, size_t size) {
    return {reinterpret_cast<Address>(begin), reinterpret_cast<Address>(begin) + size};
}

// Threads may write the same place, as the overlapping tiles of a split do, but not read another's write.
static void check_shared(size_t offset, size_t size, Access access) {
    count_step();
    unsigned exchanges = fibers[running].exchanges;
    for (SharedWrite *last = &shared_writes[offset]; size > 0; size--, last++) {
        if (access == Access::Write) *last = {phase, running, exchanges};
        if (last->phase != phase || last->thread == running) continue;
        if (last->thread / WARP_SIZE == running / WARP_SIZE && last->exchanges != exchanges) continue;
        fault(LAUNCH_FAILED, "reads shared memory that another thread wrote, with no barrier between");
    }
}

static void check_access(Address address, size_t size, Access access) {
    const Launch &launch = *launch_in_progress;
    for (const Range &range : recent_ranges) {
        if (range.holds(address, size)) return count_step();
    }
    if (range_of(fibers[running].stack, STACK_BYTES).holds(address, size)) return;
    Range shared = range_of(shared_memory, launch.shared_bytes);
    if (shared.holds(address, size)) return check_shared(address - shared.begin, size, access);
    if (range_of(&standin_running, sizeof standin_running).holds(address, size)) return;
    if (range_of(launch.kernel->module_begin, launch.kernel->module_end - launch.kernel->module_begin).holds(address, size)) return;

    Allocation *memory = allocation_at(address);
    Range range = memory ? Range{memory->base, memory->base + memory->size} : Range{};
    if (!range.holds(address, size)) {
        fault(ILLEGAL_ADDRESS, access == Access::Read ? "reads outside any allocation" : "writes outside any allocation");
    }
    if (!memory->usable) fault(ILLEGAL_ADDRESS, "uses memory outside its lifetime on the stream");
    bool on_any_device = memory->kind == MemoryKind::Managed || memory->kind == MemoryKind::Pinned;
    if (!on_any_device && memory->device != launch.context->device) fault(ILLEGAL_ADDRESS, "uses another device's memory");
    count_step();
    static unsigned oldest;
    recent_ranges[oldest++ % std::size(recent_ranges)] = range;
}

void standin_check_atomic(const void *address, unsigned long size) {
    Address at = reinterpret_cast<Address>(address);
    if (at % size != 0) fault(MISALIGNED_ADDRESS, "misaligned atomic");
    if (range_of(fibers[running].stack, STACK_BYTES).holds(at, size)) fault(ILLEGAL_ADDRESS, "atomic on local memory");
    check_access(at, size, Access::Atomic);
}

#define ACCESS_HOOKS(size)                                                                                    \
    EXPORT void __asan_load##size##_noabort(void *at) { check_access(Address(at), size, Access::Read); }      \
    EXPORT void __asan_store##size##_noabort(void *at) { check_access(Address(at), size, Access::Write); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
EXPORT void __asan_loadN_noabort(void *at, long size) { check_access(Address(at), size, Access::Read); }
EXPORT void __asan_storeN_noabort(void *at, long size) { check_access(Address(at), size, Access::Write); }
EXPORT void __asan_handle_no_return() {}
EXPORT void __ubsan_handle_type_mismatch_v1(void *, void *) { fault(MISALIGNED_ADDRESS, "misaligned access"); }
EXPORT void __ubsan_handle_out_of_bounds(void *, void *) { fault(ILLEGAL_ADDRESS, "indexes past a local array"); }
EXPORT void __ubsan_handle_divrem_overflow(void *, void *, void *) { fault(LAUNCH_FAILED, "divides an integer by zero"); }
