// Combines the rows at the sources of edges: by a weighted sum, a maximum or a softmax.
//
//   values [source rows x heads x head_chunks], sources [edges], starts [segments + 1]
//     ->  results [segments x heads x head_chunks], and for a softmax totals [segments x heads]
//
// A *segment* is up to 256 edges of one target. So a hub spreads over the card, a node without edges
// costs nothing, and no two threads write one place. The host folds a target's segments in order.
//
// A thread takes one float4 of one segment, through all its edges. Neighbours read neighbouring bytes of
// a source's row, and the same edge, in one broadcast. A row is used once by a segment, so shared memory
// would save nothing: rows come from L2, four edges at a time.

#include "floats.cuh"

// kernels/src/cuda/edges/mod.rs mirrors this, and documents each field.
struct Aggregate {
    const float4* values;
    const float* source_logits;
    const u32* starts;
    const u32* sources;
    const float* weights;
    const float* target_logits;
    float4* results;
    float2* totals;
    u32 segment_count;
    u32 heads;
    u32 head_chunks;
    float negative_slope;
};

constexpr u32 EDGES_THREADS = 128;

// What one thread takes.
struct Share {
    // Among all results.
    u32 at;
    u32 row_chunks;
    u32 segment;
    u32 chunk;
    // The edges; none for a thread past the last segment.
    u32 start = 0;
    u32 end = 0;

    INLINE Share(const Aggregate& job)
        : at(blockIdx.x * EDGES_THREADS + threadIdx.x),
          row_chunks(job.heads * job.head_chunks),
          segment(at / row_chunks),
          chunk(at % row_chunks) {
        if (segment < job.segment_count) start = __ldg(job.starts + segment), end = __ldg(job.starts + segment + 1);
    }

    INLINE float4 value(const Aggregate& job, u32 source) const {
        return __ldg(job.values + source * row_chunks + chunk);
    }
};

KERNEL(EDGES_THREADS) edges_sum(const Aggregate job) {
    const Share share(job);
    if (share.start == share.end) return;
    float4 sum = four(0);
#pragma unroll 4
    for (u32 edge = share.start; edge < share.end; edge++) {
        sum = add_scaled(sum, __ldg(job.weights + edge), share.value(job, __ldg(job.sources + edge)));
    }
    job.results[share.at] = sum;
}

KERNEL(EDGES_THREADS) edges_max(const Aggregate job) {
    const Share share(job);
    if (share.start == share.end) return;
    float4 top = four(-infinity());
#pragma unroll 4
    for (u32 edge = share.start; edge < share.end; edge++) {
        const float4 value = share.value(job, __ldg(job.sources + edge));
        top = make_float4(fmaxf(top.x, value.x), fmaxf(top.y, value.y), fmaxf(top.z, value.z), fmaxf(top.w, value.w));
    }
    job.results[share.at] = top;
}

// A first pass over the logits, which are small and stay in L1, finds the largest. So the pass over the
// rows never rescales its sums.
KERNEL(EDGES_THREADS) edges_softmax(const Aggregate job) {
    const Share share(job);
    if (share.start == share.end) return;
    const u32 head = share.chunk / job.head_chunks, slot = share.segment * job.heads + head;
    const float target_logit = __ldg(job.target_logits + slot);
    const auto logit = [&](u32 source) {
        const float sum = __ldg(job.source_logits + source * job.heads + head) + target_logit;
        // Never fused with what follows, so that both passes get the same bits.
        return sum > 0 ? sum : __fmul_rn(job.negative_slope, sum);
    };

    float largest = -infinity(), total = 0;
#pragma unroll 4
    for (u32 edge = share.start; edge < share.end; edge++) {
        largest = fmaxf(largest, logit(__ldg(job.sources + edge)));
    }
    float4 sum = four(0);
#pragma unroll 4
    for (u32 edge = share.start; edge < share.end; edge++) {
        const u32 source = __ldg(job.sources + edge);
        const float weight = softmax_weight(logit(source), largest);
        sum = add_scaled(sum, weight, share.value(job, source));
        total += weight;
    }
    job.results[share.at] = sum;
    if (share.chunk % job.head_chunks == 0) job.totals[slot] = make_float2(largest, total);
}
