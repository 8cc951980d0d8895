// The 8-bit floats all saturate at TOP, their largest finite code. The fnuz ones have no infinity, and their
// only NaN is where -0 would be.
// CUDA gives sm_89 its instructions only from 12.1 on.
#if defined(WEFT_NVIDIA) && __CUDA_ARCH__ >= (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1201 ? 900 : 890) \
    || defined(__gfx950__) || defined(__GFX12__)
#define WEFT_HARDWARE_F8 !FNUZ
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__)
#define WEFT_HARDWARE_F8 FNUZ
#endif

template <int MANTISSA, int BIAS, u32 TOP, bool FNUZ> struct F8 {
    WEFT_DEVICE float widen(u8 code) {
        u32 magnitude = code & 0x7f, size = reinterpret<u32>(widen_magnitude<MANTISSA, BIAS>(magnitude));
        if (FNUZ ? code == 0x80 : magnitude > TOP) size = MANTISSA == 2 && magnitude == 0x7c ? 0x7f800000 : 0x7fc00000;
        return reinterpret<float>(size | (code & 0x80u) << 24);
    }
    WEFT_DEVICE u32 narrow(float x) {
        u32 code = narrow_magnitude<MANTISSA, BIAS, TOP>(x), sign = reinterpret<u32>(x) >> 24 & 0x80;
        return x != x ? (FNUZ ? 0x80 : 0x7f) : FNUZ && code == 0 ? 0 : code | sign;
    }

#ifdef WEFT_AMD
    typedef float Floats __attribute__((ext_vector_type(2)));
#endif
#if defined(WEFT_HARDWARE_F8) && defined(WEFT_AMD)
    // The instructions do not saturate, and the median drops a NaN.
    WEFT_DEVICE float saturated(float x) {
        const float most = widen_magnitude<MANTISSA, BIAS>(TOP);
#if defined(__gfx950__) && __clang_major__ >= 20
        return __builtin_elementwise_minimum(__builtin_elementwise_maximum(x, -most), most);
#else
        return x != x ? x : __builtin_amdgcn_fmed3f(x, most, -most);
#endif
    }
    WEFT_DEVICE u32 convert(float low, float high) {
        const i32 rest = reinterpret<i32>(low); // the other half is kept from a register, and this one is at hand
        return (u16)(MANTISSA == 3 ? __builtin_amdgcn_cvt_pk_fp8_f32(low, high, rest, false)
                                   : __builtin_amdgcn_cvt_pk_bf8_f32(low, high, rest, false));
    }
#endif

    WEFT_DEVICE void widen(u32 pair, float &low, float &high) {
#if defined(WEFT_HARDWARE_F8) && defined(WEFT_NVIDIA)
        if constexpr (WEFT_HARDWARE_F8) {
            u32 halves;
            if constexpr (MANTISSA == 3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((u16)pair));
            else asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"((u16)pair));
            asm("cvt.f32.f16 %0, %1;" : "=f"(low) : "h"((u16)halves));
            asm("cvt.f32.f16 %0, %1;" : "=f"(high) : "h"((u16)(halves >> 16)));
            return;
        }
#elif defined(WEFT_HARDWARE_F8)
        if constexpr (WEFT_HARDWARE_F8) {
            auto both = MANTISSA == 3 ? __builtin_amdgcn_cvt_pk_f32_fp8(pair, false)
                                      : __builtin_amdgcn_cvt_pk_f32_bf8(pair, false);
            low = both[0], high = both[1];
            return;
        }
#endif
#ifdef WEFT_AMD
        if constexpr (!FNUZ && MANTISSA == 2) { // the upper half of an f16
            low = reinterpret<_Float16>((u16)(pair << 8)), high = reinterpret<_Float16>((u16)(pair & 0xff00));
            return;
        } else if constexpr (!FNUZ) {
            // The code of a NaN reads as 480, which alone overflows in the second product. Infinity times 0 is a NaN.
            const Floats x = Floats{reinterpret<float>((u32)(i8)pair << 20 & 0x87f00000),
                                    reinterpret<float>((u32)(i8)(pair >> 8) << 20 & 0x87f00000)} * 0x1p120f;
            const Floats huge = x * 0x1.2p119f;
            low = __builtin_fmaf(huge[0], 0, x[0]), high = __builtin_fmaf(huge[1], 0, x[1]);
            return;
        }
#endif
        low = widen((u8)pair), high = widen((u8)(pair >> 8));
    }
    WEFT_DEVICE u32 narrow(float low, float high) {
#if defined(WEFT_HARDWARE_F8) && defined(WEFT_NVIDIA)
        if constexpr (WEFT_HARDWARE_F8) {
            u16 pair;
            if constexpr (MANTISSA == 3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
            else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
            return pair;
        }
#elif defined(WEFT_HARDWARE_F8)
        if constexpr (WEFT_HARDWARE_F8) return convert(saturated(low), saturated(high));
        if constexpr (!FNUZ) {
            // This chip's code for half a magnitude is the same. The median of a NaN is the lower bound, which is
            // the number whose code is a NaN here.
            const Floats half = Floats{low, high} * 0.5f;
            const float most = widen_magnitude<MANTISSA, BIAS + 1>(TOP), nan = -widen_magnitude<MANTISSA, BIAS + 1>(0x7f);
            return convert(__builtin_amdgcn_fmed3f(__builtin_fabsf(half[0]), most, nan),
                           __builtin_amdgcn_fmed3f(__builtin_fabsf(half[1]), most, nan)) |
                   (permute_bytes(reinterpret<u32>(low), reinterpret<u32>(high), 0x73) & 0x8080);
        }
#endif
        return narrow(low) | narrow(high) << 8;
    }
};
typedef F8<3, 7, 0x7e, false> F8E4M3;
typedef F8<2, 15, 0x7b, false> F8E5M2;
typedef F8<3, 8, 0x7f, true> F8E4M3FNUZ;
typedef F8<2, 16, 0x7f, true> F8E5M2FNUZ;
