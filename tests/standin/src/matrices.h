// Asynchronous copies and tensor cores, for device.h. The layouts are those of the PTX manual.
#pragma once

namespace standin {
constexpr int MOST_THREADS = 1024, MOST_COPIES = 512;

inline int thread() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }

template <int bytes> struct alignas(bytes) Aligned { unsigned char data[bytes]; };

alignas(16) const unsigned zeros[4] = {};

struct Copy {
    void *to;
    const void *from;
    int bytes;
    unsigned group;
};

struct Copies {
    Copy waiting[MOST_COPIES];
    unsigned started, ended, groups;
};

inline Copies &copies() {
    static Copies all[MOST_THREADS];
    return all[thread()];
}

inline void copy(void *to, const void *from, int bytes) {
    if (bytes == 4) *(Aligned<4> *)to = *(const Aligned<4> *)from;
    if (bytes == 8) *(Aligned<8> *)to = *(const Aligned<8> *)from;
    if (bytes == 16) *(Aligned<16> *)to = *(const Aligned<16> *)from;
}

// A copy spoils its place at once, and fills it as late as it may.
__attribute__((noinline)) inline void start_copy(void *to, const void *from, int bytes) {
    alignas(16) const unsigned spoilt[4] = {~0u, ~0u, ~0u, ~0u};
    copy(to, spoilt, bytes);
    Copies &own = copies();
    if (own.started - own.ended == MOST_COPIES) standin_trap();
    own.waiting[own.started++ % MOST_COPIES] = {to, from, bytes, own.groups};
}

__attribute__((noinline)) inline void await_copies(unsigned spared) {
    Copies &own = copies();
    for (own.groups++; own.ended != own.started; own.ended++) {
        const Copy &next = own.waiting[own.ended % MOST_COPIES];
        if (own.groups - next.group <= spared) break;
        copy(next.to, next.from, next.bytes);
    }
}

// Shows a lane what all the lanes of its warp have, while it runs a function.
template <typename T, typename Function> UNCHECKED auto with_warp(T value, Function function) {
    static T posted[MOST_THREADS];
    posted[thread()] = value;
    __syncwarp();
    auto result = function(posted + thread() - lane());
    __syncwarp();
    return result;
}

__attribute__((noinline)) inline uint4 load_matrices(const void *row, bool is_transposed) {
    struct alignas(16) Row { unsigned short halves[8]; };
    return with_warp(*(const Row *)row, [=](const Row *rows) UNCHECKED {
        unsigned g = lane() / 4, t = lane() % 4, words[4];
        for (int m = 0; m < 4; m++, rows += 8) {
            unsigned low = is_transposed ? rows[2 * t].halves[g] : rows[g].halves[2 * t];
            unsigned high = is_transposed ? rows[2 * t + 1].halves[g] : rows[g].halves[2 * t + 1];
            words[m] = low | high << 16;
        }
        return make_uint4(words[0], words[1], words[2], words[3]);
    });
}

// The types of elements: how many a register holds, and the value of one.
struct tf32 {
    static constexpr int count = 1;
    static float at(unsigned word, int) { return __builtin_bit_cast(float, word >> 13 << 13); }
};
struct f16 {
    static constexpr int count = 2;
    static float at(unsigned word, int i) { return __builtin_bit_cast(_Float16, (unsigned short)(word >> 16 * i)); }
};
struct bf16 {
    static constexpr int count = 2;
    static float at(unsigned word, int i) { return __builtin_bit_cast(float, word >> 16 * i << 16); }
};
struct s8 {
    static constexpr int count = 4;
    static unsigned at(unsigned word, int i) { return (signed char)(word >> 8 * i); }
};
struct u8 {
    static constexpr int count = 4;
    static unsigned at(unsigned word, int i) { return (unsigned char)(word >> 8 * i); }
};

template <typename A, typename B, typename Sums> __attribute__((noinline)) Sums multiply(uint4 a, uint2 b, Sums c) {
    using Number = decltype(A::at(0, 0));
    struct Lane { Number a[4][A::count], b[2][A::count]; } own;
    for (int i = 0; i < A::count; i++) {
        own.a[0][i] = A::at(a.x, i), own.a[1][i] = A::at(a.y, i), own.a[2][i] = A::at(a.z, i), own.a[3][i] = A::at(a.w, i);
        own.b[0][i] = B::at(b.x, i), own.b[1][i] = B::at(b.y, i);
    }
    return with_warp(own, [=](const Lane *lanes) UNCHECKED {
        Number sums[4] = {Number(c.x), Number(c.y), Number(c.z), Number(c.w)};
        const Lane *row = lanes + lane() / 4 * 4, *columns = lanes + lane() % 4 * 8;
        for (int corner = 0; corner < 4; corner++)
            for (int half = 0; half < 2; half++)
                for (int t = 0; t < 4; t++)
                    for (int i = 0; i < A::count; i++)
                        sums[corner] += row[t].a[2 * half + corner / 2][i] * columns[corner % 2 * 4 + t].b[half][i];
        using Sum = decltype(c.x);
        return Sums{Sum(sums[0]), Sum(sums[1]), Sum(sums[2]), Sum(sums[3])};
    });
}
}  // namespace standin
