struct F16 {
    enum { MANTISSA = 10 };
#if defined(WEFT_NVIDIA)
    WEFT_DEVICE void widen(u32 pair, float &low, float &high) {
        asm("cvt.f32.f16 %0, %1;" : "=f"(low) : "h"((u16)pair));
        asm("cvt.f32.f16 %0, %1;" : "=f"(high) : "h"((u16)(pair >> 16)));
    }
    WEFT_DEVICE u32 narrow(float low, float high) {
        u32 pair;
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
        asm("{.reg .b16 l, h; cvt.rn.f16.f32 h, %1; cvt.rn.f16.f32 l, %2; mov.b32 %0, {l, h};}" : "=r"(pair) : "f"(high), "f"(low));
#endif
        return pair;
    }
#else
#if defined(WEFT_AMD)
    WEFT_DEVICE float widen(u16 code) { return reinterpret<_Float16>(code); }
    WEFT_DEVICE u32 narrow(float x) {
        asm("" : "+v"(x)); // or LLVM may fold the scale into this step, and round once or lose a zero's sign
        return reinterpret<u16>((_Float16)x);
    }
#else
    WEFT_DEVICE float widen(u16 code) {
        u32 size = reinterpret<u32>(widen_magnitude<10, 15>(code & 0x7fff));
        return reinterpret<float>(size | ((code & 0x7c00) == 0x7c00 ? 0x7f800000 : 0) | (code & 0x8000u) << 16);
    }
    WEFT_DEVICE u32 narrow(float x) {
        return x != x ? 0x7e00 : narrow_magnitude<10, 15, 0x7c00>(x) | (reinterpret<u32>(x) >> 16 & 0x8000);
    }
#endif
    WEFT_DEVICE void widen(u32 pair, float &low, float &high) { low = widen((u16)pair), high = widen(pair >> 16); }
    WEFT_DEVICE u32 narrow(float low, float high) { return narrow(low) | narrow(high) << 16; }
#endif
};
