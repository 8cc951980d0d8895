// The two types of the microscaling formats that are not 8-bit floats with a sign.
struct F4E2M1 {
#ifdef __gfx950__
    WEFT_DEVICE float widen(u32 code) { return __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(code, 1.0f, 0)[0]; }

    // The median of a NaN is the lower bound, and so a NaN becomes +6.
    WEFT_DEVICE float saturated(float x) { return -__builtin_amdgcn_fmed3f(-__builtin_canonicalizef(x), 6.0f, -6.0f); }
    WEFT_DEVICE u32 narrow(float low, float high = 0) {
        return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, saturated(low), saturated(high), 1.0f, 0);
    }
#else
    // Of the lowest four bits.
    WEFT_DEVICE float widen(u32 code) { return reinterpret<float>((i32)(code << 28) >> 6 & 0x81c00000) * 0x1p126f; }

#if defined(WEFT_NVIDIA) && __CUDA_ARCH_FAMILY_SPECIFIC__ >= 1000 // a target such as sm_100a
    WEFT_DEVICE u32 narrow(float low, float high = 0) {
        u32 pair;
        asm("{.reg .b8 codes; cvt.rn.satfinite.e2m1x2.f32 codes, %1, %2; cvt.u32.u8 %0, codes;}" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }
#else
    // Between its eight magnitudes the code is the least of three lines, and adding 2^23 rounds each to even.
    WEFT_DEVICE u32 narrow(float x) {
#ifdef WEFT_NVIDIA
        asm("mul.rn.f32 %0, %0, 0f3F800000;" : "+f"(x)); // a NaN comes out positive
#else
        x = lowest(x, 6.0f);
#endif
        const float size = lowest(magnitude(x), 6.0f), whole = 0x1p23f;
        const float code = lowest(lowest(fused(size, 2, whole), size + (whole + 2)), fused(size, 0.5f, whole + 4));
        return (reinterpret<u32>(code) & 7) | (reinterpret<u32>(x) >> 28 & 8);
    }
    WEFT_DEVICE u32 narrow(float low, float high) { return narrow(low) | narrow(high) << 4; }
#endif
#endif
};

// Its least number, 2^-127, is subnormal as an f32.
struct F8E8M0 {
    WEFT_DEVICE float widen(u32 code) { return reinterpret<float>(code << 23 | (code == 0 || code == 255 ? 1 << 22 : 0)); }
    WEFT_DEVICE float inverse(u32 code) { return widen((254 - code) & 255); }

    // A fraction of at least UP goes to the next power: a half for the nearest, and any at all for ceil_pow2.
    template <u32 UP> WEFT_DEVICE u32 rounded(float x) {
        const u32 size = reinterpret<u32>(x) & 0x7fffffff;
        return x != x ? 255 : size < (1 << 22) + (UP + 1) / 2 ? 0 : lowest((size + ((1 << 23) - UP)) >> 23, 254u);
    }
    WEFT_DEVICE u32 narrow(float x) { return rounded<1 << 22>(x); }
    WEFT_DEVICE u32 narrow_ceil_pow2(float x) { return rounded<1>(x); }
    WEFT_DEVICE u32 narrow_floor_pow2(float x) { return rounded<1 << 23>(x); }
};
