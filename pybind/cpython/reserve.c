// Keeps Go from ending the process when its address space runs out, as under `ulimit -v`. Go treats a failure to map
// memory or start a thread as fatal. So some address space is held back, and the linker routes those requests through
// here, where a failure draws on it. Once much is gone and cannot be replaced, defining anything more raises
// MemoryError.
#include <Python.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>

// The low mark leaves room for an arena of Go's heap, which takes 64 MiB, and for a few stacks.
enum { PIECE_BYTES = 8 << 20, PIECES = 18, LOW_MARK = 10, LARGEST_BLOCK = 1 << 20 };

static void *_Atomic pieces[PIECES];
static atomic_int held;

void *__real_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset);
void *__real_malloc(size_t bytes);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument);

// The pieces are never touched. They are writable so that a limit on data counts them too.
__attribute__((constructor(101))) static void fill_reserve(void) {
    for (int i = 0; i < PIECES; i++) {
        if (pieces[i] == NULL) {
            void *piece = __real_mmap(NULL, PIECE_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            if (piece == MAP_FAILED) {
                return;
            }
            pieces[i] = piece;
            held++;
        }
    }
}

// Gives up one piece, if there is one.
static bool draw(void) {
    for (int i = 0; i < PIECES; i++) {
        void *piece = atomic_exchange(&pieces[i], NULL);
        if (piece != NULL) {
            held--;
            return munmap(piece, PIECE_BYTES) == 0;
        }
    }
    return false;
}

#pragma GCC visibility push(hidden)

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    void *result;
    while ((result = __real_mmap(address, bytes, protection, flags, file, offset)) == MAP_FAILED && errno == ENOMEM &&
           draw()) {
    }
    return result;
}

// Large blocks are the arrays of pipelines, whose failure is an ordinary error.
void *__wrap_malloc(size_t bytes) {
    void *result;
    while ((result = __real_malloc(bytes)) == NULL && bytes <= LARGEST_BLOCK && draw()) {
    }
    return result;
}

// Go blocks every signal while it starts a thread. The thread pool does not, and can do without its threads.
static bool is_for_go(void) {
    sigset_t blocked;
    return pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGSEGV);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    int error;
    while ((error = __real_pthread_create(thread, attributes, start, argument)) == EAGAIN && is_for_go() && draw()) {
    }
    return error;
}

// build_extension.py calls this before each use of the language. The GIL keeps two threads from filling at once.
int halgo_check_reserve(void) {
    if (held < PIECES) {
        fill_reserve();
    }
    if (held < LOW_MARK) {
        PyErr_SetString(PyExc_MemoryError,
                        "halgo is out of memory: this process has reached the limit on its address "
                        "space; free some arrays, or raise the limit (ulimit -v, ulimit -d)");
        return -1;
    }
    return 0;
}

#pragma GCC visibility pop
