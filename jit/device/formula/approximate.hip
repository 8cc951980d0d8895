// The approximate functions, from the four that every GPU has as instructions. Subnormals may flush.
#if defined(WEFT_NVIDIA)
#define WEFT_INSTRUCTION(own, ptx, amd, host) \
    WEFT_DEVICE float own(float x) { asm(ptx ".approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#elif defined(WEFT_AMD)
#define WEFT_INSTRUCTION(own, ptx, amd, host) \
    extern "C" __attribute__((device, const)) float own##_intrinsic(float) __asm(amd); \
    WEFT_DEVICE float own(float x) { return own##_intrinsic(x); }
#else
#define WEFT_INSTRUCTION(own, ptx, amd, host) WEFT_DEVICE float own(float x) { return host; }
#endif
WEFT_INSTRUCTION(two_to_the, "ex2", "llvm.exp2.f32", __builtin_exp2f(x))
WEFT_INSTRUCTION(binary_log, "lg2", "llvm.log2.f32", __builtin_log2f(x))
WEFT_INSTRUCTION(reciprocal, "rcp", "llvm.amdgcn.rcp.f32", 1 / x)
WEFT_INSTRUCTION(approximate_rsqrt, "rsqrt", "llvm.amdgcn.rsq.f32", 1 / __builtin_sqrtf(x))

WEFT_DEVICE float approximate_exp(float x) { return two_to_the(x * 1.44269504f); }
WEFT_DEVICE float approximate_log(float x) { return binary_log(x) * 0.693147181f; }

// Near 0 these two take Taylor's series, where the other form would cancel.
WEFT_DEVICE float approximate_tanh(float x) {
    const float square = x * x, size = magnitude(x);
    const float series = fused(fused(fused(-17 / 315.f, square, 2 / 15.f), square, -1 / 3.f), square, 1);
    const float far = fused(-2, reciprocal(two_to_the(size * 2.88539008f) + 1), 1);
    return size < 0.25f ? x * series : with_sign(far, x);
}

// Further out, formula 7.1.26 of Abramowitz and Stegun's Handbook of Mathematical Functions.
WEFT_DEVICE float approximate_erf(float x) {
    const float square = x * x, size = magnitude(x), t = reciprocal(fused(0.3275911f, size, 1));
    float series = fused(fused(0.00522397763f, square, -0.0268661706f), square, 0.112837917f);
    series = fused(fused(series, square, -0.376126389f), square, 1.12837917f);
    float tail = fused(fused(1.061405429f, t, -1.453152027f), t, 1.421413741f);
    tail = fused(fused(tail, t, -0.284496736f), t, 0.254829592f) * t;
    const float far = fused(-tail, two_to_the(square * -1.44269504f), 1);
    return size < 0.45f ? x * series : with_sign(far, x);
}
