// Reductions among the threads of a block: across a wave's lanes, then through shared memory.

// The word of the lane whose number differs from this one's in BIT. Every lane of the wave must call it.
#if defined(WEFT_NVIDIA)
enum { WAVE = 32 };
template <int BIT> WEFT_DEVICE u32 exchange(u32 word, i32) { return __shfl_xor_sync(~0u, word, BIT); }
#elif defined(WEFT_AMD)
#if defined(__GFX8__) || defined(__GFX9__) || __AMDGCN_WAVEFRONT_SIZE == 64
enum { WAVE = 64 };
#else
enum { WAVE = 32 };
#endif
template <int BIT> WEFT_DEVICE u32 exchange(u32 word, i32 thread) {
    // Where a pattern of DPP or a swap serves, the word need not travel through the LDS unit.
    enum { QUAD_1032 = 0xb1, QUAD_2301 = 0x4e, ROTATE_ROW_BY_8 = 0x128 };
    if constexpr (BIT == 1 || BIT == 2 || BIT == 8)
        return __builtin_amdgcn_mov_dpp(word, BIT == 1 ? QUAD_1032 : BIT == 2 ? QUAD_2301 : ROTATE_ROW_BY_8, 15, 15, true);
#ifdef __gfx950__
    if constexpr (BIT >= 16) {
        const auto both = BIT == 16 ? __builtin_amdgcn_permlane16_swap(word, word, false, false)
                                    : __builtin_amdgcn_permlane32_swap(word, word, false, false);
        return thread & BIT ? both[0] : both[1];
    }
#endif
    if constexpr (BIT < 32) return __builtin_amdgcn_ds_swizzle(word, BIT << 10 | 31);
    else return __builtin_amdgcn_ds_bpermute((thread ^ BIT) << 2, word);
}
#else
enum { WAVE = 32 };
extern "C" u32 host_exchange(u32 word, int bit);
template <int BIT> WEFT_DEVICE u32 exchange(u32 word, i32) { return host_exchange(word, BIT); }
#endif

struct Sum {
    template <class T> WEFT_DEVICE T of(T a, T b) { return a + b; }
    WEFT_DEVICE i64 of(i64 a, i64 b) { return (i64)((u64)a + (u64)b); }
};
struct Highest { template <class T> WEFT_DEVICE T of(T a, T b) { return highest(a, b); } };
struct Lowest { template <class T> WEFT_DEVICE T of(T a, T b) { return lowest(a, b); } };

template <class Op, int MASK, class T> WEFT_DEVICE T reduce_lanes(T x, i32 thread) {
    constexpr int BIT = MASK & -MASK;
    if constexpr (MASK == 0) {
        return x;
    } else if constexpr (sizeof(T) == 4) {
        return reduce_lanes<Op, MASK - BIT>(Op::of(x, reinterpret<T>(exchange<BIT>(reinterpret<u32>(x), thread))), thread);
    } else {
        const u64 bits = reinterpret<u64>(x), low = exchange<BIT>((u32)bits, thread), high = exchange<BIT>(bits >> 32, thread);
        return reduce_lanes<Op, MASK - BIT>(Op::of(x, reinterpret<T>(low | high << 32)), thread);
    }
}

// The bits of `thread` that MASK names, pushed together.
template <int MASK> struct Digits {
    enum { LOW = MASK & -MASK, RUN = MASK & ~(MASK + LOW), SIZE = RUN / LOW + 1, COUNT = SIZE * Digits<MASK - RUN>::COUNT };
    WEFT_DEVICE u32 of(u32 thread) { return (thread & RUN) / LOW + SIZE * Digits<MASK - RUN>::of(thread); }
};
template <> struct Digits<0> {
    enum { COUNT = 1 };
    WEFT_DEVICE u32 of(u32) { return 0; }
};

// Combines each x[i] over the threads whose numbers differ only in MASK. All of them get the same bits.
template <class Op, int MASK, int THREADS, class T, int N> WEFT_DEVICE void reduce(T (&x)[N], i32 thread, void *shared) {
    constexpr int LANES = MASK % WAVE;
    typedef Digits<MASK - LANES> Waves;
    typedef Digits<THREADS - 1 - MASK> Groups;
#pragma unroll
    for (int i = 0; i < N; i++) x[i] = reduce_lanes<Op, LANES>(x[i], thread);
    if constexpr (Waves::COUNT > 1) {
        T (*partial)[Waves::COUNT][Groups::COUNT] = (T (*)[Waves::COUNT][Groups::COUNT])shared;
        if (!(thread & LANES)) {
#pragma unroll
            for (int i = 0; i < N; i++) partial[i][Waves::of(thread)][Groups::of(thread)] = x[i];
        }
        barrier();
#pragma unroll
        for (int i = 0; i < N; i++) {
            x[i] = partial[i][0][Groups::of(thread)];
#pragma unroll
            for (int wave = 1; wave < Waves::COUNT; wave++) x[i] = Op::of(x[i], partial[i][wave][Groups::of(thread)]);
        }
    }
}
