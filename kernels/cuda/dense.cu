// The product of rows with a layer's weights, in f32.
//
//   rows [row_count x chunks], weights [output_count x chunks]  ->  products [row_count x output_count]
//
// A block takes 128 outputs (blockIdx.x) of 64 rows (blockIdx.y), as dots.cuh deals them out. Blocks
// of the same rows run side by side, so those come from memory once, and the weights stay in L2. A team
// writes 256 neighbouring bytes at a time.

#include "dots.cuh"

// kernels/src/cuda/dense.rs mirrors this, and documents each field.
struct Multiply {
    const float4* rows;
    const float4* weights;
    float4* products;
    u32 row_count;
    u32 output_count;
    u32 chunks;
    u32 output_chunks;
};

KERNEL(DOTS_THREADS, 1) dense_product(const Multiply job) {
    __shared__ DotsSlab slab;

    const u32 first_row = blockIdx.y * DOTS_LEFT, first_output = blockIdx.x * DOTS_RIGHT;
    const Lines rows = {job.rows + first_row * job.chunks, job.chunks, job.row_count - first_row};
    const Lines weights = {job.weights + first_output * job.chunks, job.chunks, job.output_count - first_output};
    float dots[4][8];
    tile_dots(dots, slab, rows, weights, job.chunks);

#pragma unroll
    for (int at = 0; at < 8; at++) {
        const int i = at / 2, half = at % 2;
        const u32 row = first_row + 4 * team() + i, chunk = first_output / 4 + SEATS * half + seat();
        if (row >= job.row_count || chunk >= job.output_chunks) continue;
        const float* const dot = dots[i] + 4 * half;
        job.products[row * job.output_chunks + chunk] = make_float4(dot[0], dot[1], dot[2], dot[3]);
    }
}
