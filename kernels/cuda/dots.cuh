// A tile of dot products in f32, which attention and the dense product share.
//
//   left [64 lines x chunks], right [128 lines x chunks]  ->  dots [64 x 128], in registers
//
// A block of 256 threads is 16 teams of 16 seats. Team t has the left lines 4t to 4t + 3. Its seat s
// has the right lines 4s to 4s + 3 and the same from 64 on, so a thread's results are whole float4s.
// Lines pass through shared memory in slabs of 32 numbers, and the next slab is on its way to
// registers while this one is multiplied: 12 loads from shared memory feed 128 multiply-adds.
#pragma once

#include "floats.cuh"

constexpr u32 DOTS_THREADS = 256;
constexpr u32 DOTS_LEFT = 64;
constexpr u32 DOTS_RIGHT = 128;
constexpr u32 SEATS = 16;
constexpr u32 DOTS_CHUNKS = 8;

INLINE u32 team() { return threadIdx.x / SEATS; }
INLINE u32 seat() { return threadIdx.x % SEATS; }

// The last float4 of a line is padding, which puts neighbouring lines in different banks.
using DotsSlab = float4[DOTS_LEFT + DOTS_RIGHT][DOTS_CHUNKS + 1];

// `count` lines, at least one, that start `stride` float4s apart.
struct Lines {
    const float4* first;
    u32 stride;
    u32 count;

    // Past the end it repeats the last line, so that loads need no guard.
    INLINE const float4* at(u32 line) const { return first + min(line, count - 1) * stride; }
};

// Whether this thread's warp has any of `count` left lines. One that has none only carries slabs.
INLINE bool warp_has_lines(u32 count) { return 8 * warp() < count; }

// dots[i][j] is of the left line 4 team() + i and the right line 64 (j / 4) + 4 seat() + j % 4.
// All threads call it together. It waits for them before it writes `slab`, and not after it has read it.
INLINE void tile_dots(float (&dots)[4][8], DotsSlab& slab, Lines left, Lines right, u32 chunks) {
    // Eight threads load the 128 bytes of one line, and a block 32 lines at once.
    constexpr int LOADS = (DOTS_LEFT + DOTS_RIGHT) / 32;
    const u32 line = threadIdx.x / DOTS_CHUNKS, column = threadIdx.x % DOTS_CHUNKS;
    float4 loaded[LOADS];
    const auto load = [&](u32 first_chunk) {
        // Past the end it repeats the last chunk, which the sums below stop short of.
        const u32 chunk = min(first_chunk + column, chunks - 1);
#pragma unroll
        for (int i = 0; i < 2; i++) loaded[i] = __ldg(left.at(32 * i + line) + chunk);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            // In the slab, the lines that neighbouring seats read together are neighbours.
            const u32 j = 2 * i + line / SEATS;
            loaded[2 + i] = __ldg(right.at(64 * (i / 2) + 4 * (line % SEATS) + j % 4) + chunk);
        }
    };

#pragma unroll
    for (int i = 0; i < 32; i++) dots[i / 8][i % 8] = 0;
    load(0);
#pragma unroll 1
    for (u32 first_chunk = 0; first_chunk < chunks; first_chunk += DOTS_CHUNKS) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < LOADS; i++) slab[32 * i + line][column] = loaded[i];
        __syncthreads();
        if (first_chunk + DOTS_CHUNKS < chunks) load(first_chunk + DOTS_CHUNKS);
        if (!warp_has_lines(left.count)) continue;

        // A slab has sums of its own, so that a long line rounds far less than in one running sum.
        float sums[4][8] = {};
        const u32 steps = min(DOTS_CHUNKS, chunks - first_chunk);
#pragma unroll 1
        for (u32 step = 0; step < steps; step++) {
            float4 lefts[4];
#pragma unroll
            for (int i = 0; i < 4; i++) lefts[i] = slab[4 * team() + i][step];
#pragma unroll
            for (int j = 0; j < 8; j++) {
                const float4 other = slab[DOTS_LEFT + SEATS * j + seat()][step];
#pragma unroll
                for (int i = 0; i < 4; i++) sums[i][j] = add_dot(sums[i][j], lefts[i], other);
            }
        }
#pragma unroll
        for (int i = 0; i < 32; i++) dots[i / 8][i % 8] += sums[i / 8][i % 8];
    }
}
