// What the stand-in driver and the kernels that it compiles know about each other.
#pragma once

struct Index3 {
    unsigned x, y, z;
};

struct RunningThread {
    Index3 thread, block, block_size, grid_size;
    unsigned char *shared_memory;
};

struct KernelInfo {
    void (*run)(unsigned char *packed_arguments);
    int parameter_count;
    const unsigned *sizes, *offsets;
    unsigned packed_size;
    const char *module_begin, *module_end;
};

#pragma GCC visibility push(default)
extern "C" {
extern RunningThread standin_running;
void standin_sync_block(const void *site);
// Waits for the lanes in mask, and returns the value that the given lane passed.
unsigned long long standin_exchange(unsigned mask, unsigned long long value, int lane);
// Waits until no lane of the warp can run, and returns those that wait at the same site.
unsigned standin_converge(const void *site);
void standin_check_atomic(const void *address, unsigned long size);
[[noreturn]] void standin_trap();
}
#pragma GCC visibility pop
