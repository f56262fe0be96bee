// Arithmetic on four f32 values at once, and the steps of a softmax.
#pragma once

#include "instructions.cuh"

INLINE float4 four(float value) { return make_float4(value, value, value, value); }

// `sum` and the products of `a` with `b`, in order.
INLINE float add_dot(float sum, float4 a, float4 b) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// sum + weight * values
INLINE float4 add_scaled(float4 sum, float weight, float4 values) {
    return make_float4(fmaf(weight, values.x, sum.x), fmaf(weight, values.y, sum.y),
                       fmaf(weight, values.z, sum.z), fmaf(weight, values.w, sum.w));
}

// e^(logit - largest), for a logit of at most `largest`; 0 for one of minus infinity. The difference
// comes first, so the logits that matter most are rounded least.
INLINE float softmax_weight(float logit, float largest) {
    constexpr float LOG2_E = 1.44269504f;
    float weight;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"((logit - largest) * LOG2_E));
    return weight;
}

// The largest and the sum of `value` among each LANES neighbouring lanes. All get the same bits.
template <u32 LANES>
INLINE float max_among(float value) {
#pragma unroll
    for (u32 gap = LANES / 2; gap > 0; gap /= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, gap));
    return value;
}

template <u32 LANES>
INLINE float sum_among(float value) {
#pragma unroll
    for (u32 gap = LANES / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(ALL_LANES, value, gap);
    return value;
}
