struct BF16 {
    enum { MANTISSA = 7 };
    WEFT_DEVICE void widen(u32 pair, float &low, float &high) {
        low = reinterpret<float>(pair << 16), high = reinterpret<float>(pair & 0xffff0000);
    }
#if __CUDA_ARCH__ >= 800 && defined(WEFT_NVIDIA)
    WEFT_DEVICE u32 narrow(float low, float high) {
        u32 pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }
#elif defined(__gfx950__) || defined(__gfx1250__) || defined(__gfx1251__)
    WEFT_DEVICE u32 narrow(float low, float high) {
        typedef float Floats __attribute__((ext_vector_type(2)));
        typedef __bf16 Halves __attribute__((ext_vector_type(2)));
        return reinterpret<u32>(__builtin_convertvector((Floats{low, high}), Halves));
    }
#else
    WEFT_DEVICE u32 round_upper_half(float x) {
        u32 bits = reinterpret<u32>(x);
        return x != x ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1);
    }
    WEFT_DEVICE u32 narrow(float low, float high) {
        return permute_bytes(round_upper_half(low), round_upper_half(high), 0x7632);
    }
#endif
};
