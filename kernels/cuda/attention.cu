// Attention in one pass with an online softmax, in f32. No logit leaves the chip.
//
//   queries [queries x heads x key_chunks], keys [pairs x heads x key_chunks],
//   values [pairs x heads x value_chunks]
//     ->  for each span of pairs: terms [queries x heads], sums [queries x heads x value_chunks]
//     ->  the same for all pairs
//
// In `attention_spans` a block keeps one head of 64 queries (blockIdx.x), and takes the tiles of 128
// pairs in one span (blockIdx.y). For each tile it:
//
// 1. takes the logits (dots.cuh), so that a team of 16 threads has all those of 4 queries;
// 2. raises each query's largest logit, and puts the weights in shared memory, over the slab;
// 3. multiplies the weights by the values, 128 columns at a time, a thread 4 queries by 8 columns.
//
// A head may be far wider than a thread's registers, so the running sums stay in L2 between tiles.
// Only the thread that owns one touches it. `attention_merge` then folds the spans in order, so the
// result does not depend on how blocks were scheduled.

#include "dots.cuh"

// kernels/src/cuda/attention.rs mirrors this, and documents each field.
struct Attend {
    const float4* queries;
    const float4* keys;
    const float4* values;
    float2* span_terms;
    float4* span_sums;
    float2* terms;
    float4* sums;
    u32 query_count;
    u32 pair_count;
    u32 heads;
    u32 key_chunks;
    u32 value_chunks;
    u32 span_pairs;
};

constexpr u32 MERGE_THREADS = 128;
// Values pass through shared memory in slabs of this many pairs by this many float4s.
constexpr u32 VALUE_PAIRS = 16;
constexpr u32 VALUE_CHUNKS = 2 * SEATS;

struct Weighing {
    // The padding puts the lines of a warp's two teams in different banks.
    float4 weights[DOTS_LEFT][DOTS_RIGHT / 4 + 1];
    float4 values[VALUE_PAIRS][VALUE_CHUNKS];
};

// sums[i][half] is of the query 4 team() + i, and of the chunk 16 half + seat() of `values`, which
// have `chunks` left. All threads call it together.
INLINE void weigh_values(float4 (&sums)[4][2], Weighing& shared, Lines values, u32 chunks, bool active) {
    // A warp loads 512 bytes of one pair. Past the last pair the weights are 0.
    float4 loaded[2];
    const auto load = [&](u32 first_pair) {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            loaded[i] = __ldg(values.at(first_pair + 8 * i + warp()) + min(lane(), chunks - 1));
        }
    };

#pragma unroll
    for (int i = 0; i < 8; i++) sums[i / 2][i % 2] = four(0);
    load(0);
#pragma unroll 1
    for (u32 first_pair = 0; first_pair < values.count; first_pair += VALUE_PAIRS) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 2; i++) shared.values[8 * i + warp()][lane()] = loaded[i];
        __syncthreads();
        if (first_pair + VALUE_PAIRS < values.count) load(first_pair + VALUE_PAIRS);
        if (!active) continue;

#pragma unroll 1
        for (u32 step = 0; step < VALUE_PAIRS / 4; step++) {
            float4 weights[4];
#pragma unroll
            for (int i = 0; i < 4; i++) weights[i] = shared.weights[4 * team() + i][first_pair / 4 + step];
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (SEATS * half >= chunks) break;
                float4 rows[4];
#pragma unroll
                for (int p = 0; p < 4; p++) rows[p] = shared.values[4 * step + p][SEATS * half + seat()];
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    float4& sum = sums[i][half];
                    sum = add_scaled(add_scaled(sum, weights[i].x, rows[0]), weights[i].y, rows[1]);
                    sum = add_scaled(add_scaled(sum, weights[i].z, rows[2]), weights[i].w, rows[3]);
                }
            }
        }
    }
}

KERNEL(DOTS_THREADS, 1) attention_spans(const Attend job) {
    __shared__ union {
        DotsSlab slab;
        Weighing weighing;
    } shared;

    const u32 head = blockIdx.x % job.heads, first_query = blockIdx.x / job.heads * DOTS_LEFT;
    const u32 key_stride = job.heads * job.key_chunks, value_stride = job.heads * job.value_chunks;
    const Lines queries = {job.queries + first_query * key_stride + head * job.key_chunks, key_stride,
                           job.query_count - first_query};
    const bool active = warp_has_lines(queries.count);
    // Where this thread's first query is, among all spans, queries and heads.
    const u32 first_slot = (blockIdx.y * job.query_count + first_query + 4 * team()) * job.heads + head;
    const u32 start = blockIdx.y * job.span_pairs, end = min(start + job.span_pairs, job.pair_count);

    // Each seat keeps its own share of a query's weight until the end.
    float largest[4], weight[4];
#pragma unroll
    for (int i = 0; i < 4; i++) largest[i] = -infinity(), weight[i] = 0;

#pragma unroll 1
    for (u32 first_pair = start; first_pair < end; first_pair += DOTS_RIGHT) {
        const u32 pairs = min(DOTS_RIGHT, end - first_pair);
        const Lines keys = {job.keys + first_pair * key_stride + head * job.key_chunks, key_stride, pairs};
        float logits[4][8], decay[4] = {};
        tile_dots(logits, shared.slab, queries, keys, job.key_chunks);
        __syncthreads();

        if (active) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                float(&row)[8] = logits[i];
                float top = largest[i];
#pragma unroll
                for (int j = 0; j < 8; j++) {
                    if (64 * (j / 4) + 4 * seat() + j % 4 >= pairs) row[j] = -infinity();
                    top = fmaxf(top, row[j]);
                }
                top = max_among<SEATS>(top);
                float sum = 0;
#pragma unroll
                for (int j = 0; j < 8; j++) sum += row[j] = softmax_weight(row[j], top);
                decay[i] = softmax_weight(largest[i], top);
                weight[i] = fmaf(weight[i], decay[i], sum);
                largest[i] = top;
                float4* const line = shared.weighing.weights[4 * team() + i];
                line[seat()] = make_float4(row[0], row[1], row[2], row[3]);
                line[SEATS + seat()] = make_float4(row[4], row[5], row[6], row[7]);
            }
        }

#pragma unroll 1
        for (u32 first_chunk = 0; first_chunk < job.value_chunks; first_chunk += VALUE_CHUNKS) {
            const u32 offset = first_pair * value_stride + head * job.value_chunks + first_chunk;
            const u32 chunks = job.value_chunks - first_chunk;
            float4 sums[4][2];
            weigh_values(sums, shared.weighing, {job.values + offset, value_stride, pairs}, chunks, active);
            float4* const running = job.span_sums + first_slot * job.value_chunks + first_chunk + seat();
#pragma unroll
            for (int at = 0; at < 8; at++) {
                const int i = at / 2, half = at % 2;
                if (4 * team() + i >= queries.count || SEATS * half + seat() >= chunks) continue;
                float4& sum = running[i * value_stride + SEATS * half];
                sum = add_scaled(sums[i][half], decay[i], first_pair == start ? four(0) : sum);
            }
        }
    }

#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float total = sum_among<SEATS>(weight[i]);
        if (seat() == 0 && 4 * team() + i < queries.count) {
            job.span_terms[first_slot + i * job.heads] = make_float2(largest[i], total);
        }
    }
}

// A thread takes one float4 of one head of one query, through every span.
KERNEL(MERGE_THREADS) attention_merge(const Attend job) {
    const u32 slots = job.query_count * job.heads, chunks = slots * job.value_chunks;
    const u32 chunk = blockIdx.x * MERGE_THREADS + threadIdx.x;
    if (chunk >= chunks) return;
    const u32 slot = chunk / job.value_chunks, spans = (job.pair_count - 1) / job.span_pairs + 1;

    float largest = -infinity(), weight = 0;
    float4 sum = four(0);
#pragma unroll 4
    for (u32 span = 0; span < spans; span++) {
        largest = fmaxf(largest, __ldg(job.span_terms + span * slots + slot).x);
    }
#pragma unroll 4
    for (u32 span = 0; span < spans; span++) {
        const float2 terms = __ldg(job.span_terms + span * slots + slot);
        const float decay = softmax_weight(terms.x, largest);
        weight = fmaf(decay, terms.y, weight);
        sum = add_scaled(sum, decay, __ldg(job.span_sums + span * chunks + chunk));
    }
    job.sums[chunk] = sum;
    if (chunk % job.value_chunks == 0) job.terms[slot] = make_float2(largest, weight);
}
